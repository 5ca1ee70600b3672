"""The rights statements and the print resolution: the only metadata that a user can choose to keep."""

import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from PIL import ExifTags, Image, IptcImagePlugin, PngImagePlugin

from .exif import read_exif_field
from .reader import open_image
from .resolution import Resolution, build_resolution_fields, read_resolution
from .xmp import XmpForm, XmpProperty, build_xmp_packet, parse_xmp_packet, read_xmp_values

MAX_FIELD_LENGTH = 2000  # In characters. A JPEG metadata segment is limited to 64 kB.


class FieldLocations(NamedTuple):
    """Where each metadata standard stores one field of `Rights`."""

    xmp: XmpProperty
    exif_tag: int | None = None
    iptc_dataset: tuple[int, int] | None = None
    png_keyword: str | None = None


FIELD_LOCATIONS = {
    "author": FieldLocations(XmpProperty("dc:creator", XmpForm.SEQUENCE), ExifTags.Base.Artist, (2, 80), "Author"),
    "copyright": FieldLocations(
        XmpProperty("dc:rights", XmpForm.TRANSLATIONS), ExifTags.Base.Copyright, (2, 116), "Copyright"
    ),
    "credit": FieldLocations(XmpProperty("photoshop:Credit"), iptc_dataset=(2, 110)),
    "usage_terms": FieldLocations(XmpProperty("xmpRights:UsageTerms", XmpForm.TRANSLATIONS)),
    "license_url": FieldLocations(XmpProperty("xmpRights:WebStatement")),
    "creative_commons_url": FieldLocations(XmpProperty("cc:license", XmpForm.RESOURCE)),
    "licensor_url": FieldLocations(XmpProperty("plus:LicensorURL", parent="plus:Licensor")),
    "data_mining": FieldLocations(XmpProperty("plus:DataMining")),
    "other_constraints": FieldLocations(XmpProperty("plus:OtherConstraints", XmpForm.TRANSLATIONS)),
}


@dataclass(frozen=True)
class Rights:
    """A photo's rights statements and resolution. An empty string means that the field is absent.

    `data_mining` is a term of IPTC's vocabulary, which may refer to `other_constraints`.
    """

    author: str = ""
    copyright: str = ""
    credit: str = ""
    usage_terms: str = ""
    license_url: str = ""
    creative_commons_url: str = ""
    licensor_url: str = ""
    data_mining: str = ""
    other_constraints: str = ""
    resolution: Resolution | None = None

    def build_save_options(self, format_name: str) -> dict[str, Any]:
        """Return the keyword arguments of `Image.save` that embed the fields in the Pillow format `format_name`.

        Both EXIF and XMP are written: cameras and file managers read the first, editors and search engines the second.
        """
        texts = {locations: text for name, locations in FIELD_LOCATIONS.items() if (text := getattr(self, name))}
        options: dict[str, Any] = {}
        exif = Image.Exif()
        exif.update({locations.exif_tag: text.encode() for locations, text in texts.items() if locations.exif_tag})
        if self.resolution:
            exif.update(build_resolution_fields(self.resolution))
            options["dpi"] = self.resolution
        if exif:
            options["exif"] = exif
        if not texts:
            return options
        packet = build_xmp_packet({locations.xmp: text for locations, text in texts.items()})
        if format_name != "PNG":
            return options | {"xmp": packet.encode()}
        png_info = PngImagePlugin.PngInfo()
        png_info.add_itxt("XML:com.adobe.xmp", packet)
        return options | {"pnginfo": png_info}


def read_rights(path: str | os.PathLike[str]) -> Rights:
    """Read each field from the first of XMP, EXIF, IPTC and PNG text that has it. Editors keep XMP up to date.

    Raises:
        ImageError: If the file cannot be opened as a photo.
    """
    with open_image(Path(path)) as (image, _):
        if image.format == "PNG":
            image.load()  # Text chunks may follow the image data.
        descriptions = parse_xmp_packet(image.info.get("xmp"))
        texts = {
            name: _select_first_text(
                read_xmp_values(descriptions, locations.xmp),
                locations.exif_tag and read_exif_field(image, locations.exif_tag),
                locations.iptc_dataset and _read_iptc_field(image, locations.iptc_dataset),
                locations.png_keyword and image.info.get(locations.png_keyword),
            )
            for name, locations in FIELD_LOCATIONS.items()
        }
        texts["author"] = texts["author"] or _select_first_text(_read_windows_author(image))
        return Rights(**texts, resolution=read_resolution(image))


def _read_iptc_field(image: Image.Image, field: tuple[int, int]) -> Any:
    try:
        return (IptcImagePlugin.getiptcinfo(image) or {}).get(field)  # type: ignore[arg-type]
    except Exception:  # Pillow's parser raises too many types to list.
        return None


def _read_windows_author(image: Image.Image) -> str | None:
    value = read_exif_field(image, ExifTags.Base.XPAuthor)
    return value.decode("utf-16-le", "ignore") if isinstance(value, bytes) else None


def _select_first_text(*values: Any) -> str:
    for value in values:
        if text := _normalize_text(value):
            return text[:MAX_FIELD_LENGTH]
    return ""


def _normalize_text(value: Any) -> str:
    """Convert a metadata value of any type to one printable line, which is empty if the value is not text."""
    if isinstance(value, list | tuple):
        return "; ".join(filter(None, map(_normalize_text, value)))
    if isinstance(value, bytes):
        value = value.decode("latin-1")
    if not isinstance(value, str):
        return ""
    with suppress(UnicodeError):  # Pillow decodes EXIF as Latin-1, but most programs write UTF-8.
        value = value.encode("latin-1").decode()
    printable = "".join(character if character.isprintable() else " " for character in value)
    return " ".join(printable.split())
