"""How much an ICC profile amplifies a change of pixel values. A budget in levels needs a gain of about 1."""

import io
import itertools
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageCms

from .icc import anonymize_profile, get_profile_color_space

PROBE_STEP_LEVELS = 8
# The limits admit the color spaces that screens display natively, of which Adobe RGB has the highest gains: 1.25
# for its gamma of 2.2, and 2 for its gamut. A linear curve has 6.3, and the gamut of ProPhoto RGB 3.5.
MAX_TONE_GAIN = 1.4
MAX_GAMUT_GAIN = 2.2


@lru_cache(maxsize=32)
def is_display_encoding(profile: bytes) -> bool:
    """Return whether a viewer shows a step of the pixel values at about its size. An unusable profile is ignored."""
    if get_profile_color_space(profile) not in ("RGB", "GRAY"):
        return True
    grays = np.arange(256).repeat(3).reshape(256, 3)
    cube_corners = 128 + PROBE_STEP_LEVELS * np.array([(0, 0, 0), *itertools.product((-1, 1), repeat=3)])
    try:
        displayed = convert_pixels_to_srgb(np.vstack([grays, cube_corners])[None].astype(np.uint8), profile)
    except (OSError, ImageCms.PyCMSError):
        return True
    displayed_grays, displayed_corners = np.split(displayed[0].astype(int), [len(grays)])
    tone_step = np.abs(displayed_grays[PROBE_STEP_LEVELS:] - displayed_grays[:-PROBE_STEP_LEVELS]).max()
    gamut_step = np.abs(displayed_corners - displayed_corners[0]).max()
    return bool(tone_step <= MAX_TONE_GAIN * PROBE_STEP_LEVELS and gamut_step <= MAX_GAMUT_GAIN * PROBE_STEP_LEVELS)


def convert_pixels_to_srgb(pixels: NDArray[np.uint8], profile: bytes) -> NDArray[np.uint8]:
    """Convert uint8 `[height, width, 3]` from an RGB or grayscale ICC `profile` to sRGB."""
    image = Image.fromarray(pixels)
    if get_profile_color_space(profile) == "GRAY":
        profile = anonymize_profile(profile, as_rgb=True)
    if get_profile_color_space(profile) == "GRAY":  # It consists of lookup tables, so it has no RGB equivalent.
        image = image.convert("L")
    return np.asarray(convert_image_to_srgb(image, profile))


def convert_image_to_srgb(image: Image.Image, profile: bytes) -> Image.Image:
    """Convert `image` from the ICC `profile`, which must match its mode, to an RGB image in sRGB."""
    source_profile = ImageCms.ImageCmsProfile(io.BytesIO(profile))
    return ImageCms.buildTransform(source_profile, ImageCms.createProfile("sRGB"), image.mode, "RGB").apply(image)
