"""The routes under /haa/uploads."""

import io
import uuid

import pytest
from PIL import Image

from haa_engine.storage.personal_data import list_personal_data

from support.graphs import MAX_UPLOAD_MEGABYTES
from support.node_scenarios import encode_png, request_route, upload_file


@pytest.fixture
def batch_key():
    return uuid.uuid4().hex


def test_upload_stores_file_unchanged_with_thumbnail_until_removed(host, batch_key):
    for content in (encode_png(), encode_png(), encode_png(seed=1)):
        photos = upload_file(host, batch_key, "я <b>.png", content).json()["photos"]
    assert [photo["name"] for photo in photos] == ["я _b_-2.png", "я _b_.png"]
    uploads_directory = host.uploads_directory
    assert (uploads_directory / batch_key / "я _b_.png").read_bytes() == encode_png()

    photo_route = f"uploads/{batch_key}/{photos[0]['key']}"
    assert Image.open(io.BytesIO(request_route(host, photo_route).content)).format == "JPEG"
    assert request_route(host, photo_route, "DELETE").json()["photos"] == photos[1:]
    assert request_route(host, photo_route).status_code == 404
    assert request_route(host, f"uploads/{batch_key}", "DELETE").json()["photos"] == []
    assert not list(uploads_directory.rglob(batch_key))


def test_upload_registers_directory_for_forget(host, batch_key):
    upload_file(host, batch_key, "a.png", encode_png())
    assert host.uploads_directory in [entry.path for entry in list_personal_data()]


@pytest.mark.parametrize(
    "name",
    ["../../up.png", "/up.png", "C:\\up.png", ".up.png", "NUL.png", pytest.param("я" * 300 + ".png", id="too long")],
)
def test_upload_sanitizes_file_name(host, batch_key, name):
    (photo,) = upload_file(host, batch_key, name, encode_png()).json()["photos"]
    (path,) = (host.uploads_directory / batch_key).iterdir()
    assert path.name == photo["name"]
    assert not path.name.startswith((".", "NUL"))


def test_upload_rejects_invalid_files_and_stores_nothing(host, batch_key):
    undecodable = upload_file(host, batch_key, "notes.jpg", b"text")
    assert undecodable.status_code == 400
    assert "notes.jpg" in undecodable.text
    assert "haa_uploads" not in undecodable.text
    wrong_extension = upload_file(host, batch_key, "page.html", encode_png())
    assert wrong_extension.status_code == 400
    assert "'.html'" in wrong_extension.text
    oversized_content = encode_png() + bytes(MAX_UPLOAD_MEGABYTES * 2**20)
    assert upload_file(host, batch_key, "large.png", oversized_content).status_code == 413
    assert upload_file(host, "not-a-key", "a.png", encode_png()).status_code in (404, 405)
    assert request_route(host, f"uploads/{batch_key}").json()["photos"] == []
