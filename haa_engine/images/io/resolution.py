"""A photo's print resolution."""

from typing import Any

from PIL import ExifTags, Image

from .exif import read_exif_field

Resolution = tuple[float, float]  # Horizontal and vertical, in pixels per inch.

EXIF_INCH = 2
UNITS_PER_INCH_BY_EXIF_UNIT = {None: 1, EXIF_INCH: 1, 3: 2.54}
JFIF_ABSOLUTE_UNITS = (1, 2)
MAX_PIXELS_PER_INCH = 2**16 - 1  # The limit of JFIF.
TRANSPOSING_ORIENTATIONS = (5, 6, 7, 8)


def read_resolution(image: Image.Image) -> Resolution | None:
    """Return the upright photo's resolution from its header or else from EXIF, or None if neither has a valid one."""
    # Without a resolution in the header, Pillow reports a default for JPEG and TIFF.
    has_header_value = image.format in ("PNG", "BMP", "JPEG2000") or image.info.get("jfif_unit") in JFIF_ABSOLUTE_UNITS
    resolution = _parse_resolution(image.info.get("dpi"), 1) if has_header_value else None
    if resolution is None:
        values = read_exif_field(image, ExifTags.Base.XResolution), read_exif_field(image, ExifTags.Base.YResolution)
        unit = read_exif_field(image, ExifTags.Base.ResolutionUnit)
        resolution = _parse_resolution(values, UNITS_PER_INCH_BY_EXIF_UNIT.get(unit, 0))
    if resolution and read_exif_field(image, ExifTags.Base.Orientation) in TRANSPOSING_ORIENTATIONS:
        return resolution[1], resolution[0]
    return resolution


def build_resolution_fields(resolution: Resolution) -> dict[int, float]:
    """Return the EXIF fields that store `resolution`."""
    return {
        ExifTags.Base.XResolution: resolution[0],
        ExifTags.Base.YResolution: resolution[1],
        ExifTags.Base.ResolutionUnit: EXIF_INCH,
    }


def _parse_resolution(values: Any, units_per_inch: float) -> Resolution | None:
    try:
        # PNG stores whole pixels per meter, which turns 300 into 299.9994.
        x, y = (round(float(value) * units_per_inch, 1) for value in values)
    except (TypeError, ValueError, ZeroDivisionError):
        return None
    return (x, y) if 1 <= x <= MAX_PIXELS_PER_INCH and 1 <= y <= MAX_PIXELS_PER_INCH else None
