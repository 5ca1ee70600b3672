"""The workflows shipped in workflows/."""

import json
from dataclasses import asdict, replace
from pathlib import PureWindowsPath

import pytest
from PIL import Image

from haa_engine import preset
from haa_engine.demo import config as demo
from haa_engine.models.needs import CHECKPOINT

from support import node_scenarios
from support.graphs import TEMPLATE_DIRECTORY, Graph, find_overlapping_nodes

for_every_template = pytest.mark.parametrize(
    "path", sorted(TEMPLATE_DIRECTORY.glob("*.json")), ids=lambda path: path.stem
)


def is_inside_group(node, group):
    (x, y), (width, height) = node["pos"], node["size"]
    left, top, group_width, group_height = group["bounding"]
    return left <= x and top <= y and x + width <= left + group_width and y + height <= top + group_height


def split_terms_by_model(terms):
    """Describe each (term, model) pair: a node selects one model, and a term's recognisers share its weight."""
    return sorted(
        (term.name, str(model), term.weight / max(1, len(term.needs.recognizers)), term.every, term.needs.denoiser)
        for term in terms
        for model in term.needs.encoders or term.needs.recognizers or [None]
    )


@for_every_template
def test_template_has_no_absolute_path(path):
    values = [value for node in json.loads(path.read_bytes())["nodes"] for value in node["widgets_values"]]
    assert not [value for value in values if isinstance(value, str) and PureWindowsPath(value).anchor]


@for_every_template
def test_template_has_thumbnail_note_and_one_group_per_node(path):
    workflow = json.loads(path.read_bytes())
    assert Image.open(path.with_suffix(".jpg")).format == "JPEG"
    assert "MarkdownNote" in [node["type"] for node in workflow["nodes"]]
    for node in workflow["nodes"]:
        assert sum(is_inside_group(node, group) for group in workflow["groups"]) == 1


@for_every_template
def test_template_has_no_overlapping_nodes(path):
    assert not find_overlapping_nodes(json.loads(path.read_bytes()))


@for_every_template
def test_template_has_no_stock_model_download_or_text_preview(path):
    """ComfyUI downloads models to the browser's computer, and shows a text preview in whichever tab is open."""
    for node in json.loads(path.read_bytes())["nodes"]:
        assert "models" not in node["properties"]
        assert node["type"] != "PreviewAny"


@for_every_template
def test_template_passes_no_user_photo_to_stock_output_node(path):
    """ComfyUI indexes what those nodes show, and shows it to every user of the server."""
    node_types = {node["type"] for node in json.loads(path.read_bytes())["nodes"]}
    assert "HAALoadDemo" in node_types or node_types.isdisjoint({"PreviewImage", "SaveImage"})


def test_protect_simple_saves_engine_output(host, host_album_directory, models):
    graph = Graph.from_template(host, "protect_simple")
    node_scenarios.assert_saves_engine_output(graph, host_album_directory, preset(), models)


def test_protect_advanced_saves_engine_output(host, host_album_directory, models):
    # The template has one node for each encoder and each recogniser, and the tests substitute one tiny model for all.
    terms = [
        replace(term, weight=term.weight / max(1, len(term.needs.recognizers)))
        for term in preset().terms
        for _ in term.needs.encoders or term.needs.recognizers or [None]
    ]
    terms = [replace(term, encoders=(CHECKPOINT,)) if term.needs.encoders else term for term in terms]
    method = preset(terms=terms)
    graph = Graph.from_template(host, "protect_advanced")
    node_scenarios.assert_saves_engine_output(graph, host_album_directory, method, models)


@pytest.mark.parametrize("host", ["stand-in"], indirect=True)
def test_protect_advanced_chains_default_terms(host):
    chain = ()
    for node in json.loads((TEMPLATE_DIRECTORY / "protect_advanced.json").read_bytes())["nodes"]:
        if node["type"].endswith("Term"):
            values = dict(zip(Graph(host).get_widget_defaults(node["type"]), node["widgets_values"], strict=True))
            (chain,) = host.node_classes[node["type"]].infer_outputs(values | {"method": chain})
    assert split_terms_by_model(chain) == split_terms_by_model(preset().terms)


def test_protect_then_verify_writes_report(host, host_album_directory):
    graph = Graph.from_template(host, "protect_then_verify")
    node_scenarios.assert_verification_reports(graph, host_album_directory, ["post:1080", "reframe:1.7"])


def test_stress_test_reports_verdict_and_visibility(host, host_album_directory):
    graph = node_scenarios.prepare_stress_test(Graph.from_template(host, "stress_test"), host_album_directory)
    node_scenarios.assert_stress_test_reports(graph)


def test_verify_with_editor_edits_both_photos_alike():
    workflow = json.loads((TEMPLATE_DIRECTORY / "verify_with_editor.json").read_bytes())
    nodes = {node["id"]: node for node in workflow["nodes"]}
    sources = {link[0]: (nodes[link[1]], link[2]) for link in workflow["links"]}

    def describe_ancestors(link_id, loader_titles):
        """Return the subgraph above a link, with shared nodes by id. Its loaders go into `loader_titles` instead."""
        node, output_index = sources[link_id]
        if node["type"] == "HAALoadPhotos":
            loader_titles.add(node["title"])
            return None
        inputs = [describe_ancestors(port["link"], loader_titles) for port in node["inputs"]]
        return node["type"], output_index, node["widgets_values"], inputs or node["id"]

    (evaluate_node,) = (node for node in nodes.values() if node["type"] == "HAAEvaluate")
    links = {port["name"]: port["link"] for port in evaluate_node["inputs"]}
    protected_loaders, clean_loaders = set(), set()
    protected_edit = describe_ancestors(links["images"], protected_loaders)
    assert protected_edit == describe_ancestors(links["control_images"], clean_loaders)
    assert (protected_loaders, clean_loaders) == ({"Protected photos"}, {"Clean photos"})


@pytest.mark.parametrize("host", ["real"], indirect=True)
def test_verify_with_editor_passes_validation(host, host_album_directory):
    """The model files are empty, so the job is accepted and then fails in a stock loader."""
    if not host.has_node_type("TextEncodeQwenImage21"):
        pytest.skip("this ComfyUI has no nodes for Qwen-Image 2.1")
    graph = Graph.from_template(host, "verify_with_editor").set_widgets(folder=host_album_directory.name)
    assert graph.run().error_type is None  # Rejected by the validation, for the missing files.
    paths = [
        host.models_directory / "diffusion_models" / graph.get_inputs("UNETLoader")["unet_name"],
        host.models_directory / "text_encoders" / graph.get_inputs("CLIPLoader")["clip_name"],
        host.models_directory / "vae" / graph.get_inputs("VAELoader")["vae_name"],
    ]
    for path in paths:
        path.parent.mkdir(exist_ok=True)
        path.touch()
    result = graph.run()
    for path in paths:
        path.unlink()
    assert result.error_node_type in ("UNETLoader", "CLIPLoader", "VAELoader"), result.error


def test_demo_has_settings_of_demo_command(host):
    graph = Graph.from_template(host, "demo")
    assert asdict(demo.RECIPE).items() <= graph.get_inputs("HAADreamBoothTest").items()
    node_types = ("HAADenoisingTerm", "HAAImageRewardTerm", "HAAFaceRewardTerm")
    for node_type, term in zip(node_types, demo.METHOD.terms, strict=True):
        assert asdict(term).items() <= graph.get_inputs(node_type).items()
    attack = graph.get_inputs("HAAAttackChain")
    assert preset(attack["preset"], budget_levels=attack["budget_levels"], terms=demo.METHOD.terms) == demo.METHOD


def test_demo_runs_and_its_output_cannot_be_saved(host):
    graph = Graph.from_template(host, "demo").set_widgets(steps=2, samples=1, sampling_steps=2)
    result = graph.run()
    assert result.error is None
    assert "A DEMO, NOT A PROTECTION" in result.summaries[0]
    graph.add_node("HAASaveProtectedPhotos", images=graph.get_inputs("HAAComparePhotos")["protected_images"])
    assert graph.run().error_type == "UnprotectedPhotoError"
