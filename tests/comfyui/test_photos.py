"""Load Photos, Save Protected Photos and Compare Photos."""

import uuid

import numpy as np
import pytest
from PIL import Image

from haa_engine import preset, read_photo
from haa_engine.images.difference import measure_difference

from support import tiny
from support.graphs import TINY_CHECKPOINT, Graph
from support.node_scenarios import assert_rejected_by_preflight, build_protection_graph, fetch_summaries, load_template


def test_load_photos_detects_new_file(host, host_album_directory):
    graph = load_template(host, host_album_directory, steps=2)
    assert len(graph.run().files) == 2
    tiny.create_photo().to_pil().save(host_album_directory / "new.webp")
    assert [path.name for path in graph.run().files] == ["cutout-2.png", "new.png", "wall-2.png"]


def test_load_photos_resolves_path_alias_only_after_receiving_path(host, host_album_directory):
    alias = f"private:{uuid.uuid4().hex}"
    graph = build_protection_graph(host, alias, host_album_directory.name)
    assert graph.run().error_type == "UnknownPathAliasError"
    graph.prompt["1"]["_meta"] = {"haa_paths": {alias: f'"{host_album_directory}"'}}
    assert len(graph.run().files) == 2
    del graph.prompt["1"]["_meta"]
    assert len(graph.run().files) == 2


def test_load_photos_accepts_absolute_path(host, host_album_directory):
    graph = build_protection_graph(host, str(host_album_directory), host_album_directory.name)
    assert len(graph.run().files) == 2


def test_save_rejects_format_without_alpha_before_protection(host, host_album_directory):
    result = load_template(host, host_album_directory).set_widgets(file_format="jpeg").run()
    assert result.error_type == "ImageError"
    assert "cutout.png" in result.error
    assert result.preview_count == 0


def test_save_reports_difference_of_lossy_file_from_original(host, host_album_directory):
    result = load_template(host, host_album_directory).set_widgets(file_format="webp").run()
    assert [path.name for path in result.files] == ["cutout.webp", "wall.webp"]
    difference = measure_difference(read_photo(host_album_directory / "wall.jpg"), read_photo(result.files[1]))
    assert f"wall.webp: {difference}" in result.summaries[-1]


@pytest.mark.parametrize("fault", ["bypassed", "edited"])
def test_save_rejects_unprotected_images(host, host_album_directory, fault):
    graph = load_template(host, host_album_directory)
    save_inputs = graph.get_inputs("HAASaveProtectedPhotos")
    if fault == "bypassed":
        save_inputs["images"] = graph.get_inputs("HAAProtectFaces")["images"]
    else:
        save_inputs["images"] = graph.add_node("ImageInvert", image=save_inputs["images"])[0]
    assert graph.run().error_type == "UnprotectedPhotoError"
    assert not (host.output_directory / host_album_directory.name).exists()


def test_save_repeats_caveat_and_warnings(host, host_album_directory):
    (host_album_directory / "wall.jpg").unlink()
    graph = load_template(host, host_album_directory, "protect_quick", steps=1)
    assert graph.run(workflow_id=host_album_directory.name).error is None
    summary = fetch_summaries(host, host_album_directory.name)[graph.get_node_id("HAASaveProtectedPhotos")]
    caveat, photo_warning = summary["warnings"]
    assert preset("quick").caveat and preset("quick").caveat in caveat
    assert photo_warning.startswith("cutout.png: TOO WEAK")


def test_save_rejects_dropped_alpha_and_accepts_joined_mask(host, host_album_directory):
    file_name = f"{uuid.uuid4().hex}.png"
    (host.input_directory / file_name).write_bytes((host_album_directory / "cutout.png").read_bytes())

    def build_graph(join_mask):
        graph = Graph(host)
        image, mask, *_ = graph.add_node("LoadImage", image=file_name)
        if join_mask:
            image, *_ = graph.add_node("JoinImageWithAlpha", image=image, alpha=mask)
        protected, *_ = graph.add_node("HAAProtectFaces", images=image, checkpoint=TINY_CHECKPOINT, steps=2)
        graph.add_node("HAASaveProtectedPhotos", images=protected, folder=host_album_directory.name)
        return graph

    graph = build_graph(join_mask=False)
    result = graph.run()
    assert_rejected_by_preflight(result, "DroppedAlphaError", graph.get_node_id("HAASaveProtectedPhotos"))
    assert file_name in result.error
    assert result.files == []

    (path,) = build_graph(join_mask=True).run().files
    assert not np.asarray(Image.open(path))[:10].any()
    assert read_photo(path).alpha[10:].all()


def test_compare_accepts_largest_budget_and_rejects_unequal_counts(host, host_album_directory):
    graph = load_template(host, host_album_directory).set_widgets(preset="frozen", budget_levels=64)
    assert graph.run().error is None
    graph.get_inputs("HAAComparePhotos")["clean_images"] = graph.add_node("EmptyImage", width=64, height=64)[0]
    result = graph.run()
    assert result.error_type == "InputMismatchError"
    assert "clean_images (1)" in result.error
    assert "protected_images (2)" in result.error
