"""The errors of reading, validating and writing images."""

from enum import StrEnum

from ..runtime.errors import HaaError


class ImageErrorCode(StrEnum):
    """The values of `ImageError.code`."""

    # Discovery.
    NOT_FOUND = "not_found"
    NO_PHOTOS = "no_photos"
    # Decoding.
    UNREADABLE = "unreadable"
    UNIDENTIFIED = "unidentified"
    RAW_FILE = "raw_file"
    JPEG_XL = "jpeg_xl"
    FILE_TOO_LARGE = "file_too_large"
    HDR = "hdr"
    UNSUPPORTED_SAMPLE_FORMAT = "unsupported_sample_format"
    # Validation.
    TOO_MANY_PIXELS = "too_many_pixels"
    TOO_SMALL = "too_small"
    EXTREME_ASPECT_RATIO = "extreme_aspect_ratio"
    INVALID_PIXELS = "invalid_pixels"
    INVALID_ALPHA = "invalid_alpha"
    FULLY_TRANSPARENT = "fully_transparent"
    SIZE_MISMATCH = "size_mismatch"
    # Encoding.
    TOO_WEAK = "too_weak"
    ALPHA_UNSUPPORTED = "alpha_unsupported"
    TOO_LARGE_FOR_FORMAT = "too_large_for_format"
    ENCODING_FAILED = "encoding_failed"


class ImageError(HaaError):
    """An image cannot be found, decoded, used or encoded. `code` is an `ImageErrorCode`."""
