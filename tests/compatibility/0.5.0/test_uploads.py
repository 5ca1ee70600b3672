"""Uploads, thumbnails, a path alias and a report that release 0.5.0 stored in ComfyUI's input and output."""

import json
import shutil
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import pytest
import requests

from haa_engine.storage.private_files import PathState, list_private_paths, write_private_file

from support.albums import read_files
from support.graphs import Graph
from support.node_scenarios import request_route
from support.real_host import RealHost

FIXTURE_DIRECTORY = Path(__file__).parent
BATCH_KEY = "0123456789abcdef0123456789abcdef"
BATCH_ALIAS = "private:" + "f" * 32
REPORT_NAME = "stored report.html"
SCAN_TIMEOUT_SECONDS = 60


def list_legacy_assets(host):
    """Return the paths in a real host's asset database that are in the directories of release 0.5.0."""
    with closing(sqlite3.connect(host.base_directory / "host.db")) as connection:
        paths = [Path(path) for (path,) in connection.execute("SELECT path FROM asset_contents")]
    return [path for path in paths if {"haa_uploads", "haa_private"} & set(path.parts)]


def index_legacy_files(host):
    """Make a real host index the stored files, as it did while release 0.5.0 was installed."""
    deadline = time.monotonic() + SCAN_TIMEOUT_SECONDS
    while not {"a.jpg", REPORT_NAME} <= {path.name for path in list_legacy_assets(host)}:
        assert time.monotonic() < deadline
        requests.post(f"{host.url}/api/assets/seed", json={"roots": ["input", "output"]}, timeout=SCAN_TIMEOUT_SECONDS)
        time.sleep(0.5)


def read_stored_photos(host, widget_value, owner=None):
    graph = Graph(host)
    graph.add_text_previews(graph.add_node("HAALoadPhotos", folder=widget_value)[2])
    return graph.set_owner(owner).run().texts


def test_upgrade_moves_stored_files_and_keeps_them_usable(host):
    legacy_uploads = shutil.copytree(FIXTURE_DIRECTORY / "haa_uploads", host.input_directory / "haa_uploads")
    legacy_report = write_private_file(host.output_directory / "haa_private", "stored report", ".html", b"earlier")
    write_private_file(host.private_directory, "stored report", ".html", b"later")
    has_asset_database = isinstance(host, RealHost) and host.has_asset_database
    if has_asset_database:
        index_legacy_files(host)

    host.restart()
    assert not legacy_uploads.exists()
    assert not legacy_report.parent.exists()
    assert read_files(FIXTURE_DIRECTORY / "haa_uploads").items() <= read_files(host.uploads_directory).items()
    assert {path.read_bytes() for path in host.private_directory.glob("stored report*")} == {b"earlier", b"later"}
    assert legacy_report not in list_private_paths(PathState.UNREACHABLE)
    if has_asset_database:
        assert list_legacy_assets(host) == []

    # A script has no owner. The first browser to open the batch becomes its owner.
    for widget_value in (f"haa_uploads/{BATCH_KEY}", BATCH_ALIAS):
        assert read_stored_photos(host, widget_value) == ["Read a-2.jpg, a.jpg."]
    params = {"owner": "first browser"}
    photos = request_route(host, f"uploads/{BATCH_KEY}", params=params).json()["photos"]
    assert photos == json.loads((FIXTURE_DIRECTORY / "upload_listing.json").read_bytes())
    for photo in photos:
        expected = (FIXTURE_DIRECTORY / "haa_uploads" / ".thumbnails" / BATCH_KEY / f"{photo['key']}.jpg").read_bytes()
        assert request_route(host, f"uploads/{BATCH_KEY}/{photo['key']}", params=params).content == expected
    assert read_stored_photos(host, f"haa_uploads/{BATCH_KEY}", params["owner"]) == ["Read a-2.jpg, a.jpg."]
    assert request_route(host, f"uploads/{BATCH_KEY}", params={"owner": "second browser"}).json()["photos"] == []

    assert request_route(host, f"uploads/{BATCH_KEY}", "DELETE", params=params).json()["photos"] == []
    assert not list(host.uploads_directory.rglob(BATCH_KEY))


@pytest.mark.parametrize("host", ["stand-in"], indirect=True)
def test_failed_move_loses_nothing_and_is_retried(host, monkeypatch, caplog):
    def refuse_move(source, destination):
        raise PermissionError(source)

    legacy_path = write_private_file(host.output_directory / "haa_private", "retried", ".html", b"report")
    with monkeypatch.context() as patch:
        patch.setattr(shutil, "move", refuse_move)
        host.restart()
    assert legacy_path.read_bytes() == b"report"
    assert "WARNING" in [record.levelname for record in caplog.records]
    host.restart()
    assert (host.private_directory / legacy_path.name).read_bytes() == b"report"
