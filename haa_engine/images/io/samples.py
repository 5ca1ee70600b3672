"""Decoding of samples at more than 8 bits, of which Pillow keeps only the high byte in a color image."""

import io
import re
import sys

import numpy as np
import pillow_heif
from numpy.typing import NDArray
from PIL import Image

from .containers import strip_malformed_metadata

MAX_SAMPLE = 2**16 - 1
OPPOSITE_BYTE_ORDERS = {"B": "L", "L": "B", "N": "B" if sys.byteorder == "little" else "L"}
RAW_MODE_16_BIT = re.compile(r"(RGB[AX]?;16)([BLN])")


def read_16_bit_rgb(image: Image.Image, content: bytes) -> NDArray[np.uint16] | None:
    """Return uint16 `[height, width, 3]` for a 16-bit PNG or TIFF or a deep HEIC file, and otherwise None.

    Args:
        image: The loaded main image of the file.
        content: The bytes of the file.
    """
    if image.format == "HEIF" and image.info.get("bit_depth", 8) > 8 and image.mode in ("RGB", "RGBA"):
        return np.asarray(pillow_heif.open_heif(io.BytesIO(content), convert_hdr_to_8bit=False))[..., :3]
    if image.format in ("PNG", "TIFF") and (low_bytes := _decode_low_bytes(image, content)) is not None:
        return np.asarray(image)[..., :3].astype(np.uint16) << 8 | low_bytes[..., :3]
    return None


def _decode_low_bytes(image: Image.Image, content: bytes) -> NDArray[np.uint8] | None:
    """Decode the file again with the opposite byte order, for which Pillow keeps each sample's other byte."""
    with Image.open(io.BytesIO(strip_malformed_metadata(content)), formats=[image.format or ""]) as second_image:
        second_image.seek(image.tell())
        for index, tile in enumerate(second_image.tile):
            raw_mode, *other_arguments = tile.args if isinstance(tile.args, tuple) else (tile.args,)
            if not (match := RAW_MODE_16_BIT.fullmatch(str(raw_mode))):
                return None
            swapped_mode = match[1] + OPPOSITE_BYTE_ORDERS[match[2]]
            arguments = (swapped_mode, *other_arguments) if other_arguments else swapped_mode
            second_image.tile[index] = tile._replace(args=arguments)
        return np.asarray(second_image)
