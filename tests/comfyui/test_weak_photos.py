"""Save Protected Photos and Protect Album put only sound results in the output directory."""

import json
from types import SimpleNamespace

import pytest

from support.albums import list_files, read_files, write_group_photo
from support.graphs import TEMPLATE_DIRECTORY, Graph
from support.node_scenarios import download_archive, fetch_summaries, request_route, upload_file

pytestmark = pytest.mark.usefixtures("synthetic_face_models")

SOUND = {"preset": "quick", "steps": 6}
WEAK = {"preset": "quick", "steps": 1, "budget_levels": 2}


@pytest.fixture
def album_directory(host, unique_name):
    return write_group_photo(host.input_directory / unique_name / "a.jpg", 1).parent


@pytest.fixture
def output_directory(host, unique_name):
    return host.output_directory / unique_name


def add_protection(graph, input_path, strength):
    images, photo_info, *_ = graph.add_node("HAALoadPhotos", folder=input_path)
    return graph.add_node("HAAProtectFaces", images=images, photo_info=photo_info, **strength)[0], photo_info


def run_save_node(host, name, strength, **widgets):
    graph = Graph(host)
    images, photo_info = add_protection(graph, name, strength)
    widgets = {"keep_weak": False} | widgets
    graph.add_node("HAASaveProtectedPhotos", images=images, photo_info=photo_info, folder=name, **widgets)
    return graph.run(workflow_id=name)


def run_album_node(host, name, strength, **widgets):
    """Return the RunResult and the node's summary."""
    graph = Graph(host)
    graph.add_node(
        "HAAProtectAlbum", **{"folder": name, "output_folder": name, "keep_weak": False} | strength | widgets
    )
    return graph.run(workflow_id=name), fetch_summaries(host, name)["1"]


@pytest.mark.parametrize("node_type", ["HAASaveProtectedPhotos", "HAAProtectAlbum"])
def test_keep_weak_is_off_in_schema_and_templates(host, node_type):
    defaults = Graph(host).get_widget_defaults(node_type)
    assert defaults["keep_weak"] is False
    nodes = [node for path in TEMPLATE_DIRECTORY.glob("*.json") for node in json.loads(path.read_bytes())["nodes"]]
    index = list(defaults).index("keep_weak")
    assert {node["widgets_values"][index] for node in nodes if node["type"] == node_type} == {False}


@pytest.mark.parametrize("file_format", ["png", "jpeg"])
def test_save_holds_back_weak_photo_unless_keep_weak(host, album_directory, output_directory, file_format):
    name = album_directory.name
    held_back_directory = host.private_directory / "held_back"
    earlier_names = list_files(held_back_directory)
    result = run_save_node(host, name, WEAK, file_format=file_format)
    assert result.error_type == "WeakPhotoError"
    for expected in ("a.jpg", "TOO WEAK", "keep_weak", "user/__haa/haa_private/held_back"):
        assert expected in result.error
    assert not output_directory.exists()
    assert len(list_files(held_back_directory)) == len(earlier_names) + 1

    assert len(run_save_node(host, name, WEAK, file_format=file_format, keep_weak=True).files) == 1
    assert "TOO WEAK" in "".join(fetch_summaries(host, name)["3"]["warnings"])


@pytest.mark.parametrize("host", ["stand-in"], indirect=True)
def test_save_omits_weak_photo_from_download(host, album_directory, output_directory, monkeypatch):
    list_schema = SimpleNamespace(
        inputs=[], outputs=[SimpleNamespace(options={"is_output_list": True})], is_input_list=True
    )
    concatenation_node = SimpleNamespace(
        define_schema=lambda: list_schema, execute=lambda first, second: SimpleNamespace(values=[first + second], ui={})
    )
    monkeypatch.setitem(host.node_classes, "Concatenate", concatenation_node)
    name = album_directory.name
    graph = Graph(host)
    weak_images, sound_images = (add_protection(graph, name, strength)[0] for strength in (WEAK, SOUND))
    images, *_ = graph.add_node("Concatenate", first=weak_images, second=sound_images)
    graph.add_node("HAASaveProtectedPhotos", images=images, folder=name, keep_weak=False)
    assert graph.run(workflow_id=name).files == [output_directory / "photo_2.png"]
    summary = fetch_summaries(host, name)["6"]
    assert list(download_archive(host, summary)) == list_files(output_directory) == ["photo_2.png"]
    assert summary["warnings"][1].startswith("photo_1")


@pytest.mark.parametrize("host", ["stand-in"], indirect=True)
def test_save_holds_back_lossy_file_that_cannot_be_measured(host, album_directory, output_directory, monkeypatch):
    monkeypatch.setattr(host.import_pack_module("nodes.common.protection_registry"), "find_result", lambda photo: None)
    assert run_save_node(host, album_directory.name, SOUND, file_format="jpeg").error_type == "WeakPhotoError"
    assert not output_directory.exists()


@pytest.mark.parametrize("file_format", ["png", "jpeg"])
def test_album_knows_result_of_save_node(host, album_directory, output_directory, file_format):
    name = album_directory.name
    (saved_path,) = run_save_node(host, name, SOUND, file_format=file_format).files
    other_album = write_group_photo(host.input_directory / f"{name} other" / "b.png", 2).parent
    write_group_photo(output_directory / "stray.png", 3)
    _, summary = run_album_node(host, name, SOUND, folder=other_album.name)
    warnings = "\n".join(summary["warnings"])
    assert "stray.png" in warnings
    assert saved_path.name not in warnings


def test_album_holds_back_weak_photo_and_keeps_sound_result(host, album_directory, output_directory):
    name = album_directory.name
    result, summary = run_album_node(host, name, WEAK)
    assert result.error_type == "WeakPhotoError"
    assert (summary["files"], list_files(output_directory)) == (0, [])
    assert "keep_weak" in summary["refusal"]["message"]
    assert "--" not in json.dumps(summary)

    assert run_album_node(host, name, SOUND)[1]["files"] == 1
    sound_files = read_files(output_directory)
    run_album_node(host, name, WEAK)
    assert read_files(output_directory) == sound_files

    result, summary = run_album_node(host, name, WEAK, output_folder=f"{name} weak", keep_weak=True)
    assert (result.error, summary["files"]) == (None, 1)


@pytest.mark.parametrize("node_type", ["HAASaveProtectedPhotos", "HAAProtectAlbum"])
def test_upload_under_reused_name_keeps_earlier_result(host, unique_name, output_directory, tmp_path, node_type):
    batch_path = f"haa_uploads/{unique_name}"
    graph = Graph(host)
    if node_type == "HAAProtectAlbum":
        graph.add_node(node_type, folder=batch_path, output_folder=unique_name, **SOUND)
    else:
        images, photo_info = add_protection(graph, batch_path, SOUND)
        graph.add_node(node_type, images=images, photo_info=photo_info, folder=unique_name)
    outputs = []
    for identity in (1, 2):
        request_route(host, f"uploads/{unique_name}", "DELETE")
        upload_file(host, unique_name, "a.png", write_group_photo(tmp_path / "a.png", identity).read_bytes())
        assert graph.run().error is None
        outputs.append(read_files(output_directory))
    assert list(outputs[1]) == ["a-2.png", "a.png"]
    assert outputs[1]["a.png"] == outputs[0]["a.png"]
