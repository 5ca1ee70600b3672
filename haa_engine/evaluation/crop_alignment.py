"""Locating a cropped and resized copy in its original: template matching, then ECC image alignment."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from ..images.geometry import Box

# The long side, in pixels, of the images for template matching and for each pass of the alignment.
MATCHING_SIZE = 192
ALIGNMENT_SIZES = (96, 512)
# The widths at which the copy is matched, as fractions of the largest width that fits in the original.
WIDTH_FRACTIONS = np.geomspace(1, 0.12, 50)


class CropEstimate(NamedTuple):
    """A template match: its normalized cross-correlation, and its box in fractions of the original's sides."""

    correlation: float
    relative_box: Box


def create_matching_thumbnail(image: Image.Image) -> Image.Image:
    """Return the grayscale thumbnail that `estimate_crop` takes."""
    thumbnail = image.convert("L")
    thumbnail.thumbnail((MATCHING_SIZE, MATCHING_SIZE))
    return thumbnail


def estimate_crop(original: Image.Image, copy: Image.Image) -> CropEstimate:
    """Return the best match of `copy` in `original` over all positions and scales. Both are matching thumbnails."""
    import cv2

    max_width = min(original.width, original.height * copy.width / copy.height)
    best = CropEstimate(0.0, Box(0, 0, 1, 1))
    for exact_width in max_width * WIDTH_FRACTIONS:
        width = max(1, round(exact_width))
        height = max(1, min(original.height, round(exact_width * copy.height / copy.width)))
        template = np.asarray(copy.resize((width, height)))
        correlations = cv2.matchTemplate(np.asarray(original), template, cv2.TM_CCOEFF_NORMED)
        _, correlation, _, (x, y) = cv2.minMaxLoc(correlations)
        box = Box(x / original.width, y / original.height, (x + width) / original.width, (y + height) / original.height)
        best = max(best, CropEstimate(correlation, box))
    return best


def refine_crop(original: Image.Image, copy: Image.Image, relative_box: Box) -> Box | None:
    """Refine the box of a `CropEstimate` on the full-size images.

    Returns:
        The box in the original's pixels, or None if the images do not align there.
    """
    import cv2

    sides = (original.width, original.height, original.width, original.height)
    box = Box(*(fraction * side for fraction, side in zip(relative_box, sides, strict=True)))
    for long_side in ALIGNMENT_SIZES:
        width, height = (max(1, round(side * long_side / max(copy.size))) for side in copy.size)
        template = _resize_to_grayscale(copy, (width, height))
        candidate = _resize_to_grayscale(original, (width, height), box)
        try:
            _, warp = cv2.findTransformECC(template, candidate, np.eye(2, 3, dtype=np.float32), cv2.MOTION_AFFINE)
        except cv2.error:  # The iteration did not converge.
            return None
        # OpenCV's origin is the center of the first pixel, and a Box's is its corner.
        left = (warp @ [-0.5, height / 2, 1])[0]
        top = (warp @ [width / 2, -0.5, 1])[1]
        top_left = np.array(box[:2]) + (np.array([left, top]) + 0.5) * (box.width, box.height) / (width, height)
        bottom_right = top_left + warp.diagonal() * (box.width, box.height)
        box = Box(*top_left.tolist(), *bottom_right.tolist()).clip(*original.size)
        if min(box.width, box.height) < 1:
            return None
    return box


def _resize_to_grayscale(image: Image.Image, size: tuple[int, int], box: Box | None = None) -> NDArray[np.float32]:
    return np.asarray(image.resize(size, Image.Resampling.BILINEAR, box).convert("L"), np.float32)
