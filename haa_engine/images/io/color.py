"""Normalization of a file's color description into pixel values and at most one ICC profile."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageCms

from ..errors import ImageError, ImageErrorCode
from ..photo import Photo
from .containers import CodePoints, read_bmp_profile, read_code_points, read_jpeg_2000_profile
from .display_gain import convert_image_to_srgb, convert_pixels_to_srgb, is_display_encoding
from .exif import read_exif_field
from .icc import (
    ADOBE_RGB_GAMMA,
    ADOBE_RGB_PRIMARIES,
    D65_WHITE,
    P3_RGB,
    SRGB_PRIMARIES,
    build_profile_from_primaries,
    get_profile_color_space,
    split_tone_curves,
)
from .samples import MAX_SAMPLE

ILLUMINANT_C_WHITE = (0.31, 0.316)
ADOBE_RGB_INTEROP_INDEX = "R03"  # Written by a camera that is set to Adobe RGB.

# The keys are ITU-T H.273 code points. Viewers render the unlisted transfer functions as sRGB.
PRIMARIES_BY_CODE_POINT = {
    4: (*ILLUMINANT_C_WHITE, 0.67, 0.33, 0.21, 0.71, 0.14, 0.08),
    5: (*D65_WHITE, 0.64, 0.33, 0.29, 0.6, 0.15, 0.06),
    6: (*D65_WHITE, 0.63, 0.34, 0.31, 0.595, 0.155, 0.07),
    7: (*D65_WHITE, 0.63, 0.34, 0.31, 0.595, 0.155, 0.07),
    8: (*ILLUMINANT_C_WHITE, 0.681, 0.319, 0.243, 0.692, 0.145, 0.049),
    9: (*D65_WHITE, 0.708, 0.292, 0.17, 0.797, 0.131, 0.046),
    11: (0.314, 0.351, *P3_RGB),
    12: (*D65_WHITE, *P3_RGB),
    22: (*D65_WHITE, 0.63, 0.34, 0.295, 0.605, 0.155, 0.077),
}
GAMMA_BY_CODE_POINT = {4: 2.2, 5: 2.8, 8: 1.0, 17: 2.6}
HDR_TRANSFER_BY_CODE_POINT = {16: "PQ", 18: "HLG"}
# The tag holds one curve or three. The values are the length of one.
TIFF_TRANSFER_FUNCTION_LENGTHS = {count * 2**bits: 2**bits for count in (1, 3) for bits in (8, 16)}
PILLOW_MODE_BY_COLOR_SPACE = {"RGB": "RGB", "GRAY": "L", "CMYK": "CMYK"}


@dataclass(frozen=True, eq=False)
class ColorDescription:
    """The interpretation of a file's pixel values. The default is sRGB.

    Attributes:
        profile: The ICC profile that applies after `convert_to_srgb_curve`, if any.
        srgb_levels: The level on the sRGB curve of each 16-bit sample, as `[channel, sample]`, or None if the
            samples need no conversion.
    """

    profile: bytes | None = None
    srgb_levels: NDArray[np.uint8] | None = None

    def convert_to_srgb_curve(self, image: Image.Image, samples: NDArray[np.uint16] | None) -> Image.Image:
        """Re-encode an RGB or RGBA image with the sRGB curve, on which all levels are about equally visible.

        Args:
            image: The image at 8 bits.
            samples: Its colors at 16 bits, `[height, width, 3]`, if the file has them. The darkest linear 8-bit step
                spans 13 levels of sRGB, so they are converted before they are quantized.
        """
        if self.srgb_levels is None:
            return image
        if samples is None:
            lookup_table = self.srgb_levels[:, :: MAX_SAMPLE // 255].ravel().tolist()
            return image.point([*lookup_table, *range(256)] if image.mode == "RGBA" else lookup_table)
        bands = [Image.fromarray(levels[samples[..., channel]]) for channel, levels in enumerate(self.srgb_levels)]
        return Image.merge(image.mode, [*bands, *image.split()[3:]])


def read_color_description(image: Image.Image, content: bytes, name: str) -> ColorDescription:
    """Select among a file's color descriptions with the same precedence as image viewers.

    Args:
        image: The loaded image.
        content: The bytes of its file.
        name: The file's name in error messages.

    Raises:
        ImageError: If the transfer function is PQ or HLG (code HDR).
    """
    profile = _read_valid_profile(image, content)
    code_points = _read_image_code_points(image, content)
    if code_points and (image.format == "PNG" or not profile):
        return _describe_code_points(code_points, name)
    if profile:
        return _describe_profile(profile)
    if "srgb" in image.info:
        return ColorDescription()
    if image.format == "PNG":
        encoding_gamma = image.info.get("gamma")
        return _build_description(image.info.get("chromaticity"), 1 / encoding_gamma if encoding_gamma else None)
    if read_exif_field(image, ExifTags.Interop.InteropIndex, ExifTags.IFD.Interop) == ADOBE_RGB_INTEROP_INDEX:
        return _build_description(ADOBE_RGB_PRIMARIES, ADOBE_RGB_GAMMA)
    if image.format == "TIFF":
        return _read_tiff_description(image)
    return ColorDescription()


def convert_photo_to_srgb(photo: Photo) -> Photo:
    """Return `photo` in sRGB and without a profile, for a consumer that would drop or convert the profile."""
    if photo.icc_profile is None:
        return photo
    return replace(photo, pixels=convert_pixels_to_srgb(photo.pixels, photo.icc_profile), icc_profile=None)


def _describe_profile(profile: bytes) -> ColorDescription:
    if not is_display_encoding(profile) and (factors := split_tone_curves(profile)):
        srgb_levels, remaining_profile = factors
        return ColorDescription(remaining_profile, srgb_levels)
    return ColorDescription(profile)


def _encode_srgb_levels(linear_intensities: NDArray[np.float64]) -> NDArray[np.uint8]:
    """Map the intensity in [0, 1] of each 16-bit sample to `ColorDescription.srgb_levels`."""
    encoded = np.where(
        linear_intensities <= 0.0031308, 12.92 * linear_intensities, 1.055 * linear_intensities ** (1 / 2.4) - 0.055
    )
    return np.broadcast_to((255 * encoded).round().astype(np.uint8), (3, MAX_SAMPLE + 1))


def _read_valid_profile(image: Image.Image, content: bytes) -> bytes | None:
    """Like a viewer, ignore a profile that is damaged or does not match the image's mode."""
    if image.format == "BMP":
        profile = read_bmp_profile(content)
    elif image.format == "JPEG2000":
        profile = read_jpeg_2000_profile(content)
    else:
        profile = image.info.get("icc_profile")
    if not isinstance(profile, bytes):
        return None
    profile_mode = PILLOW_MODE_BY_COLOR_SPACE.get(get_profile_color_space(profile) or "")
    if profile_mode is None or (profile_mode == "CMYK") != (image.mode == "CMYK"):
        return None
    try:
        convert_image_to_srgb(Image.new(profile_mode, (1, 1)), profile)
    except (OSError, ImageCms.PyCMSError):
        return None
    return profile


def _read_image_code_points(image: Image.Image, content: bytes) -> CodePoints | None:
    if nclx := image.info.get("nclx_profile"):
        return CodePoints(nclx["color_primaries"], nclx["transfer_characteristics"])
    if image.format in ("PNG", "AVIF"):
        return read_code_points(content)
    return None


def _describe_code_points(code_points: CodePoints, name: str) -> ColorDescription:
    if hdr_transfer := HDR_TRANSFER_BY_CODE_POINT.get(code_points.transfer):
        message = f"{name} is an HDR photo ({hdr_transfer}), which 8 bits cannot represent; export it as SDR."
        raise ImageError(message, code=ImageErrorCode.HDR, transfer=hdr_transfer)
    primaries = PRIMARIES_BY_CODE_POINT.get(code_points.primaries)
    return _build_description(primaries, GAMMA_BY_CODE_POINT.get(code_points.transfer))


def _read_tiff_description(image: Image.Image) -> ColorDescription:
    white = read_exif_field(image, ExifTags.Base.WhitePoint)
    rgb = read_exif_field(image, ExifTags.Base.PrimaryChromaticities)
    transfer_function = read_exif_field(image, ExifTags.Base.TransferFunction)
    primaries = (*white, *rgb) if isinstance(white, tuple) and isinstance(rgb, tuple) else None
    description = _build_description(primaries, None)
    if not isinstance(transfer_function, tuple) or len(transfer_function) not in TIFF_TRANSFER_FUNCTION_LENGTHS:
        return description
    curve = np.array(transfer_function[: TIFF_TRANSFER_FUNCTION_LENGTHS[len(transfer_function)]]) / MAX_SAMPLE
    intensities = np.interp(np.linspace(0, 1, MAX_SAMPLE + 1), np.linspace(0, 1, len(curve)), curve)
    return replace(description, srgb_levels=_encode_srgb_levels(intensities))


def _build_description(primaries: Sequence[float] | None, gamma: float | None) -> ColorDescription:
    profile = _build_non_srgb_profile(primaries) if primaries else None
    if gamma is None or not 0.1 < gamma < 10:
        return ColorDescription(profile)
    if profile is None and abs(gamma - 2.2) < 0.05:  # Programs write a gamma of 2.2 to mean sRGB.
        return ColorDescription()
    return ColorDescription(profile, _encode_srgb_levels(np.linspace(0, 1, MAX_SAMPLE + 1) ** gamma))


def _build_non_srgb_profile(primaries: Sequence[float]) -> bytes | None:
    """Return None if `primaries` are those of sRGB, or are invalid or degenerate."""
    try:
        with np.errstate(all="raise"):
            chromaticities = np.array(primaries, float)
            if chromaticities.max() <= 1 and not np.allclose(chromaticities, SRGB_PRIMARIES, atol=0.002):
                return build_profile_from_primaries(chromaticities.tolist())
    except (ArithmeticError, ValueError):
        return None
    return None
