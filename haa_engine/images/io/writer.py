"""Encoding and saving of photos. A file contains only pixels, alpha, an anonymized profile and, on request, rights."""

import io
import os
import re
import zlib
from collections.abc import Sequence
from pathlib import Path, PurePath

from PIL import Image

from ...runtime.errors import wrap_errors
from ...runtime.filesystem import write_new_file
from ...runtime.parallel import map_in_threads
from ...runtime.progress import ProgressCallback, ignore_progress
from ...storage.lineage import ProtectionStrength, find_original_location, find_protection_strength, record_lineage
from ..errors import ImageError, ImageErrorCode
from ..photo import Photo
from .formats import DEFAULT_FORMAT, QUALITY, FileFormat, get_file_format
from .icc import anonymize_profile, get_profile_color_space
from .reader import decode_photo
from .rights import Rights

# A perturbed image has few repeated byte sequences, so run-length encoding is both faster than zlib's default
# strategy at level 1 and gives a smaller file.
PNG_OPTIONS = {"compress_level": 1, "compress_type": zlib.Z_RLE}


def save_photo(
    photo: Photo,
    folder: str | os.PathLike[str],
    file_format: str = DEFAULT_FORMAT,
    quality: int = QUALITY.default,
    *,
    keep_weak: bool = False,
) -> Path:
    """Save one photo and return its path. See `save_photos` for the arguments and errors."""
    return save_photos([photo], folder, file_format, quality, keep_weak=keep_weak)[0]


def save_photos(
    photos: Sequence[Photo],
    folder: str | os.PathLike[str],
    file_format: str = DEFAULT_FORMAT,
    quality: int = QUALITY.default,
    on_progress: ProgressCallback = ignore_progress,
    *,
    keep_weak: bool = False,
) -> list[Path]:
    """Encode photos in parallel and save each under the stem of its name. No file is overwritten.

    Args:
        photos: If a name is taken, "-2", "-3" and so on are appended, in this order.
        folder: The output directory, which is created if necessary.
        file_format: "png", "jpeg" or "webp".
        quality: The quality of a lossy format, from 75 to 100.
        on_progress: Called as photos are saved.
        keep_weak: Whether to save a photo whose protection is known to be too weak.

    Returns:
        The path of each saved file.

    Raises:
        InvalidArgumentError: If `file_format` or `quality` is invalid.
        ImageError: If the format cannot represent a photo, or a photo is too weak and `keep_weak` is false (code
            TOO_WEAK). All photos are validated before any is written.
        FileAccessError: If a file cannot be written.
    """
    for photo in photos:
        validate_savable(photo, file_format, quality)
    if not keep_weak:
        _reject_weak_photos(photos)
    output_format = get_file_format(file_format)
    argument_tuples = [(photo, output_format, quality) for photo in photos]
    contents = map_in_threads("Saving", encode_photo, argument_tuples, on_progress)
    paths = []
    for photo, content in zip(photos, contents, strict=True):
        if output_format.lossy:
            _propagate_lineage(photo, content)
        paths.append(write_new_file(Path(folder), _sanitize_stem(photo.name), output_format.suffix, content))
    return paths


def validate_savable(photo: Photo, file_format: str, quality: int) -> None:
    """Check that `photo` can be saved with these options.

    Raises:
        InvalidArgumentError: If `file_format` or `quality` is invalid.
        ImageError: With the code ALPHA_UNSUPPORTED or TOO_LARGE_FOR_FORMAT.
    """
    output_format = get_file_format(file_format)
    QUALITY.validate("quality", quality)
    if photo.alpha is not None and not output_format.supports_alpha and photo.alpha.min() < 255:
        raise ImageError(
            f"{photo.name} has transparency, which {file_format} does not support. Choose png or webp.",
            code=ImageErrorCode.ALPHA_UNSUPPORTED,
        )
    if max(photo.width, photo.height) > output_format.max_side:
        raise ImageError(
            f"{photo.name} is {photo.width} x {photo.height} pixels; "
            f"{file_format} supports at most {output_format.max_side} per side.",
            code=ImageErrorCode.TOO_LARGE_FOR_FORMAT,
        )


def encode_photo(photo: Photo, file_format: FileFormat, quality: int, rights: Rights | None = None) -> bytes:
    """Return the bytes of the photo's file.

    Args:
        photo: A photo that passes `validate_savable`.
        file_format: The output format.
        quality: The quality of a lossy format.
        rights: The author and copyright notice to embed, if any.

    Raises:
        ImageError: If the encoder fails (code ENCODING_FAILED).
    """
    # An RGB profile is valid only for an RGB image.
    has_rgb_profile = get_profile_color_space(photo.icc_profile) == "RGB"
    as_grayscale = file_format.supports_grayscale and photo.is_grayscale and not has_rgb_profile
    image = Image.fromarray(photo.pixels[..., 0] if as_grayscale else photo.pixels)
    if photo.alpha is not None and file_format.supports_alpha:
        image.putalpha(Image.fromarray(photo.alpha))
    # Chroma subsampling is disabled where the format allows it, because it would remove part of the perturbation.
    encoder_options = {"quality": quality, "subsampling": 0} if file_format.lossy else PNG_OPTIONS
    buffer = io.BytesIO()
    failure_context = f"{photo.name} cannot be saved as {file_format.name}"
    with wrap_errors(failure_context, ImageError, code=ImageErrorCode.ENCODING_FAILED):
        profile = _build_output_profile(photo.icc_profile, as_grayscale)
        rights_options = rights.build_save_options(file_format.name) if rights else {}
        image.save(buffer, file_format.name, icc_profile=profile, **encoder_options, **rights_options)
    return buffer.getvalue()


def _build_output_profile(profile: bytes | None, as_grayscale: bool) -> bytes | None:
    """Anonymize `profile`, or drop it if it does not match the mode of the encoded image."""
    if not profile:
        return None
    anonymized = anonymize_profile(profile, as_rgb=not as_grayscale)
    expected_color_space = "GRAY" if as_grayscale else "RGB"
    return anonymized if get_profile_color_space(anonymized) == expected_color_space else None


def _propagate_lineage(photo: Photo, content: bytes) -> None:
    """Lossy encoding changes the pixel digest, so record the encoded file as protected if `photo` is."""
    if original_location := find_original_location(photo.digest):
        strength = ProtectionStrength.WEAK if _find_weakness(photo) else ProtectionStrength.UNMEASURED
        record_lineage(decode_photo(Path(photo.name), content).digest, original_location, strength)


def _reject_weak_photos(photos: Sequence[Photo]) -> None:
    weaknesses = [(photo.name, weakness) for photo in photos if (weakness := _find_weakness(photo))]
    if weaknesses:
        lines = [f"{name}: {weakness}" for name, weakness in weaknesses]
        raise ImageError(
            "\n".join([*lines, "Nothing was saved. Pass keep_weak=True to save a weak photo."]),
            code=ImageErrorCode.TOO_WEAK,
            photos=[name for name, _ in weaknesses],
        )


def _find_weakness(photo: Photo) -> str | None:
    """A photo that was read back from a file has no provenance, but its pixels have a lineage record."""
    if photo.provenance.weakness is None and find_protection_strength(photo.digest) is ProtectionStrength.WEAK:
        return "TOO WEAK when it was protected. Protect its original again."
    return photo.provenance.weakness


def _sanitize_stem(name: str) -> str:
    return PurePath(re.sub(r"[/\\:\0]", "_", name)).stem or "photo"
