"""Multi-scale, rotation-aware face detection with insightface's SCRFD, on onnxruntime or torch."""

import itertools
import logging
import math
from collections.abc import Hashable, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from PIL import Image

from ...images.geometry import Box
from ...images.photo import Pixels
from ...runtime.device import select_speedups
from ...runtime.errors import HaaError, wrap_errors
from ...runtime.filesystem import get_file_fingerprints
from ..errors import UnsupportedModelError
from .detection import Face, compute_intersection_over_minimum, compute_intersection_over_union
from .onnx_session import create_onnx_session
from .straightening import ANGLE_STEP_DEGREES, CROP_SIZE, FaceContext

# Part of the key of cached detections. Increment it when `detect` returns other faces for the same model.
DETECTION_VERSION = 2


class PyramidLevel(NamedTuple):
    long_side: int  # The image is resized to this many pixels.
    border: int  # The black padding on every side, in pixels.


# A single scale misses close-ups or small faces. A level runs only if the image is larger than the previous one.
PYRAMID = (PyramidLevel(160, 48), PyramidLevel(640, 0), PyramidLevel(1920, 0))
# A larger image is also searched in tiles, at a scale at which a face of MIN_FACE_PIXELS is still detected.
MIN_FACE_PIXELS = 32
TILE_SCALE = 0.75
TILE_SIZE = 1920  # After scaling.
TILE_OVERLAP = 256  # Before scaling.
NETWORK_STRIDE = 32
SCRFD_OUTPUT_COUNTS = (6, 9, 10, 15)
# Non-maximum suppression drops a box at this intersection over the smaller area. It is not over the union, because a
# fine scale can detect part of a large face.
SUPPRESSION_OVERLAP = 0.5
MIN_CONFIDENCE = 0.5
# A small face between two quarter turns scores below MIN_CONFIDENCE in both. Such a candidate counts as a face if it
# reaches CONFIRMATION_CONFIDENCE once it is straightened.
MIN_CANDIDATE_CONFIDENCE = 0.2
CONFIRMATION_CONFIDENCE = 0.7
# A candidate is not examined if it has this intersection over union with a rejected one.
REPEATED_CANDIDATE_OVERLAP = 0.5
# Up to this angle from the orientation of its search, a detection has accurate landmarks.
MAX_ACCURATE_ANGLE_DEGREES = 30
UPRIGHT_CONFIDENCE_BONUS = 0.03

logger = logging.getLogger(__name__)


class _Candidate(NamedTuple):
    face: Face  # In the coordinates of the image.
    quarter_turns: int  # The orientation of the search that found it.
    angle_degrees: float  # Its angle in that search.

    @property
    def priority(self) -> tuple[bool, float]:
        return self.face.confidence >= MIN_CONFIDENCE, _compute_priority(self.face)


class FaceDetector:
    """An SCRFD model. A failure raises an exception; it is never reported as an image without faces.

    Raises:
        InvalidModelError: `path` is not an ONNX model.
        UnsupportedModelError: The model does not have SCRFD's outputs.
    """

    def __init__(self, path: Path, device: torch.device) -> None:
        session = _create_session(path, device)
        if len(session.get_outputs()) not in SCRFD_OUTPUT_COUNTS:
            raise UnsupportedModelError(f"{path} is not an SCRFD face detector, such as det_10g.onnx.")
        from insightface.model_zoo.scrfd import SCRFD

        self._scrfd = SCRFD(session=session)
        self._scrfd.det_thresh = MIN_CANDIDATE_CONFIDENCE
        input_shape = session.get_inputs()[0].shape[2:]
        is_static = all(isinstance(side, int) for side in input_shape)
        self._static_input_size = tuple(input_shape[::-1]) if is_static else None

    def detect(self, pixels: Pixels) -> list[Face]:
        """Return the faces in a uint8 `[height, width, 3]` image, largest first. Each may have any orientation."""
        image = Image.fromarray(pixels)
        faces: list[Face] = []
        rejected_boxes: list[Box] = []
        for candidate in sorted(self._find_candidates(image), key=lambda item: item.priority, reverse=True):
            box = candidate.face.box
            is_repeated = candidate.face.confidence < MIN_CONFIDENCE and any(
                compute_intersection_over_union(box, rejected_box) >= REPEATED_CANDIDATE_OVERLAP
                for rejected_box in rejected_boxes
            )
            if is_repeated or _is_duplicate(candidate.face, faces):
                continue
            face = self._orient_candidate(image, candidate)
            if face is None or _is_duplicate(face, faces):
                rejected_boxes.append(box)
            else:
                faces.append(face)
        return _sort_by_area(faces)

    def detect_upright(self, pixels: Pixels) -> list[Face]:
        """Like `detect`, without rotations and tiles: for generated images, which are small and upright."""
        return _sort_by_area(_suppress_duplicates(_select_confident(self._detect_in_pyramid(Image.fromarray(pixels)))))

    def relocate(self, pixels: Pixels, face: Face) -> Face | None:
        """Straighten the surroundings of `face` and detect it there; None if it is not found."""
        context = FaceContext.crop(Image.fromarray(pixels), face)
        return context.detect_at_angle(self._detect_in_crop, face.angle_degrees)

    def _find_candidates(self, image: Image.Image) -> list[_Candidate]:
        """Search all four orientations in full, because one face says nothing about the orientation of another."""
        candidates = []
        for quarter_turns in range(4):
            rotated = _rotate_image(image, quarter_turns)
            groups = self._detect_in_pyramid(rotated), self._detect_in_tiles(rotated)
            faces = _suppress_duplicates(*map(_select_confident, groups))
            faces += [face for group in groups for face in group if face.confidence < MIN_CONFIDENCE]
            candidates += [
                _Candidate(face.rotate(-quarter_turns, *rotated.size), quarter_turns, face.angle_degrees)
                for face in faces
            ]
        return candidates

    def _orient_candidate(self, image: Image.Image, candidate: _Candidate) -> Face | None:
        """Return the candidate with the landmarks of its true orientation, or None if it is no face."""
        face = candidate.face
        is_confident = face.confidence >= MIN_CONFIDENCE
        oriented = FaceContext.crop(image, face).search_orientation(self._detect_in_crop)
        if oriented is None or oriented.confidence < (MIN_CONFIDENCE if is_confident else CONFIRMATION_CONFIDENCE):
            return face if is_confident and candidate.quarter_turns == 0 else None
        correction_degrees = abs(math.remainder(oriented.angle_degrees - face.angle_degrees, 360))
        is_accurate = abs(candidate.angle_degrees) <= MAX_ACCURATE_ANGLE_DEGREES
        if is_confident and is_accurate and correction_degrees < ANGLE_STEP_DEGREES / 2:
            return face
        refined = FaceContext.crop(image, oriented).detect_at_angle(self._detect_in_crop, oriented.angle_degrees)
        return refined if refined and refined.confidence >= MIN_CONFIDENCE else oriented

    def _detect_in_crop(self, crop: Image.Image) -> list[Face]:
        return self._detect_at_scale(crop, CROP_SIZE, 0)

    def _detect_in_pyramid(self, image: Image.Image) -> list[Face]:
        faces = []
        for long_side, border in PYRAMID:
            faces += self._detect_at_scale(image, long_side, border)
            if max(image.size) <= long_side:
                break
        return faces

    def _detect_in_tiles(self, image: Image.Image) -> list[Face]:
        if max(image.size) * TILE_SCALE <= TILE_SIZE:
            return []
        faces = []
        spans = itertools.product(_compute_tile_spans(image.width), _compute_tile_spans(image.height))
        for (left, right), (top, bottom) in spans:
            tile = image.crop((left, top, right, bottom))
            tile_faces = self._detect_at_scale(tile, round(max(tile.size) * TILE_SCALE), 0)
            faces += [_translate_face(face, left, top) for face in tile_faces]
        return faces

    def _detect_at_scale(self, image: Image.Image, long_side: int, border: int) -> list[Face]:
        """Run the network once. The faces are in the coordinates of `image`."""
        width, height = (max(1, round(side * long_side / max(image.size))) for side in image.size)
        padded = Image.new("RGB", (_compute_padded_side(width, border), _compute_padded_side(height, border)))
        padded.paste(image.resize((width, height), Image.Resampling.BILINEAR, reducing_gap=2), (border, border))
        bgr_pixels = np.ascontiguousarray(np.asarray(padded)[..., ::-1])
        detections, landmarks = self._scrfd.detect(bgr_pixels, input_size=self._static_input_size or padded.size)
        scale = np.array([image.width / width, image.height / height])
        faces = []
        for index, detection in enumerate(detections):
            corners = (detection[:4].reshape(2, 2) - border) * scale
            box = Box(*corners.ravel().tolist()).clip(*image.size)
            points = [] if landmarks is None else ((landmarks[index] - border) * scale).tolist()
            if min(box.width, box.height) >= 2:
                faces.append(Face(box, float(detection[4]), tuple((x, y) for x, y in points)))
        return faces


def _create_session(path: Path, device: torch.device) -> Any:
    content = _read_model_cached(path, get_file_fingerprints([path]))
    if device.type == "cpu" or "detector" not in select_speedups(device):
        return create_onnx_session(path, content, device)
    cpu_session = create_onnx_session(path, content, torch.device("cpu"))
    from .torch_session import TorchSession  # It imports onnx, whose absence the line above diagnoses.

    try:
        return TorchSession(path, cpu_session, device)
    except (HaaError, RuntimeError, TypeError, ValueError) as error:  # The last three come from unusual operands.
        logger.warning("%s runs on the CPU (%s).", path.name, error)
        return cpu_session


@lru_cache(maxsize=1)
def _read_model_cached(path: Path, fingerprints: Hashable) -> bytes:
    """The content is cached instead of the session, which may hold GPU memory."""
    with wrap_errors(f"{path} cannot be read"):
        return path.read_bytes()


def _rotate_image(image: Image.Image, quarter_turns: int) -> Image.Image:
    return image.rotate(90 * quarter_turns, expand=True) if quarter_turns else image


def _translate_face(face: Face, offset_x: int, offset_y: int) -> Face:
    left, top, right, bottom = face.box
    box = Box(left + offset_x, top + offset_y, right + offset_x, bottom + offset_y)
    return Face(box, face.confidence, tuple((x + offset_x, y + offset_y) for x, y in face.landmarks))


def _compute_tile_spans(length: int) -> list[tuple[int, int]]:
    """The spans overlap, so that a face too small for the pyramid lies entirely within one tile."""
    tile_count = math.ceil((length - TILE_OVERLAP) / (TILE_SIZE / TILE_SCALE - TILE_OVERLAP))
    if tile_count <= 1:
        return [(0, length)]
    starts = np.linspace(0, length - TILE_OVERLAP, tile_count + 1).round().astype(int).tolist()
    return [(start, next_start + TILE_OVERLAP) for start, next_start in itertools.pairwise(starts)]


def _compute_padded_side(side: int, border: int) -> int:
    return math.ceil((side + 2 * border) / NETWORK_STRIDE) * NETWORK_STRIDE


def _suppress_duplicates(*groups: list[Face]) -> list[Face]:
    """Non-maximum suppression. A later group can add faces, but never replaces one of an earlier group."""
    kept_faces: list[Face] = []
    for group in groups:
        for face in sorted(group, key=_compute_priority, reverse=True):
            if not _is_duplicate(face, kept_faces):
                kept_faces.append(face)
    return kept_faces


def _compute_priority(face: Face) -> float:
    return face.confidence + UPRIGHT_CONFIDENCE_BONUS if face.quarter_turns == 0 else face.confidence


def _is_duplicate(face: Face, kept_faces: Sequence[Face]) -> bool:
    return any(compute_intersection_over_minimum(face.box, kept.box) >= SUPPRESSION_OVERLAP for kept in kept_faces)


def _select_confident(faces: list[Face]) -> list[Face]:
    return [face for face in faces if face.confidence >= MIN_CONFIDENCE]


def _sort_by_area(faces: list[Face]) -> list[Face]:
    return sorted(faces, key=lambda face: face.box.width * face.box.height, reverse=True)
