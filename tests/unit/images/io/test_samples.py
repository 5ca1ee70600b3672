import io
import struct
import zlib

import numpy as np
import pillow_heif
import pytest
import tifffile

from haa_engine.images.io.containers import PNG_SIGNATURE
from haa_engine.images.io.reader import decode_photo

from support.image_files import FULL_RANGE_PIXELS, build_gamma_profile, build_png_chunk, decode_srgb

# At 8 linear bits, these shadows would collapse to a few levels.
DARK_PIXELS = FULL_RANGE_PIXELS // 4
LINEAR_SAMPLES = (65535 * decode_srgb(DARK_PIXELS)).round().astype(np.uint16)
OPAQUE_SAMPLES = np.dstack([LINEAR_SAMPLES, np.full(DARK_PIXELS.shape[:2], 65535, np.uint16)])
LINEAR_PROFILE = build_gamma_profile(1)


def build_tiff(samples, profile=LINEAR_PROFILE, **options):
    buffer = io.BytesIO()
    tifffile.imwrite(buffer, samples, iccprofile=profile, **options)
    return buffer.getvalue()


def build_png(**chunks):
    height, width = DARK_PIXELS.shape[:2]
    rows = b"".join(b"\0" + row.astype(">u2").tobytes() for row in LINEAR_SAMPLES)
    chunks = {"IHDR": struct.pack(">II2B3x", width, height, 16, 2), **chunks, "IDAT": zlib.compress(rows), "IEND": b""}
    return PNG_SIGNATURE + b"".join(build_png_chunk(name.encode(), data) for name, data in chunks.items())


def build_heic():
    buffer = io.BytesIO()
    heif_file = pillow_heif.from_bytes("RGB;16", DARK_PIXELS.shape[1::-1], LINEAR_SAMPLES.tobytes())
    heif_file.save(buffer, quality=-1, chroma=444, matrix_coefficients=0, icc_profile=LINEAR_PROFILE)
    return buffer.getvalue()


FILE_BUILDERS = {
    "tiff": lambda: build_tiff(LINEAR_SAMPLES),
    "tiff-big-endian-strips": lambda: build_tiff(LINEAR_SAMPLES, byteorder=">", rowsperstrip=7),
    "tiff-compressed": lambda: build_tiff(LINEAR_SAMPLES, compression="zlib", predictor=True),
    "tiff-alpha": lambda: build_tiff(OPAQUE_SAMPLES, photometric="rgb", extrasamples=["unassalpha"]),
    "tiff-rotated": lambda: build_tiff(np.rot90(LINEAR_SAMPLES), extratags=[(274, "H", 1, 6)]),
    "png-profile": lambda: build_png(iCCP=b"a\0\0" + zlib.compress(LINEAR_PROFILE)),
    "png-gamma": lambda: build_png(gAMA=struct.pack(">I", 100000)),
}


@pytest.mark.parametrize("case", FILE_BUILDERS)
def test_16_bit_linear_samples_keep_their_shadows(tmp_path, case):
    assert (decode_photo(tmp_path / "a", FILE_BUILDERS[case]()).pixels == DARK_PIXELS).all()


def test_16_bit_linear_grayscale_keeps_its_shadows(tmp_path):
    content = build_tiff(LINEAR_SAMPLES[..., 0], build_gamma_profile(1, None))
    assert (decode_photo(tmp_path / "a", content).pixels == DARK_PIXELS[..., :1]).all()


def test_10_bit_linear_heic_keeps_its_shadows(tmp_path):
    # The darkest 10-bit step spans 3 levels, and the darkest 8-bit step 13.
    assert np.abs(decode_photo(tmp_path / "a", build_heic()).pixels.astype(int) - DARK_PIXELS).max() <= 3
