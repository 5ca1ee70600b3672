import struct

import pytest
import tifffile
from PIL import Image

from haa_engine import read_photo
from haa_engine.images.io.reader import decode_photo

from support.image_files import PIXELS, encode_image, measure_mean_error


def encode_frames(format_name, other_frames=(255 - PIXELS, PIXELS // 2)):
    return encode_image(format_name, save_all=True, append_images=[Image.fromarray(frame) for frame in other_frames])


@pytest.mark.parametrize("format_name", ["TIFF", "GIF", "PNG", "WEBP", "AVIF", "HEIF", "MPO"])
def test_other_frames_are_listed(tmp_path, format_name):
    photo = decode_photo(tmp_path / "a", encode_frames(format_name))
    assert photo.omitted_pages == (2, 3)
    assert measure_mean_error(photo) < 4
    assert decode_photo(tmp_path / "a", encode_image(format_name)).omitted_pages == ()


def test_tiff_thumbnails_are_not_pages(tmp_path):
    for subfile_type in (1, 0, 1, 2):
        tifffile.imwrite(tmp_path / "a.tif", PIXELS, subfiletype=subfile_type, append=True)
    assert read_photo(tmp_path / "a.tif").omitted_pages == (4,)


def test_jpeg_gain_map_is_not_a_frame(tmp_path):
    gain_map = PIXELS[::2, ::2, 0]
    assert not decode_photo(tmp_path / "a", encode_frames("MPO", [gain_map])).omitted_pages


def test_unreadable_page_is_listed_and_main_page_is_read(tmp_path):
    content = encode_frames("TIFF", [PIXELS // 2])
    before, _, after = content.rpartition(struct.pack("<HHIH", 259, 3, 1, 1))
    photo = decode_photo(tmp_path / "a", before + struct.pack("<HHIH", 259, 3, 1, 9999) + after)  # The compression.
    assert photo.omitted_pages == (2,)
    assert measure_mean_error(photo) == 0


def test_read_photo_logs_omitted_pages(tmp_path, caplog):
    (tmp_path / "scan.tif").write_bytes(encode_frames("TIFF"))
    read_photo(tmp_path / "scan.tif")
    assert "scan.tif" in caplog.text
    assert "2-3" in caplog.text
