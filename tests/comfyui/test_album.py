"""Protect Album."""

import io
import shutil

import pytest
from PIL import Image

from haa_engine import preset, read_photo

from support.albums import list_files, write_group_photo, write_photos
from support.graphs import Graph
from support.node_scenarios import fetch_summaries, list_private_files, request_route


@pytest.fixture
def output_directory(host, host_album_directory):
    return host.output_directory / f"{host_album_directory.name} done"


@pytest.fixture
def run_album_node(host, host_album_directory, output_directory):
    def run(**widgets):
        graph = Graph(host)
        inputs = {"folder": str(host_album_directory), "output_folder": output_directory.name, "preset": "quick"}
        graph.add_text_previews(graph.add_node("HAAProtectAlbum", **inputs | {"steps": 1} | widgets)[0])
        return graph.run(workflow_id=output_directory.name)

    return run


def test_protect_album_reports_outcomes_and_resumes(host, host_album_directory, output_directory, run_album_node):
    write_photos(host_album_directory, "2024/b.png")
    (host_album_directory / "cut.jpg").write_bytes(b"\xff\xd8\xff")
    (report,) = run_album_node().texts
    assert list_files(output_directory) == ["2024/b.png", "cutout.png"]
    for expected in ("2 protected", "1 no face", "FAILED: cut.jpg", preset("quick").caveat):
        assert expected in report
    assert str(host.base_directory) not in report
    assert list_private_files(host, "album-*.html")

    (output_directory / "cutout.png").unlink()
    shutil.copy(output_directory / "2024" / "b.png", host_album_directory / "again.png")
    (report,) = run_album_node().texts
    for expected in ("1 protected", "1 skipped", "again.png is already protected"):
        assert expected in report


def test_protect_album_preview_shows_sheet_and_saves_nothing(host, output_directory, run_album_node):
    result = run_album_node(preview=True)
    assert (result.error, result.files) == (None, [])
    assert "--" not in result.texts[0]
    summary = fetch_summaries(host, output_directory.name)["1"]
    assert summary["image_groups"] == [{"label": "", "images": [0]}]
    Image.open(io.BytesIO(request_route(host, f"summaries/{summary['key']}/images/0").content)).verify()
    assert not output_directory.exists()


@pytest.mark.usefixtures("synthetic_face_models")
@pytest.mark.parametrize(("widget", "identity"), [("only_people", 1), ("except_people", 2)])
def test_protect_album_selects_people_and_copies_untouched(
    host, unique_name, output_directory, run_album_node, widget, identity
):
    album_directory = host.input_directory / unique_name / "album"
    write_group_photo(album_directory / "both.png", 1, 2)
    write_group_photo(album_directory / "second.png", 2, variant=1)
    write_group_photo(album_directory.parent / "reference.png", identity, variant=2)
    widgets = {"folder": str(album_directory), widget: f"{unique_name}/reference.png", "steps": 6, "keep_weak": False}
    assert run_album_node(**widgets).error is None
    assert list_files(output_directory) == ["both.png"]
    changes = read_photo(output_directory / "both.png").pixels != read_photo(album_directory / "both.png").pixels
    assert changes[:, :128].any()
    assert not changes[32:96, 160:224].any()

    run_album_node(**widgets, copy_untouched=True)
    assert read_photo(output_directory / "second.png").digest == read_photo(album_directory / "second.png").digest
    assert fetch_summaries(host, output_directory.name)["1"]["files"] == 2


def test_protect_album_rejects_invalid_references(host_album_directory, output_directory, run_album_node):
    assert run_album_node(only_people="missing.png").error_type == "AlbumPathError"
    reference = str(host_album_directory / "cutout.png")
    assert run_album_node(only_people=reference, except_people=reference).error_type == "SelectionError"
    assert not output_directory.exists()


def test_protect_album_uses_site_format(output_directory, run_album_node):
    run_album_node(for_site="instagram")
    assert list_files(output_directory) == ["cutout.jpg"]


@pytest.mark.parametrize(
    ("output_path", "error_type"),
    [("../input", "OutputPathEscapeError"), ("haa_private", "ReservedDirectoryError")],
)
def test_protect_album_rejects_invalid_output_directory(run_album_node, output_path, error_type):
    assert run_album_node(output_folder=output_path).error_type == error_type


def test_protect_faces_rejects_album_output(host, output_directory, run_album_node):
    run_album_node()
    graph = Graph(host)
    images, *_ = graph.add_node("HAALoadPhotos", folder=str(output_directory))
    graph.add_text_previews(graph.add_node("HAAProtectFaces", images=images, preset="quick")[1])
    assert graph.run().error_type == "AlreadyProtectedError"
