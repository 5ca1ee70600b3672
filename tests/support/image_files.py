"""A gradient image in several color spaces, and builders for files with hand-written metadata."""

import io
import struct
import zlib

import numpy as np
import pillow_heif
from PIL import Image, ImageCms

from haa_engine.images.io import icc

pillow_heif.register_heif_opener()

JPEG_APP1_MARKER = 0xE1
SRGB_PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
P3_PRIMARIES = (0.3127, 0.329, 0.68, 0.32, 0.265, 0.69, 0.15, 0.06)


def quantize_to_levels(values):
    return (255 * values).round().astype(np.uint8)


def decode_srgb(pixels):
    values = pixels / 255
    return np.where(values <= 0.04045, values / 12.92, ((values + 0.055) / 1.055) ** 2.4)


ROW_INDICES, COLUMN_INDICES = np.mgrid[:48, :64]
PIXELS = np.dstack([70 + COLUMN_INDICES * 2, 60 + ROW_INDICES * 3, 200 - COLUMN_INDICES * 2]).astype(np.uint8)
# Includes the extreme levels 0 and 255.
FULL_RANGE_PIXELS = np.dstack([COLUMN_INDICES * 4, ROW_INDICES * 5, 255 - COLUMN_INDICES * 2]).astype(np.uint8)

# The colors of PIXELS in other spaces, converted with the published matrices and not with the code under test.
LINEAR_SRGB = decode_srgb(PIXELS)
LINEAR_P3 = LINEAR_SRGB @ np.array([[0.8225, 0.1775, 0], [0.0332, 0.9668, 0], [0.0171, 0.0724, 0.9105]]).T
LINEAR_ADOBE_RGB = LINEAR_SRGB @ np.array([[0.7151, 0.2849, 0], [0, 1, 0], [0, 0.0412, 0.9588]]).T
LINEAR_PIXELS = quantize_to_levels(LINEAR_SRGB)
P3_PIXELS = quantize_to_levels(1.055 * LINEAR_P3 ** (1 / 2.4) - 0.055)
ADOBE_RGB_PIXELS = quantize_to_levels(LINEAR_ADOBE_RGB ** (256 / 563))


def measure_mean_error(photo, expected=PIXELS):
    """Return the mean absolute error in 8-bit levels."""
    return np.abs(photo.pixels.astype(int) - expected).mean()


def encode_image(format_name, pixels=PIXELS, **options):
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, format_name, **options)
    return buffer.getvalue()


def build_png_chunk(chunk_type, data):
    return struct.pack(">I", len(data)) + chunk_type + data + struct.pack(">I", zlib.crc32(chunk_type + data))


def build_png(pixels=PIXELS, **chunks):
    """Return a PNG file with `chunks` (type=data) inserted after its header."""
    content = encode_image("PNG", pixels)
    extra_chunks = b"".join(build_png_chunk(chunk_type.encode(), data) for chunk_type, data in chunks.items())
    return content[:33] + extra_chunks + content[33:]


def build_jpeg(marker, payload, pixels=PIXELS):
    """Return a JPEG file that starts with one extra segment."""
    content = encode_image("JPEG", pixels, quality=100, subsampling=0)
    return content[:2] + bytes([0xFF, marker]) + struct.pack(">H", len(payload) + 2) + payload + content[2:]


def build_exif(*fields):
    """Return an EXIF block from (tag, type, count, value) tuples, without validating them."""
    entries = b"".join(struct.pack("<HHI4s", *field) for field in fields)
    return b"Exif\0\0II*\0\x08\0\0\0" + struct.pack("<H", len(fields)) + entries + bytes(4)


def build_gamma_profile(gamma, primaries=icc.SRGB_PRIMARIES):
    """Return an ICC profile with a power curve, in grayscale if `primaries` is None."""
    curve = b"curv" + struct.pack(">4xIH", 1, round(gamma * 256))
    if primaries is None:
        return icc._serialize_profile(icc.VERSION_4_3, icc.GRAY_CLASS_AND_SPACES, bytes(4), {b"kTRC": curve})
    return icc._build_rgb_profile(primaries, curve)


def render_in_viewer(content):
    """Return the sRGB levels that a color-managed viewer shows for a file."""
    image = Image.open(io.BytesIO(content))
    if profile := image.info.get("icc_profile"):
        image = ImageCms.profileToProfile(image, io.BytesIO(profile), io.BytesIO(SRGB_PROFILE), outputMode="RGB")
    return np.asarray(image.convert("RGB")).astype(int)
