import io
import struct

import pytest
from PIL import Image, ImageCms

from haa_engine import Photo, read_photo, save_photo
from haa_engine.images.io import icc
from haa_engine.images.io.color import convert_photo_to_srgb
from haa_engine.images.io.formats import OUTPUT_FORMATS
from haa_engine.images.io.writer import encode_photo

from support.image_files import (
    LINEAR_PIXELS,
    P3_PIXELS,
    P3_PRIMARIES,
    PIXELS,
    SRGB_PROFILE,
    build_gamma_profile,
    measure_mean_error,
)

DATE_FIELD = slice(24, 36)
MONITOR_PRIMARIES = (*P3_PRIMARIES[:4], 0.268, 0.687, *P3_PRIMARIES[6:])  # Near Display P3, but no standard.


def build_personal_profile(version, primaries=MONITOR_PRIMARIES):
    tags = icc._read_color_tags(icc.build_profile_from_primaries(primaries))
    tags |= dict.fromkeys([b"dmdd", b"mmod", b"calt", b"targ", b"bkpt"], b"text\0\0\0\0Jane Doe SN123")
    profile = bytearray(icc._serialize_profile(version, b"mntrRGB XYZ ", bytes(4), tags))
    profile[DATE_FIELD] = struct.pack(">6H", 2024, 5, 6, 7, 8, 9)
    profile[48:56] = b"Jane" * 2  # The device's manufacturer and model.
    profile[80:100] = b"Jane" * 5  # The profile's creator and ID.
    return bytes(profile)


@pytest.mark.parametrize("file_format", OUTPUT_FORMATS)
@pytest.mark.parametrize("version", [b"\2\x10", b"\4\x30"], ids=["v2", "v4"])
def test_saved_profile_keeps_colors_and_drops_personal_data(file_format, version):
    profile = build_personal_profile(version)
    content = encode_photo(Photo(P3_PIXELS, icc_profile=profile), OUTPUT_FORMATS[file_format], 100)
    saved_profile = Image.open(io.BytesIO(content)).info["icc_profile"]
    assert b"Jane" not in saved_profile
    assert saved_profile[DATE_FIELD] != profile[DATE_FIELD]
    assert ImageCms.getProfileDescription(io.BytesIO(saved_profile)).strip() == "Colours"
    assert icc.anonymize_profile(saved_profile) == saved_profile
    assert measure_mean_error(convert_photo_to_srgb(Photo(P3_PIXELS, icc_profile=saved_profile))) < 1


def test_grayscale_profile_is_converted_for_rgb_only_format(tmp_path):
    linear_profile = icc._serialize_profile(b"\4\x30", b"mntrGRAYXYZ ", bytes(4), {b"kTRC": b"curv" + bytes(8)})
    photo = Photo(LINEAR_PIXELS[..., :1].repeat(3, 2), icc_profile=linear_profile)
    saved_photo = read_photo(save_photo(photo, tmp_path, "webp"))
    assert measure_mean_error(convert_photo_to_srgb(saved_photo), PIXELS[..., :1]) < 1.5


@pytest.mark.parametrize(
    ("profile", "expected_name"),
    [
        (SRGB_PROFILE, "sRGB IEC61966-2.1"),
        (build_personal_profile(b"\2\x10", P3_PRIMARIES), "Display P3"),
        (build_gamma_profile(2.2, icc.ADOBE_RGB_PRIMARIES), "Adobe RGB (1998)"),
        (build_gamma_profile(2.2, None), "Gray Gamma 2.2"),
        (build_gamma_profile(2.2, P3_PRIMARIES), "Colours"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_standard_profile_is_named_by_its_numbers(profile, expected_name):
    assert ImageCms.getProfileDescription(io.BytesIO(icc.anonymize_profile(profile))).strip() == expected_name
