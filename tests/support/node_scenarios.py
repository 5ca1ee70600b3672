"""Graphs, requests and assertions that several modules of node tests use."""

import io
import json
import re
import zipfile
from pathlib import Path

import requests
from PIL import Image

from haa_engine import protect_photos, read_photo
from haa_engine.protection.presets import UNLISTED_PRESETS

from . import tiny
from .graphs import FAST_SETTINGS, TINY_CHECKPOINT, Graph

# Hosts may round differently, so a small fraction of the pixels may differ from the engine's.
MAX_DIFFERING_PIXEL_FRACTION = 0.05


def request_route(host, route, method="GET", **options):
    return requests.request(method, f"{host.url}/api/haa/{route}", timeout=60, **options)


def fetch_summaries(host, workflow_id, owner=None, prompt=None):
    """Return the summaries by node id. `owner` is a browser's secret, and `prompt` its current graph."""
    params = {"workflow": workflow_id, "owner": owner}
    if prompt is None:
        return request_route(host, "summaries", params=params).json()
    return request_route(host, "summaries", "POST", params=params, json={"prompt": prompt}).json()


def download_archive(host, summary):
    """Return the contents of a summary's zip file, by name."""
    archive = zipfile.ZipFile(io.BytesIO(request_route(host, f"summaries/{summary['key']}/files").content))
    return {name: archive.read(name) for name in archive.namelist()}


def upload_file(host, batch_key, name, content, owner=None):
    return request_route(host, f"uploads/{batch_key}", "POST", params={"name": name, "owner": owner}, data=content)


def encode_png(seed=0):
    buffer = io.BytesIO()
    tiny.create_photo(seed=seed).to_pil().save(buffer, "PNG")
    return buffer.getvalue()


def list_private_files(host, pattern="*"):
    return set(filter(Path.is_file, host.private_directory.glob(pattern)))


def load_template(host, album_directory, name="protect_simple", steps=8):
    """Return a template that reads `album_directory` and saves to a directory of the same name."""
    graph = Graph.from_template(host, name)
    return graph.set_widgets(folder=album_directory.name, checkpoint=TINY_CHECKPOINT, steps=steps)


def build_protection_graph(host, input_path, output_path):
    """Return the graph of Load Photos (id 1), Protect Faces (2), Save Protected Photos (3) and Compare Photos (4)."""
    graph = Graph(host)
    images, photo_info, *_ = graph.add_node("HAALoadPhotos", folder=input_path)
    protected, *_ = graph.add_node(
        "HAAProtectFaces", images=images, photo_info=photo_info, checkpoint=TINY_CHECKPOINT, steps=2
    )
    graph.add_node("HAASaveProtectedPhotos", images=protected, photo_info=photo_info, folder=output_path)
    graph.add_node("HAAComparePhotos", clean_images=images, protected_images=protected)
    return graph


def prepare_stress_test(graph, album_directory):
    """Protect and save `album_directory`, then point the loaders of a `stress_test` graph at both sets."""
    assert load_template(graph.host, album_directory, steps=2).run().error is None
    for node in graph.set_widgets(**FAST_SETTINGS).prompt.values():
        if path := node["inputs"].get("folder"):
            for placeholder in ("my_photos", "protected"):
                path = path.replace(placeholder, album_directory.name)
            node["inputs"]["folder"] = path
    return graph


def assert_stress_test_reports(graph):
    """Run a graph from `prepare_stress_test`: it gives a verdict, the metrics and the visibility, and saves no LoRA."""
    result = graph.run(workflow_id="stress test")
    assert result.error is None
    summary = fetch_summaries(graph.host, "stress test")[graph.get_node_id("HAAEvaluate")]
    assert summary["verdicts"] == {
        "Fine-tuning": "inconclusive",
        "Face swap": "not tested",
        "Image editors": "not tested",
    }
    assert summary["table"][0] == ["", "Clean", "Protected"]
    assert [group["label"] for group in summary["image_groups"]] == ["Clean", "Protected"]
    for pattern in ("did not aim at editors", "FID was not measured", "wall.jpg: Largest change [1-8] levels, PSNR"):
        assert re.search(pattern, "".join(result.summaries))
    assert not list_private_files(graph.host, "*.safetensors")


def assert_verification_reports(graph, album_directory, expected_edits):
    """Run a `protect_then_verify` graph: it saves the photos, shows both verdicts, and writes a private report."""
    host = graph.host
    earlier_files = list_private_files(host)
    result = graph.set_widgets(folder=album_directory.name, **FAST_SETTINGS).run(workflow_id=album_directory.name)
    assert result.error is None
    html_path, json_path = sorted(list_private_files(host) - earlier_files)
    assert json.loads(json_path.read_text())["edits"] == expected_edits
    assert html_path.stem == json_path.stem
    summary = fetch_summaries(host, album_directory.name)[graph.get_node_id("HAAVerifyProtection")]
    assert list(summary["verdicts"]) == ["Fine-tuning", "Face swap", "Image editors"]
    assert summary["verdicts"]["Fine-tuning"] == "inconclusive"
    assert summary["lines"][0].startswith("Fine-tuning: INCONCLUSIVE")
    assert summary["report"] == html_path.name
    assert sorted((host.output_directory / album_directory.name).iterdir()) == result.files


def assert_saves_engine_output(graph, album_directory, method, models):
    """Run a protection graph for 8 steps: it saves what the engine computes with `method`, and shows its progress."""
    result = graph.set_widgets(folder=album_directory.name, checkpoint=TINY_CHECKPOINT, steps=8).run()
    assert result.error is None
    assert [path.name for path in result.files] == ["cutout.png", "wall.png"]
    photos = [read_photo(album_directory / name) for name in ("cutout.png", "wall.jpg")]
    for expected, path in zip(protect_photos(photos, method.but(steps=8), models), result.files, strict=True):
        assert (read_photo(path).pixels != expected.photo.pixels).mean() < MAX_DIFFERING_PIXEL_FRACTION
    cutout, wall = (Image.open(path) for path in result.files)
    assert (cutout.mode, cutout.info) == ("RGBA", {"icc_profile": tiny.SRGB_PROFILE})
    assert (wall.mode, wall.info) == ("L", {})
    assert "wall.jpg: NO FACE FOUND" in result.summaries[0]
    assert "wall.jpg -> wall.png: NO FACE FOUND" in "".join(result.summaries)
    assert result.preview_count >= 8
    assert len(set(result.progress)) >= 8


def assert_values_fit_widgets(host, workflow_path):
    """Every input of a stored workflow still exists, and every widget accepts the value stored at its position."""
    for node in json.loads(workflow_path.read_bytes())["nodes"]:
        if not node["type"].startswith("HAA"):
            continue
        specs = host.get_input_specs(node["type"])
        widget_names = list(Graph(host).get_widget_defaults(node["type"]))
        assert {port["name"] for port in node["inputs"]} <= set(specs)
        assert len(node["widgets_values"]) <= len(widget_names)
        for name, value in zip(widget_names, node["widgets_values"], strict=False):
            input_type, options = specs[name]
            if input_type in ("INT", "FLOAT"):
                assert options["min"] <= value <= options["max"]
            elif input_type == "COMBO":
                assert value in options["options"] or (name == "preset" and value in UNLISTED_PRESETS)
            else:
                assert type(value) is type(options["default"])


def assert_rejected_by_preflight(result, error_type, node_id):
    """The job failed with `error_type` before its first optimisation step, and the message names the node."""
    assert result.error_type == error_type, result.error
    assert f"(#{node_id})" in result.error
    assert result.preview_count == 0
