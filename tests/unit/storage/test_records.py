import json

import pytest

from haa_engine.storage.errors import RecordFormatError
from haa_engine.storage.records import Record, list_record_paths, read_record, write_record


class NameRecord(Record):
    name: str


@pytest.mark.parametrize("name", ["a.png", "фото", "undecodable \udcff byte"], ids=["ascii", "unicode", "surrogate"])
def test_record_round_trips_with_format_version(tmp_path, name):
    write_record(tmp_path / "record", NameRecord(name=name))
    assert json.loads((tmp_path / "record").read_bytes()) == {"format": 1, "name": name}
    assert read_record(tmp_path / "record", NameRecord) == NameRecord(name=name)


@pytest.mark.parametrize(
    "content",
    [
        b"",
        b"\xff",
        b'{"name": "a"}',
        b'{"format": 1, "na',
        b'{"format": 2, "name": "a"}',
        b'{"format": 1, "title": "a"}',
    ],
    ids=["empty", "binary", "unversioned", "truncated", "newer_version", "renamed_field"],
)
def test_read_record_logs_and_keeps_unreadable_file(tmp_path, caplog, content):
    path = tmp_path / "record"
    path.write_bytes(content)
    with pytest.raises(RecordFormatError):
        NameRecord.decode(content)

    assert read_record(path, NameRecord) is None

    (log_record,) = caplog.records
    assert log_record.levelname == "WARNING"
    assert str(path) in log_record.getMessage()
    assert path.read_bytes() == content


def test_read_record_logs_nothing_for_absent_file(tmp_path, caplog):
    assert read_record(tmp_path / "absent", NameRecord) is None
    assert not caplog.records


def test_list_record_paths_omits_partial_files(tmp_path):
    for name in ("b", "a", f".{'0' * 32}.part"):
        (tmp_path / name).touch()
    assert list_record_paths(tmp_path) == [tmp_path / "a", tmp_path / "b"]
