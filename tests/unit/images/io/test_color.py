import io
import struct

import numpy as np
import pytest
from PIL import ExifTags, Image

from haa_engine import read_photo, save_photo
from haa_engine.images.errors import ImageError, ImageErrorCode
from haa_engine.images.io.color import convert_photo_to_srgb
from haa_engine.images.io.icc import build_profile_from_primaries
from haa_engine.images.io.reader import decode_photo

from support.image_files import (
    ADOBE_RGB_PIXELS,
    JPEG_APP1_MARKER,
    LINEAR_PIXELS,
    P3_PIXELS,
    P3_PRIMARIES,
    PIXELS,
    SRGB_PROFILE,
    build_jpeg,
    build_png,
    encode_image,
    measure_mean_error,
)

PNG_LINEAR_GAMMA = struct.pack(">I", 100000)
PNG_P3_CHROMATICITIES = struct.pack(">8I", *(round(coordinate * 1e5) for coordinate in P3_PRIMARIES))


def build_avif(pixels, primaries, transfer):
    content = encode_image("AVIF", pixels, quality=100, subsampling="4:4:4")
    offset = content.index(b"nclx") + 4
    return content[:offset] + struct.pack(">HH", primaries, transfer) + content[offset + 4 :]


def build_bmp(pixels, profile):
    content = encode_image("BMP", pixels)
    v5_fields = bytes(16) + b"DEBM" + bytes(52) + struct.pack("<III", len(content) + 70, len(profile), 0)
    return content[:10] + struct.pack("<II", 138, 124) + content[18:54] + v5_fields + content[54:] + profile


def build_jpeg_2000(pixels, profile):
    content = encode_image("JPEG2000", pixels)
    header_offset = content.index(b"jp2h") - 4
    color_offset = content.index(b"colr") - 4
    header_size = struct.pack(">I", struct.unpack_from(">I", content, header_offset)[0] + len(profile) - 4)
    header = header_size + content[header_offset + 4 : color_offset]
    color_box = struct.pack(">I4s3s", 11 + len(profile), b"colr", b"\2\0\0") + profile
    return content[:header_offset] + header + color_box + content[color_offset + 15 :]


def build_adobe_rgb_jpeg():
    exif = Image.Exif()
    exif[ExifTags.IFD.Exif] = {ExifTags.Base.ColorSpace: 0xFFFF, ExifTags.IFD.Interop: {1: "R03"}}
    return build_jpeg(JPEG_APP1_MARKER, exif.tobytes(), ADOBE_RGB_PIXELS)


def build_lab_tiff():
    buffer = io.BytesIO()
    Image.fromarray(PIXELS).convert("LAB").save(buffer, "TIFF")
    return buffer.getvalue()


# Every file shows the colors of PIXELS in a color-managed viewer.
FILE_BUILDERS = {
    "png-gamma": lambda: build_png(LINEAR_PIXELS, gAMA=PNG_LINEAR_GAMMA),
    "png-primaries": lambda: build_png(P3_PIXELS, cHRM=PNG_P3_CHROMATICITIES),
    "png-code-points": lambda: build_png(P3_PIXELS, cICP=bytes([12, 13, 0, 1]), gAMA=PNG_LINEAR_GAMMA),
    "png-srgb-overrides-gamma": lambda: build_png(sRGB=b"\0", gAMA=PNG_LINEAR_GAMMA),
    "png-degenerate-primaries": lambda: build_png(cHRM=bytes(32), gAMA=bytes(4)),
    "heic": lambda: encode_image(
        "HEIF", P3_PIXELS, quality=-1, chroma=444, color_primaries=12, transfer_characteristics=13
    ),
    "avif-primaries": lambda: build_avif(P3_PIXELS, 12, 13),
    "avif-linear": lambda: build_avif(LINEAR_PIXELS, 1, 8),
    "jpeg-adobe-rgb": build_adobe_rgb_jpeg,
    "tiff-primaries": lambda: encode_image("TIFF", P3_PIXELS, tiffinfo={318: P3_PRIMARIES[:2], 319: P3_PRIMARIES[2:]}),
    "tiff-transfer-function": lambda: encode_image("TIFF", LINEAR_PIXELS, tiffinfo={301: tuple(range(0, 65536, 257))}),
    "tiff-lab": build_lab_tiff,
    "bmp-profile": lambda: build_bmp(P3_PIXELS, build_profile_from_primaries(P3_PRIMARIES)),
    "jpeg-2000-profile": lambda: build_jpeg_2000(P3_PIXELS, build_profile_from_primaries(P3_PRIMARIES)),
    "damaged-profile": lambda: encode_image("PNG", icc_profile=SRGB_PROFILE[:200]),
}


@pytest.mark.parametrize("case", FILE_BUILDERS)
def test_decode_and_save_preserve_displayed_colors(tmp_path, case):
    assert np.abs(P3_PIXELS.astype(int) - PIXELS).mean() > 4  # Ignoring the description would fail the test.
    saved_path = save_photo(decode_photo(tmp_path / "a", FILE_BUILDERS[case]()), tmp_path)
    assert measure_mean_error(convert_photo_to_srgb(read_photo(saved_path))) < 1


@pytest.mark.parametrize(
    ("transfer", "content"),
    [("PQ", build_png(cICP=bytes([9, 16, 0, 1]))), ("HLG", build_avif(PIXELS, 9, 18))],
    ids=["PQ", "HLG"],
)
def test_decode_photo_rejects_hdr(tmp_path, transfer, content):
    with pytest.raises(ImageError) as raised:
        decode_photo(tmp_path / "a", content)
    assert raised.value.code is ImageErrorCode.HDR
    assert raised.value.details["transfer"] == transfer
