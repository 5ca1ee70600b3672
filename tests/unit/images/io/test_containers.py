import zlib
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import PngImagePlugin

from haa_engine.images.io.reader import decode_photo

from support.image_files import build_exif, build_jpeg, build_png, encode_image, measure_mean_error

PHOTO_PATH = Path("photo")  # Never opened, since the content is passed.
JPEG_SEGMENT_HEADERS = [
    (0xE0, b"JFIF"),
    (0xE1, b"Exif\0\0"),
    (0xE2, b"ICC_PROFILE\0"),
    (0xE2, b"MPF\0"),
    (0xEE, b"Adobe"),
    (0xED, b"Photoshop 3.0\x008BIM"),
]


@given(st.sampled_from(JPEG_SEGMENT_HEADERS), st.binary(max_size=6))
def test_malformed_jpeg_segment_is_ignored(segment_header, payload):
    marker, identifier = segment_header
    assert measure_mean_error(decode_photo(PHOTO_PATH, build_jpeg(marker, identifier + payload))) < 1


@given(
    st.sampled_from(["pHYs", "iCCP", "eXIf", "zTXt", "tEXt", "iTXt", "acTL", "cHRM", "sRGB"]),
    st.sampled_from([b"", b"gamma\0", b"icc_profile\0", b"transparency\0", b"Author\0", b"Raw profile type exif\0"]),
    st.binary(max_size=6),
)
def test_malformed_png_chunk_is_ignored(chunk_type, keyword, payload):
    assert measure_mean_error(decode_photo(PHOTO_PATH, build_png(**{chunk_type: keyword + payload}))) == 0


def test_malformed_avif_exif_is_ignored():
    content = encode_image("AVIF", exif=build_exif((271, 2, 2, b"x"))).replace(b"II*\0", b"junk")
    assert measure_mean_error(decode_photo(PHOTO_PATH, content)) < 3


@pytest.mark.parametrize("text_bytes", [2**21, 2**26 + 1])
def test_oversized_png_text_is_ignored_and_pillow_limit_is_restored(text_bytes):
    original_limit = PngImagePlugin.MAX_TEXT_CHUNK
    content = build_png(iTXt=b"XML:com.adobe.xmp\0\1\0\0\0" + zlib.compress(b" " * text_bytes, 1))
    assert measure_mean_error(decode_photo(PHOTO_PATH, content)) == 0
    assert original_limit == PngImagePlugin.MAX_TEXT_CHUNK
