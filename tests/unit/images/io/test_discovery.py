import pytest

from haa_engine import find_photos
from haa_engine.images.errors import ImageError, ImageErrorCode
from haa_engine.images.io.discovery import UnsupportedFormat


def test_find_photos_deduplicates_and_passes_over_other_entries(tmp_path):
    for name in ("Фото.JPEG", "b.heic", "notes.txt", "._b.heic", "Thumbs.db"):
        (tmp_path / name).touch()
    (tmp_path / "more.jpg").mkdir()
    listing = find_photos([tmp_path, tmp_path / "b.heic"])
    assert [path.name for path in listing.files] == ["b.heic", "Фото.JPEG"]
    assert {path.name for path in listing.passed_over} == {"notes.txt", "._b.heic", "Thumbs.db", "more.jpg"}


@pytest.mark.parametrize(
    ("name", "expected_format"), [("a.cr3", UnsupportedFormat.RAW), ("a.jxl", UnsupportedFormat.JPEG_XL)]
)
def test_describe_passed_over_names_unsupported_format(tmp_path, name, expected_format):
    (tmp_path / name).touch()
    (tmp_path / "b.png").touch()
    (line,) = find_photos([tmp_path]).describe_passed_over()
    assert name in line
    assert expected_format.description in line


@pytest.mark.parametrize(
    ("relative_path", "expected_code"), [("missing", ImageErrorCode.NOT_FOUND), (".", ImageErrorCode.NO_PHOTOS)]
)
def test_find_photos_rejects_missing_path_and_empty_directory(tmp_path, relative_path, expected_code):
    with pytest.raises(ImageError) as raised:
        find_photos([tmp_path / relative_path])
    assert raised.value.code is expected_code
