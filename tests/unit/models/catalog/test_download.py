from dataclasses import replace

import pytest

from haa_engine.models.catalog.download import download_missing_files, download_optional_files
from haa_engine.models.catalog.entries import get_entry
from haa_engine.models.catalog.store import ModelStore
from haa_engine.models.errors import DownloadError, DownloadIntegrityError, ModelErrorCode

from support.hub import FILE_CONTENT, create_hub_entry, serve_mock_hub

HUB_ENTRIES = [create_hub_entry(get_entry(name)) for name in ("sd15", "detector")]


@pytest.fixture
def hub(monkeypatch, tmp_path):
    with serve_mock_hub(monkeypatch, tmp_path) as hub:
        yield hub


@pytest.fixture
def store(tmp_path):
    return ModelStore(tmp_path)


@pytest.mark.parametrize("status", [401, 403, 404])
def test_refusal_names_status_and_destination_of_every_file(hub, store, status):
    hub.status = status
    entries = [*HUB_ENTRIES, replace(get_entry("judge"), url=f"{hub.url}/pack.zip")]
    with pytest.raises(DownloadError) as raised:
        download_missing_files(store, entries)
    assert raised.value.code is ModelErrorCode.HTTP_ERROR
    assert raised.value.details["failures"] == [
        {"name": entry.name, "url": entry.url, "destination": store.get_download_path(entry), "status": status}
        for entry in entries
    ]
    assert str(raised.value).count(f"HTTP {status}") == len(entries)
    for entry in entries:
        assert entry.url in str(raised.value)
        assert str(store.get_download_path(entry)) in str(raised.value)


def test_failed_file_does_not_stop_others(hub, store):
    with pytest.raises(DownloadIntegrityError) as raised:
        download_missing_files(store, [replace(HUB_ENTRIES[0], sha256="0" * 64), HUB_ENTRIES[1]])
    assert [failure["name"] for failure in raised.value.details["failures"]] == ["sd15"]
    assert store.find_file(HUB_ENTRIES[1]).read_bytes() == FILE_CONTENT


def test_host_is_not_contacted_again_after_connection_failure(hub, store):
    hub.truncate_at = 10
    with pytest.raises(DownloadError) as raised:
        download_missing_files(store, [replace(entry, url=f"{hub.url}/file") for entry in HUB_ENTRIES])
    assert raised.value.code is ModelErrorCode.CONNECTION_FAILED
    assert [failure["status"] for failure in raised.value.details["failures"]] == [None, None]
    assert len(hub.range_headers) == 1


@pytest.mark.parametrize("download", [download_missing_files, download_optional_files])
def test_cancellation_stops_remaining_files(hub, store, download):
    def cancel_download(progress):
        if progress.done:
            raise InterruptedError

    with pytest.raises(InterruptedError):
        download(store, HUB_ENTRIES, cancel_download)
    assert len(hub.range_headers) == 1
