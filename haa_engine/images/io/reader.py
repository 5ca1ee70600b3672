"""Decoding of photo files into upright 8-bit `Photo` objects."""

import io
import logging
import os
import threading
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType

import numpy as np
import pillow_heif
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageFile, PngImagePlugin, TiffImagePlugin, UnidentifiedImageError

from ...runtime.errors import wrap_errors
from ...runtime.parallel import map_in_threads
from ...runtime.progress import ProgressCallback, ignore_progress
from ..errors import ImageError, ImageErrorCode
from ..notices import format_omitted_pages
from ..photo import Photo, validate_size
from .color import ColorDescription, read_color_description
from .containers import strip_malformed_metadata
from .discovery import SUPPORTED_FORMAT_NAMES, UnsupportedFormat, detect_unsupported_format
from .display_gain import convert_image_to_srgb
from .exif import read_orientation_transpose
from .icc import get_profile_color_space
from .pages import list_omitted_pages
from .samples import MAX_SAMPLE, read_16_bit_rgb

logger = logging.getLogger(__name__)

INPUT_FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "HEIF", "TIFF", "BMP", "GIF", "JPEG2000", "PPM")
MAX_FILE_BYTES = 2**32
CR2_SIGNATURE = b"CR\2\0"
TIFF_REDUCED_RESOLUTION = 1  # The NewSubfileType of a thumbnail page.
TIFF_WHITE_IS_ZERO = 0

# Metadata that Pillow cannot parse is ignored, so these warnings are not actionable.
warnings.filterwarnings("ignore", "Corrupt EXIF|Possibly corrupt EXIF|Metadata Warning|Image appears to be a malformed")

_ModuleAttributes = Mapping[tuple[ModuleType, str], object]


class _GlobalOverrides:
    """A thread-safe context manager that overrides module attributes until the last concurrent user exits."""

    def __init__(self, overrides: _ModuleAttributes) -> None:
        self._overrides = overrides
        self._saved_values: _ModuleAttributes = {}
        self._user_count = 0
        self._lock = threading.Lock()

    def __enter__(self) -> None:
        with self._lock:
            if self._user_count == 0:
                self._saved_values = {(module, name): getattr(module, name) for module, name in self._overrides}
            self._user_count += 1
            self._assign_values(self._overrides)

    def __exit__(self, *exception_info: object) -> None:
        with self._lock:
            self._user_count -= 1
            if self._user_count == 0:
                self._assign_values(self._saved_values)

    @staticmethod
    def _assign_values(values: _ModuleAttributes) -> None:
        for (module, name), value in values.items():
            setattr(module, name, value)


# Pillow's settings are global and shared with the host application. While reading, the engine's size limit replaces
# Pillow's lower ones, and a truncated file is an error regardless of the host's setting.
_pillow_overrides = _GlobalOverrides(
    {
        (Image, "MAX_IMAGE_PIXELS"): None,
        (ImageFile, "LOAD_TRUNCATED_IMAGES"): False,
        (PngImagePlugin, "MAX_TEXT_CHUNK"): 2**26,
        (PngImagePlugin, "MAX_TEXT_MEMORY"): 2**32,
    }
)


def read_photo(path: str | os.PathLike[str]) -> Photo:
    """Decode the file's main image, apply its EXIF orientation, and convert it to 8-bit RGB.

    The file's other pages or frames are named in `Photo.omitted_pages`, and in a logged warning.

    Args:
        path: A photo file. Its content determines the format, not its suffix.

    Raises:
        ImageError: If the file is missing, damaged or unsupported, or the image size is out of range.
    """
    photo = decode_photo(Path(path))
    if photo.omitted_pages:
        logger.warning("%s: %s.", photo.name, format_omitted_pages(photo.omitted_pages))
    return photo


def read_photos(
    paths: Iterable[str | os.PathLike[str]], on_progress: ProgressCallback = ignore_progress
) -> list[Photo]:
    """Apply `read_photo` to `paths` in parallel, and return the photos in the same order. The first error is raised."""
    return list(map_in_threads("Reading", read_photo, [(path,) for path in paths], on_progress))


def decode_photo(path: Path, content: bytes | None = None) -> Photo:
    """Like `read_photo`, without the warning. If `content` is passed, `path` is only the photo's name and path."""
    with open_image(path, content) as (source, content):
        source.load()
        transpose = read_orientation_transpose(source)
        color_description = read_color_description(source, content, str(path))
        image = _convert_to_8_bit_rgb(source, content, color_description, path.name)
        if transpose is not None:
            image = image.transpose(transpose)
        channels = np.asarray(image)
        omitted_pages = list_omitted_pages(source, content)
    alpha = channels[..., 3].copy() if image.mode == "RGBA" else None
    profile = color_description.profile
    if get_profile_color_space(profile) == "CMYK":  # The pixels have been converted to sRGB.
        profile = None
    return Photo(channels[..., :3], path.name, alpha, profile, path, omitted_pages=omitted_pages)


def read_image_size(path: Path) -> tuple[int, int]:
    """Return (width, height) from the header. The EXIF orientation is not applied, so the two may be swapped."""
    with open_image(path) as (image, _):
        return image.size


@contextmanager
def open_image(path: Path, content: bytes | None = None) -> Iterator[tuple[Image.Image, bytes]]:
    """Yield the file's main image, not yet decoded, and the file's bytes.

    Args:
        path: The file to open.
        content: The file's bytes, if they have already been read.

    Raises:
        ImageError: As for `read_photo`. A library error in the `with` body is also translated (code UNREADABLE).
    """
    pillow_heif.register_heif_opener()
    with wrap_errors(f"{path} cannot be read", ImageError, code=ImageErrorCode.UNREADABLE), _pillow_overrides:
        if content is None:
            content = _read_file(path)
        try:
            image = Image.open(io.BytesIO(strip_malformed_metadata(content)), formats=INPUT_FORMATS)
        except UnidentifiedImageError:
            raise _build_format_error(path, detect_unsupported_format(path)) from None
        with image:
            if isinstance(image, TiffImagePlugin.TiffImageFile):
                _seek_main_page(image, path, content)
            validate_size(str(path), *image.size)
            yield image, content


def _read_file(path: Path) -> bytes:
    file_bytes = path.stat().st_size
    if file_bytes > MAX_FILE_BYTES:
        message = f"{path} has {file_bytes} bytes; the limit for a photo is {MAX_FILE_BYTES}."
        raise ImageError(message, code=ImageErrorCode.FILE_TOO_LARGE)
    return path.read_bytes()


def _build_format_error(path: Path, unsupported_format: UnsupportedFormat | None) -> ImageError:
    if unsupported_format:
        return ImageError(f"{path} is {unsupported_format.description}.", code=unsupported_format.error_code)
    message = f"{path} is damaged, or is not a {SUPPORTED_FORMAT_NAMES} photo."
    return ImageError(message, code=ImageErrorCode.UNIDENTIFIED)


def _seek_main_page(image: TiffImagePlugin.TiffImageFile, path: Path, content: bytes) -> None:
    """Skip thumbnail pages, and reject raw files: most are TIFFs of which Pillow would decode only the preview."""
    if (
        detect_unsupported_format(path) is UnsupportedFormat.RAW
        or content[8:12] == CR2_SIGNATURE
        or ExifTags.Base.DNGVersion in image.tag_v2
    ):
        raise _build_format_error(path, UnsupportedFormat.RAW)
    while image.tag_v2.get(ExifTags.Base.NewSubfileType) == TIFF_REDUCED_RESOLUTION:
        try:
            image.seek(image.tell() + 1)
        except EOFError:
            raise _build_format_error(path, UnsupportedFormat.RAW) from None


def _convert_to_8_bit_rgb(
    image: Image.Image, content: bytes, color_description: ColorDescription, name: str
) -> Image.Image:
    """Return the image in mode RGB, or RGBA if it has transparency."""
    samples = None
    if image.mode.startswith("I;16") or (image.mode == "I" and image.format == "PPM"):
        gray_samples = _read_16_bit_grayscale(image)
        samples = np.broadcast_to(gray_samples[..., None], (*gray_samples.shape, 3))
        image = _quantize_grayscale(image, gray_samples)
    elif image.mode in ("I", "F"):
        raise ImageError(
            f"{name} has 32-bit or signed samples, whose white level is unknown; export it in 8 or 16 bits.",
            code=ImageErrorCode.UNSUPPORTED_SAMPLE_FORMAT,
        )
    elif image.mode == "CMYK" and color_description.profile:
        image = convert_image_to_srgb(image, color_description.profile)
    elif color_description.srgb_levels is not None:
        samples = read_16_bit_rgb(image, content)
    rgb_image = image.convert("RGBA" if image.has_transparency_data else "RGB")
    return color_description.convert_to_srgb_curve(rgb_image, samples)


def _read_16_bit_grayscale(image: Image.Image) -> NDArray[np.uint16]:
    """Return the samples on the full 16-bit range, with 0 for black."""
    tiff_tags = getattr(image, "tag_v2", {})
    max_sample = 2 ** tiff_tags.get(TiffImagePlugin.BITSPERSAMPLE, (16,))[0] - 1
    samples = (np.asarray(image).astype(np.uint32) * MAX_SAMPLE // max_sample).astype(np.uint16)
    is_inverted = tiff_tags.get(TiffImagePlugin.PHOTOMETRIC_INTERPRETATION) == TIFF_WHITE_IS_ZERO
    return np.invert(samples) if is_inverted else samples


def _quantize_grayscale(image: Image.Image, samples: NDArray[np.uint16]) -> Image.Image:
    """Round the image's `samples` to 8 bits. Pillow's own conversion clips at 255, which turns the photo white."""
    converted = Image.fromarray(((samples.astype(np.uint32) * 255 + MAX_SAMPLE // 2) // MAX_SAMPLE).astype(np.uint8))
    if "transparency" in image.info:
        converted.putalpha(Image.fromarray(samples != image.info["transparency"]))
    return converted
