"""Lossless counterclockwise rotation of photos, points and boxes by multiples of 90 degrees."""

from dataclasses import replace

import numpy as np

from .geometry import Box, Point
from .photo import Padding, Photo, Pixels


def rotate_photo(photo: Photo, quarter_turns: int) -> Photo:
    """Return `photo` with its pixels, alpha and padding rotated. A negative `quarter_turns` rotates clockwise."""
    if quarter_turns % 4 == 0:
        return photo
    alpha = None if photo.alpha is None else _rotate_array(photo.alpha, quarter_turns)
    padding = Padding(*np.roll(photo.padding, -quarter_turns).tolist())
    return replace(photo, pixels=_rotate_array(photo.pixels, quarter_turns), alpha=alpha, padding=padding)


def rotate_point(point: Point, quarter_turns: int, width: float, height: float) -> Point:
    """Map `point` into the rotated image. `width` and `height` are the image's size before the rotation."""
    x, y = point
    match quarter_turns % 4:
        case 0:
            return x, y
        case 1:
            return y, width - x
        case 2:
            return width - x, height - y
        case _:
            return height - y, x


def rotate_box(box: Box, quarter_turns: int, width: float, height: float) -> Box:
    """Map `box` into the rotated image. `width` and `height` are the image's size before the rotation."""
    x1, y1 = rotate_point((box.left, box.top), quarter_turns, width, height)
    x2, y2 = rotate_point((box.right, box.bottom), quarter_turns, width, height)
    return Box(min(x1, x2), min(y1, y2), max(x1, x2), max(y1, y2))


def _rotate_array(array: Pixels, quarter_turns: int) -> Pixels:
    return np.ascontiguousarray(np.rot90(array, quarter_turns))
