import pytest

from haa_engine.storage.history import find_targeted_recognizers, find_targeted_threats, record_protection
from haa_engine.storage.registry import HISTORY

pytestmark = pytest.mark.usefixtures("isolated_storage")


@pytest.mark.parametrize(
    ("photo_digest", "original_digest", "expected"),
    [
        ("targeted", "unknown", {"arcface"}),
        ("untargeted", "original", set()),
        ("recompressed", "original", {"arcface"}),
        ("original", "original", set()),
        ("recompressed", "unknown", None),
    ],
)
def test_find_targeted_recognizers_prefers_photo_over_original(photo_digest, original_digest, expected):
    record_protection(["targeted"], ["original"], ["arcface"])
    record_protection(["untargeted"], ["original"], [])
    assert find_targeted_recognizers(photo_digest, original_digest) == expected


def test_unreadable_marker_is_logged_and_still_counts(caplog):
    record_protection(["photo"], [], ["arcface"])
    (path,) = HISTORY.get_directory().glob("*/*/*")
    path.write_bytes(b'{"format": 99}')
    assert find_targeted_recognizers("photo", "original") == {"arcface"}
    assert str(path) in caplog.text


@pytest.mark.parametrize(
    ("photo_digest", "original_digest", "expected"),
    [
        ("first", "twice", {"editing", "face_swap"}),
        ("recompressed", "once", {"editing", "face_swap"}),
        ("recompressed", "twice", None),
        ("recompressed", "unknown", None),
        ("of release 0.5.0", "twice", None),
        ("once", "once", set()),
    ],
)
def test_find_targeted_threats_is_none_unless_record_is_unambiguous(photo_digest, original_digest, expected):
    record_protection(["first"], ["once", "twice"], [], ["face_swap", "editing"])
    record_protection(["second"], ["twice"], [], ["fine_tuning"])
    record_protection(["of release 0.5.0"], [], [])
    assert find_targeted_threats(photo_digest, original_digest) == expected
    assert find_targeted_recognizers("first", "once") == set()
