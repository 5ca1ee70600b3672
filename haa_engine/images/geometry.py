"""Bounding boxes, and the square crop windows that fine-tuning scripts use. All coordinates are in pixels."""

from typing import NamedTuple, Self

import numpy as np
from PIL import Image

from .photo import Pixels

Point = tuple[float, float]

# The framing of aligned face datasets, which face-cropping trainers imitate: the window's side relative to the
# face's longer side, and its upward shift relative to its own side.
FACE_CROP_SCALE = 1.4
FACE_CROP_UPWARD_SHIFT = 0.02


class Box(NamedTuple):
    """An axis-aligned rectangle in pixels. The origin is the top left corner of the top left pixel."""

    left: float
    top: float
    right: float
    bottom: float

    @classmethod
    def from_center(cls, x: float, y: float, side: float) -> Self:
        """Return the square with the center (`x`, `y`) and the side length `side`."""
        return cls(x - side / 2, y - side / 2, x + side / 2, y + side / 2)

    @property
    def width(self) -> float:
        return self.right - self.left

    @property
    def height(self) -> float:
        return self.bottom - self.top

    @property
    def center(self) -> Point:
        return (self.left + self.right) / 2, (self.top + self.bottom) / 2

    def contains(self, x: float, y: float) -> bool:
        """Return whether the point lies inside the box or on its border."""
        return self.left <= x <= self.right and self.top <= y <= self.bottom

    def clip(self, width: int, height: int) -> "Box":
        """Return the part of the box that lies inside an image of this size."""
        return Box(max(self.left, 0), max(self.top, 0), min(self.right, width), min(self.bottom, height))

    def to_window_coordinates(self, window: "Box", size: int) -> "Box":
        """Return the box in the image that results from cropping the square `window` and resizing it to `size`."""
        return Box(
            (self.left - window.left) * size / window.width,
            (self.top - window.top) * size / window.width,
            (self.right - window.left) * size / window.width,
            (self.bottom - window.top) * size / window.width,
        )


def fit_square(x: float, y: float, side: float, width: int, height: int) -> Box:
    """Return the square of `side` centered at (`x`, `y`), shrunk and shifted as needed to lie inside the image."""
    side = min(side, width, height)
    x = min(max(x, side / 2), width - side / 2)
    y = min(max(y, side / 2), height - side / 2)
    return Box.from_center(x, y, side).clip(width, height)


def compute_center_window(width: int, height: int, size: int) -> Box:
    """Return the region that remains after resizing the short side to `size` and center-cropping, pixel-exactly."""
    short_side = min(width, height)
    left, right = _compute_center_span(width, short_side, size)
    top, bottom = _compute_center_span(height, short_side, size)
    return Box(left, top, right, bottom).clip(width, height)


def compute_face_window(face_box: Box, width: int, height: int, scale: float = FACE_CROP_SCALE) -> Box:
    """Return a square around the face, `scale` times its longer side, that lies inside the image."""
    side = scale * max(face_box.width, face_box.height)
    x, y = face_box.center
    return fit_square(x, y - FACE_CROP_UPWARD_SHIFT * side, side, width, height)


def crop_and_resize(pixels: Pixels, window: Box, size: int) -> Pixels:
    """Return `window` resized to (size, size, 3) with Pillow's bicubic filter, as a trainer's data loader does."""
    return np.asarray(Image.fromarray(pixels).resize((size, size), Image.Resampling.BICUBIC, box=window))


def crop_center_square(pixels: Pixels, size: int) -> Pixels:
    """Return the center window resized to (size, size, 3)."""
    height, width = pixels.shape[:2]
    return crop_and_resize(pixels, compute_center_window(width, height, size), size)


def _compute_center_span(length: int, short_side: int, size: int) -> tuple[float, float]:
    resized_length = int(size * length / short_side)
    offset = round((resized_length - size) / 2)
    return offset * length / resized_length, (offset + size) * length / resized_length
