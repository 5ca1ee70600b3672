import pytest

from haa_engine.models.catalog.entries import get_entry, load_catalog
from haa_engine.models.catalog.transports import HUB_FILE_PATTERN
from haa_engine.models.errors import UnknownModelError


def test_load_catalog_entries_are_complete():
    for entry in load_catalog().values():
        assert entry.url.startswith("https://")
        assert HUB_FILE_PATTERN.fullmatch(entry.url) or entry.sha256
        assert entry.role and entry.licence
        assert entry.sha256 is None or len(bytes.fromhex(entry.sha256)) == 32


def test_get_entry_rejects_unknown_name():
    with pytest.raises(UnknownModelError, match=r"'sd16'.*sd15"):
        get_entry("sd16")


def test_no_download_creates_insightface_pack_directory():
    """insightface takes an existing models/<pack> directory as complete, and would never download the rest."""
    directories = {entry.folder for entry in load_catalog().values() if entry.kind == "insightface"}
    assert directories == {"insightface/haa"}
