from pathlib import Path, PurePosixPath

import pytest

from haa_engine import Box, Face
from haa_engine.album.discovery import SourceFile
from haa_engine.album.output_paths import is_up_to_date
from haa_engine.album.resume_key import ResumeKey
from haa_engine.album.scanning import PhotoScan

from support.albums import create_album_record

UPRIGHT = Face(Box(0, 0, 10, 10), 1, ((3, 4), (7, 4), (5, 6), (3, 8), (7, 8)))
INVERTED = UPRIGHT.rotate(2, 40, 10)


@pytest.mark.parametrize(
    ("faces", "record_fields", "expected"),
    [
        ([UPRIGHT], {"face_count": 1}, True),
        ([UPRIGHT, UPRIGHT], {"face_count": 1}, False),
        ([UPRIGHT, INVERTED], {"face_count": 2}, False),
        ([UPRIGHT, INVERTED], {"face_count": 2, "face_boxes": [(1, 1, 11, 11), INVERTED.box]}, True),
        ([UPRIGHT, INVERTED], {"face_count": 1, "face_boxes": [UPRIGHT.box]}, False),
    ],
    ids=["format_1", "format_1_missed_face", "format_1_inverted_face", "shifted_box", "missed_face"],
)
def test_result_is_up_to_date_only_if_it_protects_every_face(faces, record_fields, expected):
    scan = PhotoScan(SourceFile(Path(), PurePosixPath("a.png")), "original", 1, faces, {})
    assert is_up_to_date(scan, create_album_record(**record_fields), ResumeKey("key")) == expected
