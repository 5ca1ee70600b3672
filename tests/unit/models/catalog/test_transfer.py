import hashlib
import io
import zipfile
from dataclasses import replace

import pytest
from filelock import FileLock
from huggingface_hub import constants

from haa_engine.models.catalog.entries import get_entry, load_catalog
from haa_engine.models.catalog.transfer import download_file
from haa_engine.models.errors import DownloadError, DownloadIntegrityError, ModelErrorCode

from support.hub import FILE_CONTENT, create_hub_entry, parse_range_offset, serve_mock_hub

HUB_ENTRY = create_hub_entry(get_entry("detector"))


@pytest.fixture
def hub(monkeypatch, tmp_path):
    with serve_mock_hub(monkeypatch, tmp_path / "models") as hub:
        yield hub


def create_url_entry(hub, entry=HUB_ENTRY):
    """Return an entry that is downloaded with plain HTTP instead of huggingface_hub."""
    return replace(entry, url=f"{hub.url}/file")


def list_file_names(directory):
    return [path.name for path in directory.rglob("*") if path.is_file() and path.suffix != ".lock"]


# ComfyUI's interrupt is an Exception in early releases, and a closed browser connection raises ConnectionResetError.
@pytest.mark.parametrize("interrupt_type", [KeyboardInterrupt, RuntimeError, ConnectionResetError])
@pytest.mark.parametrize("hub_reports_progress", [True, False])
def test_download_file_from_hub_sends_token_and_can_be_cancelled(
    hub, tmp_path, monkeypatch, interrupt_type, hub_reports_progress
):
    def cancel_download(progress):
        if progress.done:
            raise interrupt_type

    if not hub_reports_progress:
        monkeypatch.setattr("haa_engine.models.catalog.transports.HUB_REPORTS_PROGRESS", False)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_XET", False, raising=False)
    monkeypatch.setenv("HF_TOKEN", "test-token")
    with pytest.raises(interrupt_type):
        download_file(HUB_ENTRY, tmp_path / "file", cancel_download)
    assert not (tmp_path / "file").exists()
    assert len(hub.range_headers) == 1
    assert constants.HF_HUB_DISABLE_XET is False

    updates = []
    assert download_file(HUB_ENTRY, tmp_path / "file", updates.append).read_bytes() == FILE_CONTENT
    assert updates[-1].done == updates[-1].total == len(FILE_CONTENT)
    assert hub.authorization_headers[-1] == "Bearer test-token"
    assert list_file_names(tmp_path) == ["file"]


def test_download_file_can_be_cancelled_while_another_download_holds_lock(hub, tmp_path):
    updates = []

    def cancel_at_second_update(progress):
        updates.append(progress)
        if len(updates) == 2:
            raise KeyboardInterrupt

    with FileLock(tmp_path / ".detector.part.lock"), pytest.raises(KeyboardInterrupt):
        download_file(HUB_ENTRY, tmp_path / "file", cancel_at_second_update)
    assert hub.range_headers == []


@pytest.mark.parametrize("name", [name for name, entry in load_catalog().items() if not entry.sha256])
@pytest.mark.parametrize("page", [b"<!DOCTYPE html><title>Sign in</title>", b"\xef\xbb\xbf\r\n <HTML>"])
def test_download_file_discards_html_page(hub, tmp_path, name, page):
    hub.content = page
    with pytest.raises(DownloadIntegrityError) as raised:
        download_file(get_entry(name), tmp_path / "file")
    assert raised.value.code is ModelErrorCode.HTML_RESPONSE
    assert list_file_names(tmp_path) == []


@pytest.mark.parametrize("supports_ranges", [True, False])
def test_download_file_completes_interrupted_transfer(hub, tmp_path, supports_ranges):
    hub.truncate_at = 600_000
    hub.supports_ranges = supports_ranges
    with pytest.raises(DownloadError):
        download_file(create_url_entry(hub), tmp_path / "file")
    assert not (tmp_path / "file").exists()

    hub.truncate_at = None
    updates = []
    assert download_file(create_url_entry(hub), tmp_path / "file", updates.append).read_bytes() == FILE_CONTENT
    assert hub.range_headers[0] is None
    assert parse_range_offset(hub.range_headers[1]) > 500_000
    assert updates[-1].done == updates[-1].total == len(FILE_CONTENT)


def test_download_file_accepts_complete_partial_file(hub, tmp_path):
    (tmp_path / ".detector.part").mkdir()
    (tmp_path / ".detector.part" / "partial").write_bytes(FILE_CONTENT)
    assert download_file(create_url_entry(hub), tmp_path / "file").read_bytes() == FILE_CONTENT


@pytest.mark.parametrize("content", [FILE_CONTENT[::-1], FILE_CONTENT + b"more"], ids=["different", "longer"])
@pytest.mark.parametrize("is_on_hub", [True, False])
def test_download_file_discards_wrong_content(hub, tmp_path, content, is_on_hub):
    hub.content = content
    with pytest.raises(DownloadIntegrityError) as raised:
        download_file(HUB_ENTRY if is_on_hub else create_url_entry(hub), tmp_path / "file")
    assert raised.value.code is ModelErrorCode.CHECKSUM_MISMATCH
    assert list_file_names(tmp_path) == []


@pytest.mark.parametrize(("attribute", "value"), [("status", 403), ("truncate_at", 1000)])
def test_download_file_without_hash_keeps_no_failed_transfer(hub, tmp_path, monkeypatch, attribute, value):
    monkeypatch.setattr("time.sleep", lambda seconds: None)  # Skips huggingface_hub's retry delay.
    setattr(hub, attribute, value)
    with pytest.raises(DownloadError):
        download_file(get_entry("facescore"), tmp_path / "file")
    assert not (tmp_path / "file").exists()


@pytest.fixture
def archive_entry(hub):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("pack/w600k_mbf.onnx", FILE_CONTENT)
        archive.writestr("../other.onnx", b"other")
    hub.content = buffer.getvalue()
    entry = create_url_entry(hub, create_hub_entry(get_entry("judge")))
    return replace(entry, archive_sha256=hashlib.sha256(hub.content).hexdigest())


def test_download_file_extracts_one_archive_member(archive_entry, tmp_path):
    assert download_file(archive_entry, tmp_path / "in" / "file").read_bytes() == FILE_CONTENT
    assert list_file_names(tmp_path) == ["file"]


@pytest.mark.parametrize("field", ["archive_sha256", "sha256"])
def test_download_file_verifies_archive_and_member(archive_entry, tmp_path, field):
    with pytest.raises(DownloadIntegrityError) as raised:
        download_file(replace(archive_entry, **{field: "0" * 64}), tmp_path / "in" / "file")
    assert raised.value.code is ModelErrorCode.CHECKSUM_MISMATCH
    assert list_file_names(tmp_path) == []
