"""A detected face, and the overlap of two."""

import math
from dataclasses import dataclass

import numpy as np

from ...images.geometry import Box
from ...images.rotation import rotate_box, rotate_point


@dataclass(frozen=True)
class Face:
    """A face in an image. Coordinates are in pixels, from the top left.

    Attributes:
        box: The bounding box.
        confidence: The detector's score, in [0, 1].
        landmarks: The (x, y) of both eyes, the nose and both corners of the mouth; or empty, for an upright face.
    """

    box: Box
    confidence: float
    landmarks: tuple[tuple[float, float], ...] = ()

    @property
    def angle_degrees(self) -> float:
        """The anticlockwise rotation of the image, in [-180, 180], that makes the face upright."""
        if not self.landmarks:
            return 0
        points = np.array(self.landmarks)
        offset_x, offset_y = points[3:].mean(0) - points[:2].mean(0)  # From the eyes to the mouth.
        return math.degrees(math.atan2(-offset_x, offset_y))

    @property
    def quarter_turns(self) -> int:
        """`angle_degrees` rounded to quarter turns, 0 to 3."""
        return round(self.angle_degrees / 90) % 4

    def scale(self, factor: float) -> "Face":
        """Return this face after its image is resized by `factor`."""
        landmarks = tuple((x * factor, y * factor) for x, y in self.landmarks)
        return Face(Box(*(edge * factor for edge in self.box)), self.confidence, landmarks)

    def rotate(self, quarter_turns: int, width: int, height: int) -> "Face":
        """Return this face after its image, `width` x `height` before the rotation, is rotated anticlockwise."""
        landmarks = tuple(rotate_point(point, quarter_turns, width, height) for point in self.landmarks)
        return Face(rotate_box(self.box, quarter_turns, width, height), self.confidence, landmarks)


def compute_intersection_over_union(first: Box, second: Box) -> float:
    """Return how well two boxes coincide, in [0, 1]."""
    intersection = _compute_intersection_area(first, second)
    return intersection and intersection / (first.width * first.height + second.width * second.height - intersection)


def compute_intersection_over_minimum(first: Box, second: Box) -> float:
    """Return the fraction of the smaller box that lies inside the other."""
    intersection = _compute_intersection_area(first, second)
    return intersection and intersection / min(first.width * first.height, second.width * second.height)


def _compute_intersection_area(first: Box, second: Box) -> float:
    width = min(first.right, second.right) - max(first.left, second.left)
    height = min(first.bottom, second.bottom) - max(first.top, second.top)
    return max(width, 0) * max(height, 0)
