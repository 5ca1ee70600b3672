"""Construction of ICC profiles that contain only numeric color data.

An original's profile can contain its owner's name, a display's serial number and a date. Pillow can neither remove
tags nor build a profile from primaries, so the format (ICC.1:2010) is written directly.
"""

import io
import struct
from collections.abc import Mapping, Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageCms

HEADER_BYTES = 128
TAG_COUNT_BYTES = 4
TAG_ENTRY_BYTES = 12
VERSION_4_3 = b"\x04\x30"
PROFILE_DESCRIPTION = "Colours"
FIXED_CREATION_DATE = struct.pack(">6H", 2000, 1, 1, 0, 0, 0)

# The tags that affect color, and the tag types that cannot contain text.
COLOR_TAGS = {
    *(b"wtpt", b"bkpt", b"chad", b"cicp", b"kTRC"),
    *(b"rXYZ", b"gXYZ", b"bXYZ", b"rTRC", b"gTRC", b"bTRC"),
    *(direction + intent for direction in (b"A2B", b"B2A", b"D2B", b"B2D") for intent in (b"0", b"1", b"2")),
}
NUMERIC_TAG_TYPES = {b"XYZ ", b"sf32", b"curv", b"para", b"cicp", b"mft1", b"mft2", b"mAB ", b"mBA ", b"mpet"}

D50_XYZ = (0.9642, 1.0, 0.8249)
BRADFORD_MATRIX = np.array([[0.8951, 0.2664, -0.1614], [-0.7502, 1.7135, 0.0367], [0.0389, -0.0685, 1.0296]])
# The parameters (g, a, b, c, d) of the parametric curve of type 3.
SRGB_CURVE_PARAMETERS = (2.4, 1 / 1.055, 0.055 / 1.055, 1 / 12.92, 0.04045)
CURVE_TAGS = (b"rTRC", b"gTRC", b"bTRC")
COLORANT_TAGS = (b"rXYZ", b"gXYZ", b"bXYZ")
GRAY_CLASS_AND_SPACES = b"mntrGRAYXYZ "

# CIE xy chromaticities. A set of primaries lists white, red, green and blue.
D65_WHITE = (0.3127, 0.329)
SRGB_PRIMARIES = (*D65_WHITE, 0.64, 0.33, 0.3, 0.6, 0.15, 0.06)
P3_RGB = (0.68, 0.32, 0.265, 0.69, 0.15, 0.06)
ADOBE_RGB_PRIMARIES = (*D65_WHITE, 0.64, 0.33, 0.21, 0.71, 0.15, 0.06)
ADOBE_RGB_GAMMA = 563 / 256

# The primaries (None for grayscale) and the gamma (None for the sRGB curve) of each standard name. A profile is
# matched by these numbers, so no text of the original reaches a saved file.
STANDARD_PROFILES = {
    "sRGB IEC61966-2.1": (SRGB_PRIMARIES, None),
    "Display P3": ((*D65_WHITE, *P3_RGB), None),
    "Adobe RGB (1998)": (ADOBE_RGB_PRIMARIES, ADOBE_RGB_GAMMA),
    "Gray Gamma 2.2": (None, ADOBE_RGB_GAMMA),
    "sGray": (None, None),
}
COLORANT_TOLERANCE = 0.002


def get_profile_color_space(profile: bytes | None) -> str | None:
    """Return the profile's data color space, such as "RGB", "GRAY" or "CMYK", or None without a profile."""
    return profile[16:20].decode("latin-1").strip() if profile else None


def anonymize_profile(profile: bytes, as_rgb: bool = False) -> bytes:
    """Rebuild `profile` from its numeric color tags only. It is named after the standard that it matches, if any.

    Args:
        profile: A valid ICC profile.
        as_rgb: Whether to convert a grayscale profile into an RGB profile with the same tone curve.
    """
    tags = _read_color_tags(profile)
    if as_rgb and get_profile_color_space(profile) == "GRAY" and b"kTRC" in tags:
        return _build_rgb_profile(SRGB_PRIMARIES, tags[b"kTRC"])
    return _rebuild_profile(profile, tags)


def build_profile_from_primaries(primaries: Sequence[float]) -> bytes:
    """Return an RGB profile with the sRGB tone curve.

    Args:
        primaries: Eight numbers: the CIE xy chromaticities of white, red, green and blue.
    """
    return _build_rgb_profile(primaries, _encode_curve(None))


def split_tone_curves(profile: bytes) -> tuple[NDArray[np.uint8], bytes | None] | None:
    """Factor a valid profile into a conversion to the sRGB curve, and the profile that applies after it.

    Returns:
        The 8-bit level of each 16-bit sample, as `[channel, sample]`, and the remaining profile, which is None for
        grayscale. None if `profile` is not defined by tone curves.
    """
    tags = _read_color_tags(profile)
    curves = _get_tone_curves(tags)
    if not curves:
        return None
    if len(curves) == 1:
        return np.stack([_compute_srgb_levels(curves[0], profile[12:24])] * 3), None
    tags.pop(b"cicp", None)
    remaining_profile = _rebuild_profile(profile, tags | dict.fromkeys(CURVE_TAGS, _encode_curve(None)))
    return np.stack([_compute_srgb_levels(curve) for curve in curves]), remaining_profile


def _get_tone_curves(tags: Mapping[bytes, bytes]) -> list[bytes]:
    """Return three curves for RGB, one for grayscale, and none if lookup tables take precedence over them."""
    if any(name.startswith((b"A2B", b"D2B")) for name in tags):
        return []
    if all(name in tags for name in (*CURVE_TAGS, *COLORANT_TAGS)):
        return [tags[name] for name in CURVE_TAGS]
    return [tags[b"kTRC"]] if b"kTRC" in tags else []


@lru_cache(maxsize=32)
def _compute_srgb_levels(curve: bytes, class_and_spaces: bytes = GRAY_CLASS_AND_SPACES) -> NDArray[np.uint8]:
    """Evaluate `curve` at every 16-bit sample. Grayscale is the only mode that Pillow converts at that depth."""
    source, destination = (
        ImageCms.ImageCmsProfile(io.BytesIO(_serialize_profile(VERSION_4_3, spaces, bytes(4), {b"kTRC": data})))
        for data, spaces in ((curve, class_and_spaces), (_encode_curve(None), GRAY_CLASS_AND_SPACES))
    )
    intent = ImageCms.Intent.RELATIVE_COLORIMETRIC
    transform = ImageCms.buildTransform(source, destination, "I;16", "L", intent, ImageCms.Flags.NOOPTIMIZE)
    return np.asarray(transform.apply(Image.fromarray(np.arange(2**16, dtype=np.uint16)[None])))[0]


def _find_standard_name(tags: Mapping[bytes, bytes]) -> str:
    """Return the key of `STANDARD_PROFILES` that `tags` match, or the generic description."""
    curves = _get_tone_curves(tags)
    for name, (primaries, gamma) in STANDARD_PROFILES.items():
        if len(curves) != (3 if primaries else 1):
            continue
        if primaries and not np.allclose(
            _decode_colorants(tags), _decode_colorants(_build_colorant_tags(primaries)), atol=COLORANT_TOLERANCE
        ):
            continue
        expected_levels = _compute_srgb_levels(_encode_curve(gamma)).astype(int)
        if all(np.abs(_compute_srgb_levels(curve) - expected_levels).max() <= 1 for curve in curves):
            return name
    return PROFILE_DESCRIPTION


def _decode_colorants(tags: Mapping[bytes, bytes]) -> NDArray[np.float64]:
    return np.array([struct.unpack_from(">3i", tags[name], 8) for name in COLORANT_TAGS]) / 2**16


def _rebuild_profile(profile: bytes, tags: Mapping[bytes, bytes]) -> bytes:
    """Serialize `tags` under the version, class, spaces and rendering intent of `profile`."""
    return _serialize_profile(profile[8:10], profile[12:24], profile[64:68], tags, _find_standard_name(tags))


def _build_rgb_profile(primaries: Sequence[float], tone_curve: bytes) -> bytes:
    tags = _build_colorant_tags(primaries) | dict.fromkeys(CURVE_TAGS, tone_curve)
    return _serialize_profile(VERSION_4_3, b"mntrRGB XYZ ", bytes(4), tags, _find_standard_name(tags))


def _build_colorant_tags(primaries: Sequence[float]) -> dict[bytes, bytes]:
    x, y = np.reshape(primaries, (4, 2)).T
    chromaticities = np.array([x, y, 1 - x - y])
    white_xyz = chromaticities[:, 0] / y[0]
    rgb_chromaticities = chromaticities[:, 1:]
    rgb_to_xyz = rgb_chromaticities * np.linalg.solve(rgb_chromaticities, white_xyz)
    # Bradford chromatic adaptation to D50, the white point of the profile connection space.
    cone_gains = (BRADFORD_MATRIX @ D50_XYZ) / (BRADFORD_MATRIX @ white_xyz)
    adaptation = np.linalg.solve(BRADFORD_MATRIX, np.diag(cone_gains) @ BRADFORD_MATRIX)
    tags = {b"wtpt": _encode_tag(b"XYZ ", D50_XYZ), b"chad": _encode_tag(b"sf32", adaptation.ravel())}
    for name, colorant in zip(COLORANT_TAGS, (adaptation @ rgb_to_xyz).T, strict=True):
        tags[name] = _encode_tag(b"XYZ ", colorant)
    return tags


def _read_color_tags(profile: bytes) -> dict[bytes, bytes]:
    (tag_count,) = struct.unpack_from(">I", profile, HEADER_BYTES)
    table_start = HEADER_BYTES + TAG_COUNT_BYTES
    entries = struct.iter_unpack(">4sII", profile[table_start : table_start + TAG_ENTRY_BYTES * tag_count])
    tags = {name: profile[offset : offset + size] for name, offset, size in entries if name in COLOR_TAGS}
    return {name: data for name, data in tags.items() if data[:4] in NUMERIC_TAG_TYPES}


def _serialize_profile(
    version: bytes,
    class_and_spaces: bytes,
    intent: bytes,
    tags: Mapping[bytes, bytes],
    description: str = PROFILE_DESCRIPTION,
) -> bytes:
    """`class_and_spaces` holds three signatures: the device class, the data color space and the connection space."""
    entries = sorted({**tags, **_build_required_text_tags(version[0], description)}.items())
    data_start = HEADER_BYTES + TAG_COUNT_BYTES + TAG_ENTRY_BYTES * len(entries)
    table = b""
    tag_data = b""
    offsets: dict[bytes, int] = {}
    for name, data in entries:
        if data not in offsets:  # Tags with equal data share one copy.
            offsets[data] = data_start + len(tag_data)
            tag_data += data + bytes(-len(data) % 4)
        table += struct.pack(">4sII", name, offsets[data], len(data))
    header = struct.pack(
        ">I4x2s2x12s12s4s24x4s12s48x",
        data_start + len(tag_data),
        version,
        class_and_spaces,
        FIXED_CREATION_DATE,
        b"acsp",
        intent,
        _encode_s15_fixed16(D50_XYZ),
    )
    return header + struct.pack(">I", len(entries)) + table + tag_data


def _build_required_text_tags(major_version: int, description: str) -> dict[bytes, bytes]:
    """Strict parsers require a description and a copyright tag, of the type that the version specifies."""
    if major_version >= 4:
        return {b"desc": _encode_unicode_tag(description), b"cprt": _encode_unicode_tag("-")}
    length = struct.pack(">4xI", len(description) + 1)
    return {b"desc": b"desc" + length + description.encode() + bytes(79), b"cprt": b"text\0\0\0\0-\0"}


def _encode_curve(gamma: float | None) -> bytes:
    """Return a parametric curve: a power function, or the sRGB curve if `gamma` is None."""
    function_type, parameters = (3, SRGB_CURVE_PARAMETERS) if gamma is None else (0, (gamma,))
    return b"para" + struct.pack(">4xH2x", function_type) + _encode_s15_fixed16(parameters)


def _encode_unicode_tag(text: str) -> bytes:
    return b"mluc" + struct.pack(">4xII4sII", 1, 12, b"enUS", 2 * len(text), 28) + text.encode("utf-16-be")


def _encode_tag(tag_type: bytes, numbers: Sequence[float] | NDArray[np.float64]) -> bytes:
    return tag_type + bytes(4) + _encode_s15_fixed16(numbers)


def _encode_s15_fixed16(numbers: Sequence[float] | NDArray[np.float64]) -> bytes:
    return b"".join(struct.pack(">i", round(number * 2**16)) for number in numbers)
