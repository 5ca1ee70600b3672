"""The output formats of a protected photo."""

from dataclasses import dataclass

from ...runtime.errors import UnknownChoiceError
from ...runtime.settings import Setting


@dataclass(frozen=True)
class FileFormat:
    """The capabilities of an output format. `name` is Pillow's identifier, and `max_side` is in pixels."""

    name: str
    suffix: str
    lossy: bool
    supports_alpha: bool
    supports_grayscale: bool
    max_side: int


OUTPUT_FORMATS = {
    "png": FileFormat("PNG", ".png", lossy=False, supports_alpha=True, supports_grayscale=True, max_side=2**31 - 1),
    "jpeg": FileFormat("JPEG", ".jpg", lossy=True, supports_alpha=False, supports_grayscale=True, max_side=65500),
    "webp": FileFormat("WEBP", ".webp", lossy=True, supports_alpha=True, supports_grayscale=False, max_side=16383),
}
DEFAULT_FORMAT = "png"
FORMAT_HELP = "png keeps the budget exactly. jpeg and webp are for sites that need them, and change pixels further."
# Protection has not been measured below the minimum.
QUALITY = Setting(95, "The quality of a JPEG or WebP file.", 75, 100)


def get_file_format(name: str) -> FileFormat:
    """Look up a key of `OUTPUT_FORMATS` or "jpg" case-insensitively, raising `UnknownChoiceError` for other names."""
    key = name.lower().replace("jpg", "jpeg")
    if key not in OUTPUT_FORMATS:
        raise UnknownChoiceError.from_choices("file_format", name, OUTPUT_FORMATS)
    return OUTPUT_FORMATS[key]
