import json

import pytest

from haa_engine.storage.album_records import AlbumRecord, RecordWarningCode, load_album_records, save_album_record
from haa_engine.storage.errors import RecordFormatError
from haa_engine.storage.lineage import find_original_location

from support.albums import create_album_record

pytestmark = pytest.mark.usefixtures("isolated_storage")


@pytest.mark.parametrize(
    ("code", "is_protection", "is_reliable"),
    [
        (RecordWarningCode.NO_FACE, True, True),
        (RecordWarningCode.TOO_WEAK, True, False),
        (RecordWarningCode.CONTROL, False, False),
        (RecordWarningCode.DEMO, False, False),
    ],
)
def test_warning_code_decides_reliability_and_lineage(code, is_protection, is_reliable):
    save_album_record(create_album_record(code))
    (record,) = load_album_records("saved")
    assert (record.is_protection, record.is_reliable) == (is_protection, is_reliable)
    assert (find_original_location("pixels") is not None) == is_protection


def test_save_album_record_keeps_one_record_for_each_job():
    for resume_key in ("first", "second", "first"):
        save_album_record(create_album_record(resume_key=resume_key))
    assert sorted(record.resume_key for record in load_album_records("saved")) == ["first", "second"]


def encode_unversioned_record(marks, disclaimer=None):
    fields = dict.fromkeys(["saved", "saved_pixels", "original", "original_path", "job", "summary"], "value")
    return json.dumps({**fields, "site": None, "marks": marks, "disclaimer": disclaimer}).encode()


def test_unversioned_demo_record_is_no_protection():
    disclaimer = "A DEMO, NOT A PROTECTION"
    record = AlbumRecord.decode(encode_unversioned_record([disclaimer], disclaimer))
    assert [warning.code for warning in record.warnings] == [RecordWarningCode.DEMO]


def test_unversioned_record_with_unknown_warning_is_rejected():
    with pytest.raises(RecordFormatError):
        AlbumRecord.decode(encode_unversioned_record(["UNKNOWN"]))


@pytest.mark.parametrize(
    ("summary", "expected_count"),
    [("TOO WEAK (face 2 is still recognised), 3 faces, largest change 8 levels", 3), ("largest change 8 levels", 0)],
)
def test_format_1_record_gets_face_count_from_summary(summary, expected_count):
    names = ["saved_sha256", "saved_pixel_digest", "original_sha256", "original_location", "resume_key", "site"]
    fields = {"format": 1, **dict.fromkeys(names, "value"), "summary": summary, "warnings": []}
    record = AlbumRecord.decode(json.dumps(fields).encode())
    assert (record.face_count, record.face_boxes, record.is_reliable) == (expected_count, None, True)
