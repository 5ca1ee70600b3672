"""Neither a shared workflow, a stock node's PNG nor ComfyUI's gallery gives away a private file or its name."""

import json
import uuid

import pytest
from PIL import Image

from support.graphs import TINY_CHECKPOINT, Graph
from support.node_scenarios import build_protection_graph, encode_png, fetch_summaries, request_route, upload_file


@pytest.fixture
def author():
    """A browser's secret."""
    return uuid.uuid4().hex


@pytest.fixture
def second_user():
    return uuid.uuid4().hex


def build_loading_graph(host, input_path, owner):
    graph = Graph(host)
    graph.add_text_previews(graph.add_node("HAALoadPhotos", folder=input_path)[2])
    return graph.set_owner(owner)


def list_upload_names(host, batch_key, owner):
    photos = request_route(host, f"uploads/{batch_key}", params={"owner": owner}).json()["photos"]
    return [photo["name"] for photo in photos]


def test_stock_png_has_no_name_path_secret_or_summary_key(host, unique_name, author):
    upload_file(host, unique_name, "alice.png", encode_png(), author)
    graph = build_protection_graph(host, f"haa_uploads/{unique_name}", unique_name).set_owner(author)
    graph.add_text_previews(graph.add_node("HAALoadDiffusionModel", checkpoint=TINY_CHECKPOINT)[0])
    (saved_path,) = graph.run(workflow_id=unique_name).files
    summary_keys = [summary["key"] for summary in fetch_summaries(host, unique_name, author).values()]
    saved_path.unlink()  # Changes the fingerprint of the save node.
    graph.add_node("SaveImage", images=graph.get_inputs("HAASaveProtectedPhotos")["images"])
    (stock_path,) = set(graph.run().files) - {saved_path}
    assert saved_path.is_file()
    prompt = json.loads(Image.open(stock_path).text["prompt"])
    assert all(prompt[node_id]["is_changed"][0] for node_id in ("1", "2", "3"))
    for private_text in ("alice", host.base_directory.name, author, *summary_keys):
        assert private_text not in json.dumps(prompt)


def test_private_files_are_outside_indexed_directories(host, unique_name, author):
    def list_indexed_files():
        directories = (host.input_directory, host.output_directory, host.base_directory / "temp")
        return {path for directory in directories for path in directory.rglob("*") if path.is_file()}

    earlier_files = list_indexed_files()
    upload_file(host, unique_name, "a.png", encode_png(), author)
    graph = build_protection_graph(host, f"haa_uploads/{unique_name}", unique_name)
    graph.add_node(
        "HAAProtectAlbum", folder=f"haa_uploads/{unique_name}", output_folder=unique_name, preset="quick", steps=1
    )
    assert graph.set_owner(author).run().error is None
    assert {path.parent for path in list_indexed_files() - earlier_files} == {host.output_directory / unique_name}


def test_second_user_of_exported_workflow_has_separate_uploads_and_summaries(host, unique_name, author, second_user):
    (photo,) = upload_file(host, unique_name, "alice.png", encode_png(), author).json()["photos"]
    batch_path = f"haa_uploads/{unique_name}"
    assert build_loading_graph(host, batch_path, author).run(workflow_id=unique_name).texts == ["Read alice.png."]

    for owner in (second_user, None):
        params = {"owner": owner}
        assert fetch_summaries(host, unique_name, owner) == {}
        assert list_upload_names(host, unique_name, owner) == []
        assert request_route(host, "uploads", params=params).json() == {"batches": []}
        assert request_route(host, f"uploads/{unique_name}/{photo['key']}", params=params).status_code == 404
        assert build_loading_graph(host, batch_path, owner).run().error_type == "NoUploadsError"
        request_route(host, f"uploads/{unique_name}", "DELETE", params=params)

    upload_file(host, unique_name, "bob.png", encode_png(seed=1), second_user)
    assert build_loading_graph(host, batch_path, second_user).run(workflow_id=unique_name).texts == ["Read bob.png."]
    assert list_upload_names(host, unique_name, author) == ["alice.png"]
    # The second run of the author may be a cache hit, whose summary must not be the second user's.
    build_loading_graph(host, batch_path, author).run(workflow_id=unique_name)
    assert fetch_summaries(host, unique_name, author)["1"]["lines"] == ["Read alice.png."]


def test_path_or_owner_id_from_history_does_not_open_uploads(host, unique_name, author):
    upload_file(host, unique_name, "alice.png", encode_png(), author)
    (batch_directory,) = host.uploads_directory.glob(f"*/{unique_name}")
    assert build_loading_graph(host, str(batch_directory), None).run().error_type == "ReservedDirectoryError"
    extra_data = {"haa_owner_id": batch_directory.parent.name.removeprefix("owner-")}
    graph = build_loading_graph(host, f"haa_uploads/{unique_name}", None)
    assert graph.run(extra_data=extra_data).error_type == "NoUploadsError"


def test_path_alias_resolves_only_for_its_owner(host, host_album_directory, unique_name, author, second_user):
    alias = f"private:{unique_name}"
    graph = build_loading_graph(host, alias, author)
    graph.prompt["1"]["_meta"]["haa_paths"] = {alias: str(host_album_directory)}
    assert graph.run().error is None
    assert build_loading_graph(host, alias, second_user).run().error_type == "UnknownPathAliasError"


def test_owner_can_list_batch_that_no_workflow_names(host, unique_name, author):
    params = {"owner": author}
    upload_file(host, unique_name, "a.png", encode_png(), author)
    (batch,) = request_route(host, "uploads", params=params).json()["batches"]
    assert (batch["key"], batch["count"]) == (unique_name, 1)
    request_route(host, f"uploads/{unique_name}", "DELETE", params=params)
    assert request_route(host, "uploads", params=params).json() == {"batches": []}
