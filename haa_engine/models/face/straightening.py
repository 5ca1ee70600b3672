"""Detects a known face again in a rotated crop around it.

SCRFD is trained on upright faces. It also detects rotated ones, but with a lower confidence, and beyond about 100
degrees with the landmarks of an upright face. The rotation that gives the highest confidence is the true one.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from PIL import Image

from ...images.geometry import Box, Point
from .detection import Face, compute_intersection_over_union

# The crop shows the face at a size at which SCRFD's landmarks are accurate.
CROP_SIZE = 160
FACE_SIZE = 80
# The side of a square that contains the crop at every rotation.
CONTEXT_SIZE = 228
ANGLE_STEP_DEGREES = 45
# Another orientation must beat the detected one by this confidence.
ORIENTATION_CONFIDENCE_MARGIN = 0.03
# A detection in the crop is the same face from this intersection over union.
MIN_MATCH_OVERLAP = 0.25

DetectInCrop = Callable[[Image.Image], list[Face]]


@dataclass(frozen=True)
class FaceContext:
    """The surroundings of a face, resized so that its longer side is `FACE_SIZE`.

    Attributes:
        face: The face, in the coordinates of the photo.
        image: A square of `CONTEXT_SIZE`, black outside the photo.
        window: That square in the photo.
        photo_size: The photo's width and height.
    """

    face: Face
    image: Image.Image
    window: Box
    photo_size: tuple[int, int]

    @classmethod
    def crop(cls, photo: Image.Image, face: Face) -> "FaceContext":
        x, y = face.box.center
        radius = math.ceil(max(face.box.width, face.box.height) * CONTEXT_SIZE / FACE_SIZE / 2)
        window = Box.from_center(round(x), round(y), 2 * radius)
        # Pillow's crop would allocate the whole window, which around a close-up is several times the photo.
        visible = window.clip(*photo.size)
        left, top, right, bottom = (round(edge) for edge in visible.to_window_coordinates(window, CONTEXT_SIZE))
        image = Image.new("RGB", (CONTEXT_SIZE, CONTEXT_SIZE))
        if left < right and top < bottom:
            size = right - left, bottom - top
            image.paste(photo.resize(size, Image.Resampling.BICUBIC, visible, reducing_gap=3), (left, top))
        return cls(face, image, window, photo.size)

    def detect_at_angle(self, detect: DetectInCrop, angle_degrees: float) -> Face | None:
        """Detect the face after an anticlockwise rotation, and return it in the coordinates of the photo."""
        margin = (CONTEXT_SIZE - CROP_SIZE) // 2
        rotated = self.image.rotate(angle_degrees, Image.Resampling.BICUBIC)
        detections = detect(rotated.crop((margin, margin, margin + CROP_SIZE, margin + CROP_SIZE)))
        faces = [
            self._map_to_photo(face, angle_degrees)
            for face in detections
            if abs(face.angle_degrees) <= ANGLE_STEP_DEGREES
        ]
        matches = [
            face for face in faces if compute_intersection_over_union(face.box, self.face.box) >= MIN_MATCH_OVERLAP
        ]
        return max(matches, key=lambda face: compute_intersection_over_union(face.box, self.face.box), default=None)

    def search_orientation(self, detect: DetectInCrop) -> Face | None:
        """Return the most confident detection over all rotations, preferring the face's own orientation."""
        best_face = None
        best_confidence = 0.0
        for offset_degrees in range(0, 360, ANGLE_STEP_DEGREES):
            face = self.detect_at_angle(detect, self.face.angle_degrees + offset_degrees)
            if face and face.confidence > best_confidence:
                best_face = face
                best_confidence = face.confidence + (0 if offset_degrees else ORIENTATION_CONFIDENCE_MARGIN)
        return best_face

    def _map_to_photo(self, face: Face, angle_degrees: float) -> Face:
        scale = self.window.width / CONTEXT_SIZE
        cosine = scale * math.cos(math.radians(angle_degrees))
        sine = scale * math.sin(math.radians(angle_degrees))

        def map_point(point: Point) -> Point:
            x, y = np.subtract(point, CROP_SIZE / 2).tolist()
            center_x, center_y = self.window.center
            return center_x + cosine * x - sine * y, center_y + sine * x + cosine * y

        # The bounding box of the rotated ellipse that the detected box circumscribes.
        x, y = map_point(face.box.center)
        x_radius = math.hypot(cosine * face.box.width, sine * face.box.height) / 2
        y_radius = math.hypot(sine * face.box.width, cosine * face.box.height) / 2
        box = Box(x - x_radius, y - y_radius, x + x_radius, y + y_radius).clip(*self.photo_size)
        return Face(box, face.confidence, tuple(map(map_point, face.landmarks)))
