"""Protect Faces and HAA Attack."""

import numpy as np
import pytest

from haa_engine import preset, read_photo
from haa_engine.protection.presets import UNLISTED_PRESETS

from support.graphs import TINY_CHECKPOINT, Graph
from support.node_scenarios import load_template, request_route
from support.stand_in_host import StandInHost


@pytest.mark.parametrize(("preset_name", "is_control"), [("advdm", False), ("noise", True)])
def test_attack_uses_preset_and_control_is_not_saved(host, host_album_directory, preset_name, is_control):
    graph = load_template(host, host_album_directory, "protect_advanced")
    graph.set_widgets(preset=preset_name, budget_levels=3)
    del graph.get_inputs("HAAAttackChain")["method"]
    result = graph.run()
    assert len(result.files) == (0 if is_control else 2)
    assert result.error_type == ("UnprotectedPhotoError" if is_control else None)
    assert "largest change 3 levels" in result.summaries[0]
    assert ("A CONTROL, NOT A PROTECTION" in result.summaries[0]) == is_control


def test_protect_faces_accepts_stock_batch(host, host_album_directory):
    graph = Graph(host)
    batch, *_ = graph.add_node("EmptyImage", width=80, height=64, batch_size=3, color=0x408060)
    images, *_ = graph.add_node("HAAProtectFaces", images=batch, checkpoint=TINY_CHECKPOINT, steps=12, budget_levels=5)
    graph.add_node("HAASaveProtectedPhotos", images=images, folder=host_album_directory.name)
    result = graph.run()
    assert [path.name for path in result.files] == ["photo_1.png", "photo_2.png", "photo_3.png"], result.error
    # Masking halves the budget of a photo with no texture.
    largest_changes = [np.abs(read_photo(path).pixels - np.array([0x40, 0x80, 0x60])).max() for path in result.files]
    assert largest_changes == [2 if preset().budget.masking else 5] * 3


@pytest.mark.parametrize("input_name", ["photo_info", "faces"])
@pytest.mark.parametrize("batch_size", [1, 2])
def test_attack_rejects_metadata_of_other_images(host, host_album_directory, input_name, batch_size):
    graph = Graph(host)
    images, photo_info, *_ = graph.add_node("HAALoadPhotos", folder=host_album_directory.name)
    link = photo_info if input_name == "photo_info" else graph.add_node("HAADetectFaces", images=images)[0]
    other_images, *_ = graph.add_node("EmptyImage", width=64, height=64, batch_size=batch_size)
    method, *_ = graph.add_node("HAAPixelIdentityTerm")
    outputs = graph.add_node("HAAAttackChain", images=other_images, method=method, **{input_name: link})
    graph.add_text_previews(outputs[1])
    result = graph.run()
    assert result.error_type == "InputMismatchError"
    assert input_name in result.error


def test_cancel_stops_job_and_next_job_runs(host, host_album_directory):
    result = load_template(host, host_album_directory, steps=5000).run(cancel_at_preview=True)
    assert result.cancelled
    assert result.files == []
    max_preview_count = 1 if isinstance(host, StandInHost) else 5  # A real interrupt is an HTTP request.
    assert result.preview_count <= max_preview_count
    assert len(load_template(host, host_album_directory).run().files) == 2


def build_preset_graph(host, node_type, input_path, **widgets):
    graph = Graph(host)
    if node_type == "HAAProtectAlbum":
        graph.add_node(node_type, folder=input_path, output_folder=input_path, steps=1, **widgets)
    else:
        images, *_ = graph.add_node("HAALoadPhotos", folder=input_path)
        graph.add_text_previews(graph.add_node(node_type, images=images, steps=1, **widgets)[1])
    return graph


@pytest.mark.parametrize("node_type", ["HAAProtectFaces", "HAAProtectAlbum"])
def test_node_runs_unlisted_preset_and_rejects_unknown_one(host, host_album_directory, node_type):
    graph = build_preset_graph(host, node_type, host_album_directory.name, preset="subtle", checkpoint=TINY_CHECKPOINT)
    assert graph.run().error is None
    result = graph.set_widgets(preset="no such preset").run()
    assert "no such preset" in result.error
    assert result.error_type is None  # Rejected before it was queued.


@pytest.mark.parametrize("node_type", ["HAAProtectFaces", "HAAProtectAlbum"])
def test_node_without_checkpoint_needs_only_autoencoder(host, host_album_directory, node_type):
    graph = build_preset_graph(host, node_type, host_album_directory.name, checkpoint="none")
    entries = request_route(host, "models/missing", "POST", json={"prompt": graph.prompt}).json()
    assert [entry["name"] for entry in entries] == ["sd"]


@pytest.mark.parametrize("node_type", ["HAAProtectFaces", "HAAProtectAlbum", "HAAAttackChain", "HAAAttack"])
def test_preset_menu_omits_unlisted_presets(host, node_type):
    options = host.get_input_specs(node_type)["preset"][1]["options"]
    assert "standard" in options
    assert UNLISTED_PRESETS.keys().isdisjoint(options)
