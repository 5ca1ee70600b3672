import struct

import numpy as np
import pytest
import tifffile
from PIL import ExifTags, Image, ImageFile

from haa_engine import find_photos, read_photo
from haa_engine.images.errors import ImageError, ImageErrorCode

from support.image_files import (
    FULL_RANGE_PIXELS,
    PIXELS,
    SRGB_PROFILE,
    build_png_chunk,
    encode_image,
    measure_mean_error,
)

IMAGE = Image.fromarray(FULL_RANGE_PIXELS)
GRAY_PIXELS = FULL_RANGE_PIXELS[..., 0]
GRAY_16_BIT_IMAGE = Image.fromarray(GRAY_PIXELS.astype(np.uint16) * 257)
SAVE_OPTIONS_BY_NAME = {
    "a.png": {},
    "a.TIFF": {},
    "a.webp": {"lossless": True},
    "a.JPG": {"quality": 98},
    "a.heic": {"quality": 98},
}


def capture_read_error(path):
    with pytest.raises(ImageError) as raised:
        read_photo(path)
    return raised.value


@pytest.mark.parametrize("name", SAVE_OPTIONS_BY_NAME)
@pytest.mark.parametrize(
    ("orientation", "stored_pixels"),
    [(1, FULL_RANGE_PIXELS), (6, np.rot90(FULL_RANGE_PIXELS)), (2, FULL_RANGE_PIXELS[:, ::-1])],
)
def test_read_photo_applies_orientation_and_keeps_profile(tmp_path, name, orientation, stored_pixels):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    image = Image.fromarray(stored_pixels)
    image.save(tmp_path / name, exif=exif.tobytes(), icc_profile=SRGB_PROFILE, **SAVE_OPTIONS_BY_NAME[name])
    photo = read_photo(tmp_path / name)
    assert measure_mean_error(photo, FULL_RANGE_PIXELS) < 2
    assert photo.icc_profile == SRGB_PROFILE


@pytest.mark.parametrize("name", ["a.avif", "a.BMP", "a.gif", "a.mpo", "a.jp2", "a.ppm"])
def test_read_photo_decodes_first_frame_of_less_common_formats(tmp_path, name):
    options = {}
    if name in ("a.mpo", "a.gif"):
        options = {"save_all": True, "append_images": [Image.fromarray(255 - PIXELS)]}
    Image.fromarray(PIXELS).save(tmp_path / name, **options)
    (path,) = find_photos([tmp_path]).files
    assert measure_mean_error(read_photo(path)) < 3


@pytest.mark.parametrize(
    ("name", "image", "expected_pixels"),
    [
        ("cmyk.tif", IMAGE.convert("CMYK"), FULL_RANGE_PIXELS),
        ("cmyk.jpg", IMAGE.convert("CMYK"), FULL_RANGE_PIXELS),
        ("palette.png", IMAGE.quantize(), np.array(IMAGE.quantize().convert("RGB"))),
        ("gray.png", Image.fromarray(GRAY_PIXELS), GRAY_PIXELS[..., None]),
        ("gray16.png", GRAY_16_BIT_IMAGE, GRAY_PIXELS[..., None]),
        ("gray16.tif", GRAY_16_BIT_IMAGE, GRAY_PIXELS[..., None]),
    ],
)
def test_read_photo_converts_mode_to_rgb(tmp_path, name, image, expected_pixels):
    is_lossy = name.endswith("jpg")
    image.save(tmp_path / name, **({"quality": 98} if is_lossy else {}))
    assert measure_mean_error(read_photo(tmp_path / name), expected_pixels) <= (1 if is_lossy else 0)


def test_read_photo_rescales_16_bit_rgb(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", FULL_RANGE_PIXELS.astype(np.uint16) * 257)
    assert (read_photo(tmp_path / "a.tif").pixels == FULL_RANGE_PIXELS).all()


def test_read_photo_inverts_16_bit_white_is_zero(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", (255 - GRAY_PIXELS).astype(np.uint16) * 257, photometric="miniswhite")
    assert (read_photo(tmp_path / "a.tif").pixels[..., 0] == GRAY_PIXELS).all()


def test_read_photo_rescales_16_bit_pgm(tmp_path):
    samples = (PIXELS[..., 0] * np.uint16(257)).astype(">u2")
    (tmp_path / "a.pgm").write_bytes(b"P5 64 48 65535\n" + samples.tobytes())
    assert measure_mean_error(read_photo(tmp_path / "a.pgm"), PIXELS[..., :1]) == 0


def test_read_photo_detects_format_from_content(tmp_path):
    IMAGE.save(tmp_path / "a.jpg", "PNG")
    assert (read_photo(tmp_path / "a.jpg").pixels == FULL_RANGE_PIXELS).all()


def test_read_photo_keeps_palette_transparency(tmp_path):
    image = IMAGE.quantize()
    image.save(tmp_path / "a.png", transparency=3)
    assert ((read_photo(tmp_path / "a.png").alpha == 0) == (np.asarray(image) == 3)).all()


def test_read_photo_skips_tiff_thumbnail_page(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", PIXELS[:32, :32], subfiletype=1)
    tifffile.imwrite(tmp_path / "a.tif", PIXELS, append=True)
    assert measure_mean_error(read_photo(tmp_path / "a.tif")) == 0


@pytest.mark.parametrize(
    ("name", "options"),
    [("a.NEF", {}), ("a.tif", {"subfiletype": 1}), ("a.jpg", {"extratags": [(50706, "B", 4, (1, 4, 0, 0))]})],
    ids=["raw-suffix", "thumbnail-only", "dng-tag"],
)
def test_read_photo_rejects_preview_of_raw_file(tmp_path, name, options):
    tifffile.imwrite(tmp_path / name, PIXELS, **options)
    assert capture_read_error(tmp_path / name).code is ImageErrorCode.RAW_FILE


@pytest.mark.parametrize(
    ("name", "expected_code"),
    [("a.cr3", ImageErrorCode.RAW_FILE), ("a.jxl", ImageErrorCode.JPEG_XL), ("a.png", ImageErrorCode.UNIDENTIFIED)],
)
def test_read_photo_classifies_undecodable_file_by_suffix(tmp_path, name, expected_code):
    (tmp_path / name).write_bytes(bytes(99))
    assert capture_read_error(tmp_path / name).code is expected_code


@pytest.mark.parametrize("name", SAVE_OPTIONS_BY_NAME)
@pytest.mark.parametrize("kept_fraction", [0, 0.6])
def test_read_photo_rejects_truncated_file_regardless_of_host_setting(tmp_path, monkeypatch, name, kept_fraction):
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    path = tmp_path / name
    Image.fromarray(np.random.default_rng(0).integers(0, 256, (64, 64, 3), dtype=np.uint8)).save(path)
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * kept_fraction)])
    error = capture_read_error(path)
    assert error.code in (ImageErrorCode.UNREADABLE, ImageErrorCode.UNIDENTIFIED)
    assert name in str(error)
    assert ImageFile.LOAD_TRUNCATED_IMAGES


@pytest.mark.parametrize(
    ("size", "expected_code", "limit"),
    [
        ((20000, 20000), ImageErrorCode.TOO_MANY_PIXELS, 250),
        ((8, 8), ImageErrorCode.TOO_SMALL, 32),
        ((4000, 40), ImageErrorCode.EXTREME_ASPECT_RATIO, 30),
    ],
)
def test_read_photo_rejects_size_from_header(tmp_path, size, expected_code, limit):
    content = encode_image("PNG")
    header = build_png_chunk(b"IHDR", struct.pack(">II", *size) + content[24:29])
    (tmp_path / "a.png").write_bytes(content[:8] + header + content[33:])
    error = capture_read_error(tmp_path / "a.png")
    assert error.code is expected_code
    assert (error.details["width"], error.details["height"]) == size
    assert f" {limit}" in str(error)


def test_read_photo_rejects_float_samples(tmp_path):
    Image.fromarray(GRAY_PIXELS.astype(np.float32)).save(tmp_path / "a.tif")
    assert capture_read_error(tmp_path / "a.tif").code is ImageErrorCode.UNSUPPORTED_SAMPLE_FORMAT
