"""Fault-tolerant access to EXIF fields, which programs often store with the wrong type."""

from typing import Any

from PIL import ExifTags, Image

TRANSPOSE_BY_ORIENTATION = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


def read_exif_field(image: Image.Image, tag: int, ifd: int | None = None) -> Any:
    """Return the value of `tag` in the directory `ifd` (default: the main one), or None if absent or unreadable."""
    try:
        exif = image.getexif()
        return (exif if ifd is None else exif.get_ifd(ifd)).get(tag)
    except Exception:  # Pillow's parser raises too many types to list.
        return None


def read_orientation_transpose(image: Image.Image) -> Image.Transpose | None:
    """Return the operation that makes a loaded image upright, or None if it already is.

    `ImageOps.exif_transpose` is not used because it rewrites the EXIF block, which fails on a mistyped field.
    """
    orientation = read_exif_field(image, ExifTags.Base.Orientation)
    if isinstance(orientation, bytes | tuple) and orientation:
        orientation = orientation[0]
    if isinstance(orientation, str) and orientation.strip("\0 ").isdecimal():
        orientation = int(orientation.strip("\0 "))
    return TRANSPOSE_BY_ORIENTATION.get(orientation)
