"""Faults anywhere in a graph are reported before the first long-running node."""

import pytest

from support.graphs import FAST_SETTINGS, Graph
from support.node_scenarios import assert_rejected_by_preflight, build_protection_graph, load_template, request_route


@pytest.mark.parametrize(
    ("output_path", "error_type"),
    [
        ("../escaped", "OutputPathEscapeError"),
        ("haa_private", "ReservedDirectoryError"),
        ("haa_private/a", "ReservedDirectoryError"),
        ("a file/b", "FileAccessError"),
        pytest.param("x" * 300, "FileAccessError", id="name too long"),
    ],
)
def test_preflight_rejects_invalid_output_directory(host, host_album_directory, output_path, error_type):
    host.output_directory.mkdir(exist_ok=True)
    (host.output_directory / "a file").touch()
    result = build_protection_graph(host, host_album_directory.name, output_path).run()
    assert_rejected_by_preflight(result, error_type, node_id="3")
    assert output_path in result.error.replace("\\", "/")
    assert not (host.base_directory / "escaped").exists()


@pytest.mark.parametrize(
    ("template", "node_type", "widgets", "error_type", "expected_value"),
    [
        ("protect_then_verify", "HAAVerifyProtection", {"edits": "sharpen"}, "UnknownChoiceError", "sharpen"),
        ("protect_then_verify", "HAAVerifyProtection", {"prompts": "a cat"}, "InvalidPromptError", "sks"),
        ("demo", "HAAGenerateSamples", {"prompts": "a cat"}, "InvalidPromptError", "sks"),
        ("demo", "HAADreamBoothTest", {"save_lora": True}, "UnsupportedAttackError", "LoRA"),
    ],
)
def test_preflight_rejects_invalid_attack(
    host, host_album_directory, template, node_type, widgets, error_type, expected_value
):
    graph = Graph.from_template(host, template).set_widgets(folder=host_album_directory.name, **FAST_SETTINGS)
    graph.get_inputs(node_type).update(widgets)
    result = graph.run()
    assert_rejected_by_preflight(result, error_type, graph.get_node_id(node_type))
    assert expected_value in result.error


def test_preflight_rejects_missing_attack_checkpoint(host, host_album_directory):
    graph = load_template(host, host_album_directory, "protect_then_verify", steps=2)
    graph.get_inputs("HAAVerifyProtection")["checkpoint"] = "v2-1_512-ema-pruned.safetensors"
    result = graph.run()
    assert result.error_type == "MissingModelError"
    assert "v2-1_512" in result.error
    assert result.preview_count == 0


def test_preflight_names_missing_model_without_downloading(host, host_album_directory):
    result = Graph.from_template(host, "protect_simple").set_widgets(folder=host_album_directory.name).run()
    assert result.error_type == "MissingModelError"
    for expected in ("v1-5-pruned-emaonly-fp16.safetensors", "checkpoints", "download_missing"):
        assert expected in result.error
    assert not list(host.models_directory.rglob("*.part"))


def test_preflight_and_route_list_every_missing_model(host, host_album_directory):
    graph = load_template(host, host_album_directory, "protect_advanced", steps=2)

    def fetch_missing_names(**fields):
        response = request_route(host, "models/missing", "POST", json={"prompt": graph.prompt, **fields})
        return {entry["name"] for entry in response.json()}

    assert fetch_missing_names() == set()
    graph.get_inputs("HAAPixelIdentityTerm")["recognizer"] = "glintr100.onnx"
    # The first loader is needed only after the protection, and the second feeds no output.
    graph.get_inputs("HAAOneStepDecode")["diffusion_model"] = graph.add_node("HAALoadDiffusionModel")[0]
    graph.add_node("HAALoadDiffusionModel", checkpoint="v2-1_512-ema-pruned.safetensors")
    assert fetch_missing_names() - {"clip-vocabulary", "clip-merges"} == {"glintr100", "sd15"}
    assert fetch_missing_names(targets=[graph.get_node_id("HAASaveProtectedPhotos")]) == {"glintr100"}
    result = graph.run()
    assert result.error_type == "MissingModelError"
    assert "glintr100.onnx" in result.error
    assert "v1-5" in result.error
    assert result.preview_count == 0
