import pytest

from haa_engine.storage.errors import AlreadyProtectedError
from haa_engine.storage.lineage import ProtectionStrength, check_unprotected, find_protection_strength, record_lineage
from haa_engine.storage.registry import LINEAGE, get_data_directory

pytestmark = pytest.mark.usefixtures("isolated_storage")


def test_check_unprotected_names_original_of_recorded_digest():
    record_lineage("digest", "/album/a.png")
    check_unprotected("other digest", "b.png")
    with pytest.raises(AlreadyProtectedError) as raised:
        check_unprotected("digest", "b.png")
    assert raised.value.original_location == "/album/a.png"


@pytest.mark.parametrize("content", [b"", b"\xff", b'{"format": 1, "orig', b'{"format": 99}'])
def test_check_unprotected_rejects_photo_with_unreadable_record(content):
    (LINEAGE.create_directory() / "digest").write_bytes(content)
    with pytest.raises(AlreadyProtectedError):
        check_unprotected("digest", "a.png")


def test_record_lineage_logs_write_failure(caplog):
    get_data_directory().parent.mkdir(parents=True, exist_ok=True)
    get_data_directory().touch()
    record_lineage("digest", "a.png")
    assert [record.levelname for record in caplog.records] == ["WARNING"]


def test_format_1_record_is_unmeasured_and_never_overwrites_measurement():
    (LINEAGE.create_directory() / "digest").write_bytes(b'{"format": 1, "original_location": "a.png"}')
    assert find_protection_strength("digest") is ProtectionStrength.UNMEASURED
    record_lineage("digest", "a.png", ProtectionStrength.WEAK)
    record_lineage("digest", "a.png")
    assert find_protection_strength("digest") is ProtectionStrength.WEAK
