"""The routes under /haa/summaries, /haa/preflight and /haa/models."""

import io

import pytest
from PIL import Image

from support.graphs import Graph
from support.node_scenarios import (
    build_protection_graph,
    download_archive,
    encode_png,
    fetch_summaries,
    load_template,
    request_route,
)


def list_outdated_ids(summaries):
    return sorted(node_id for node_id, summary in summaries.items() if summary["outdated"])


def test_files_route_serves_saved_photos_and_rerun_rewrites_deleted_one(host, host_album_directory):
    name = host_album_directory.name
    graph = build_protection_graph(host, name, name)
    paths = graph.run(workflow_id=name).files
    summaries = fetch_summaries(host, name)
    assert "notes.txt" in summaries["1"]["warnings"][0]
    assert fetch_summaries(host, "another workflow") == {}
    summary_route = f"summaries/{summaries['3']['key']}"
    assert download_archive(host, summaries["3"]) == {path.name: path.read_bytes() for path in paths}
    assert request_route(host, f"{summary_route}/report/cutout.png").status_code == 404

    paths[0].write_bytes(
        (host_album_directory / "cutout.png").read_bytes()
    )  # The original replaces the protected file.
    assert request_route(host, f"{summary_route}/files").status_code == 410
    for _ in range(2):
        paths[0].unlink()
        assert graph.run().files == paths
        assert sorted(paths[0].parent.iterdir()) == paths


def test_summaries_stay_but_are_outdated_after_input_change_or_failure(host, host_album_directory):
    name = host_album_directory.name
    graph = build_protection_graph(host, name, name)
    assert graph.run(workflow_id=name).error is None
    summaries = fetch_summaries(host, name, prompt=graph.prompt)
    assert (sorted(summaries), list_outdated_ids(summaries)) == (["1", "2", "3", "4"], [])
    graph.set_widgets(steps=3)
    assert list_outdated_ids(fetch_summaries(host, name, prompt=graph.prompt)) == ["2", "3", "4"]
    graph.set_widgets(steps=2)

    (host_album_directory / "broken.png").write_bytes(b"text")
    assert list_outdated_ids(fetch_summaries(host, name, prompt=graph.prompt)) == ["1", "2", "3", "4"]
    assert "broken.png" in graph.run(workflow_id=name).error
    later_summaries = fetch_summaries(host, name)
    assert list_outdated_ids(later_summaries) == ["1", "2", "3", "4"]
    assert later_summaries["3"]["warnings"] == summaries["3"]["warnings"] != []
    assert "broken.png" in later_summaries["1"]["refusal"]["message"]


def test_refusal_is_shown_on_node_at_fault_until_next_job(host, host_album_directory):
    name = host_album_directory.name
    graph = build_protection_graph(host, name, "../escaped")
    graph.run(workflow_id=name)
    refusals = {node_id: summary["refusal"] for node_id, summary in fetch_summaries(host, name).items()}
    assert {node_id: refusal["type"] for node_id, refusal in refusals.items() if refusal} == {
        "3": "OutputPathEscapeError"
    }
    graph.get_inputs("HAASaveProtectedPhotos")["folder"] = name
    graph.run(workflow_id=name)
    assert not any(summary["refusal"] for summary in fetch_summaries(host, name).values())


def test_image_route_serves_comparison_sheets(host, host_album_directory):
    name = host_album_directory.name
    build_protection_graph(host, name, name).run(workflow_id=name)
    summary = fetch_summaries(host, name)["4"]
    assert summary["image_groups"] == [{"label": "", "images": [0, 1]}]
    assert Image.open(io.BytesIO(request_route(host, f"summaries/{summary['key']}/images/1").content)).format == "PNG"
    assert request_route(host, f"summaries/{summary['key']}/images/2").status_code == 404


@pytest.mark.parametrize(
    ("template", "node_type"), [("protect_simple", "HAALoadPhotos"), ("protect_album", "HAAProtectAlbum")]
)
def test_preflight_route_asks_for_photos_and_ignores_missing_models(host, host_album_directory, template, node_type):
    def fetch_refusals():
        return request_route(host, "preflight", "POST", json={"prompt": graph.prompt}).json()["refusals"]

    graph = Graph.from_template(host, template)
    assert list(fetch_refusals()) == [graph.get_node_id(node_type)]
    graph.get_inputs(node_type)["folder"] = host_album_directory.name
    assert fetch_refusals() == {}


@pytest.mark.parametrize("body", [b"", b"[]", b'{"prompt": {"1": 2}}'])
def test_preflight_route_rejects_invalid_body(host, body):
    assert request_route(host, "preflight", "POST", data=body).status_code == 400


@pytest.mark.parametrize("host", ["stand-in"], indirect=True)
def test_flags_become_existing_widgets_and_file_names_stay(host):
    messages = host.import_pack_module("nodes.host.messages")
    assert set(messages.WIDGETS_BY_FLAG.values()) <= {
        *host.get_input_specs("HAAProtectAlbum"),
        *host.get_input_specs("HAAAttackChain"),
    }
    text = "a--only.jpg, --only.jpg, b/--only: try --keep-weak. pip install --upgrade"
    assert messages.replace_flags(text) == text.replace("--keep-weak", "keep_weak")


def test_album_review_has_security_policy_and_archive_keeps_subdirectories(host, host_album_directory):
    name = host_album_directory.name
    (host_album_directory / "2024").mkdir()
    (host_album_directory / "2024" / "b.png").write_bytes(encode_png())
    graph = load_template(host, host_album_directory, "protect_album", steps=1).set_widgets(output_folder=name)
    assert graph.run(workflow_id=name).error is None
    (summary,) = fetch_summaries(host, name).values()
    page = request_route(host, f"summaries/{summary['key']}/report/{summary['report']}").text
    assert "2024/b.png" in page
    assert "default-src 'none'" in page.partition("<html")[0]
    assert "2024/b.png" in download_archive(host, summary)


def test_download_route_rejects_name_outside_catalog(host):
    response = request_route(host, "models/download", "POST", json=["../x"])
    assert response.status_code == 400
    assert "../x" in response.text
