"""The faces to protect: their geometry in a view, their differentiable alignment, and their identity embeddings."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import affine_grid, avg_pool2d, grid_sample, interpolate

from ..images.geometry import Box
from ..images.photo import Photo
from ..images.rotation import rotate_box
from ..images.tensors import apply_gaussian_blur
from ..models.face.alignment import ALIGNED_SIZE, estimate_alignment_matrix
from ..models.face.clustering import cluster_embeddings, compute_centroids
from ..models.face.detection import Face
from ..models.face.recognizer import FaceRecognizer
from ..models.face.thresholds import CLUSTER_SIMILARITY
from ..runtime.device import copy_to_device_async

# By recognizer digest, one unit vector for each person: [person, dimension].
IdentityEmbeddings = Mapping[str, NDArray[np.float32]]

# Bounds the memory for a crowd. Every face also has a view of its own.
MAX_FACES_PER_VIEW = 4
MIN_FACE_VIEW_PIXELS = 8
# Aligners differ, so the alignment is jittered. Shifts are in half sides of the aligned face.
MAX_JITTER_RADIANS = 0.1
MAX_JITTER_ZOOM = 0.08
MAX_JITTER_SHIFT = 0.06
# A forgery is not an exact copy, so `coarse` blurs and warps the face. Sigma is in aligned pixels.
MIN_BLUR_SIGMA = 0.25
MAX_BLUR_SIGMA = 1.0
BLUR_KERNEL_SIZE = 7
WARP_STANDARD_DEVIATION = 0.015  # In half sides.
WARP_GRID_SIZE = 6
# The eyes, the nose and the mouth corners of an upright face, in fractions of its box.
DEFAULT_LANDMARKS = ((0.29, 0.40), (0.71, 0.40), (0.5, 0.58), (0.33, 0.75), (0.67, 0.75))


@dataclass(frozen=True)
class TargetFace:
    """A face in an image, which is either a photo or a view of it.

    Attributes:
        detection: The detected face, always in photo pixels.
        box: The bounding box in image pixels.
        aligned_to_image: The 3 x 3 matrix from the aligned face, in [-1, 1] on both axes, to image pixels.
        identity_embeddings: By recognizer digest, the unit vector to move away from.
        aliased: Whether `align` takes one sample per pixel, as a face swapper does.
        blur_sigma: The Gaussian blur that `align` applies, in aligned pixels.
        warp_offsets: The displacements of a coarse grid that `align` applies, `[1, 2, row, column]` in half sides.
    """

    detection: Face
    box: Box
    aligned_to_image: Tensor
    identity_embeddings: Mapping[str, Tensor]
    aliased: bool = False
    blur_sigma: float = 0
    warp_offsets: Tensor | None = None

    @classmethod
    def from_detection(cls, detection: Face, identity_embeddings: Mapping[str, Tensor]) -> Self:
        # Only recognizers use the alignment, and estimating it imports the face packages.
        aligned_to_image = _compute_aligned_to_photo(detection) if identity_embeddings else torch.eye(3)
        return cls(detection, detection.box, aligned_to_image, identity_embeddings)

    def rotate(self, quarter_turns: int, photo_width: int, photo_height: int) -> Self:
        """Return the face in the rotated photo."""
        detection = self.detection.rotate(quarter_turns, photo_width, photo_height)
        return self.from_detection(detection, self.identity_embeddings)

    def to_view_coordinates(self, window: Box, view_size: int, flip: bool) -> Self:
        """Return the face in the view that renders `window` at `view_size`, mirrored if `flip`."""
        zoom = view_size / window.width
        box = self.box.to_window_coordinates(window, view_size).clip(view_size, view_size)
        if flip:
            x_row = [-zoom, 0, view_size + window.left * zoom]
            box = Box(view_size - box.right, box.top, view_size - box.left, box.bottom)
        else:
            x_row = [zoom, 0, -window.left * zoom]
        photo_to_view = torch.tensor([x_row, [0, zoom, -window.top * zoom], [0, 0, 1]])
        return replace(self, box=box, aligned_to_image=photo_to_view @ self.aligned_to_image)

    def rotate_in_view(self, quarter_turns: int, view_size: int) -> Self:
        """Return a face in view coordinates after the view is rotated counterclockwise."""
        quarter_turn = torch.tensor([[0.0, 1, 0], [-1, 0, view_size], [0, 0, 1]])
        return replace(
            self,
            box=rotate_box(self.box, quarter_turns, view_size, view_size),
            aligned_to_image=quarter_turn.matrix_power(quarter_turns % 4) @ self.aligned_to_image,
        )

    def sample_alignment_jitter(self, generator: torch.Generator, aliased_probability: float = 0) -> Self:
        """Return the face with a random rotation, zoom and shift of its alignment."""
        rotation, zoom, x_shift, y_shift = (torch.rand(4, generator=generator) * 2 - 1).tolist()
        angle = rotation * MAX_JITTER_RADIANS
        scale = 1 + zoom * MAX_JITTER_ZOOM
        cosine = scale * math.cos(angle)
        sine = scale * math.sin(angle)
        jitter = torch.tensor(
            [[cosine, -sine, x_shift * MAX_JITTER_SHIFT], [sine, cosine, y_shift * MAX_JITTER_SHIFT], [0, 0, 1]]
        )
        aliased = aliased_probability > 0 and float(torch.rand((), generator=generator)) < aliased_probability
        return replace(self, aligned_to_image=self.aligned_to_image @ jitter, aliased=aliased)

    def sample_distortion(self, generator: torch.Generator) -> Self:
        """Return the face with a random blur and elastic warp."""
        blur_sigma = MIN_BLUR_SIGMA + (MAX_BLUR_SIGMA - MIN_BLUR_SIGMA) * float(torch.rand((), generator=generator))
        warp_offsets = WARP_STANDARD_DEVIATION * torch.randn(1, 2, WARP_GRID_SIZE, WARP_GRID_SIZE, generator=generator)
        return replace(self, blur_sigma=blur_sigma, warp_offsets=warp_offsets)

    def align(self, image: Tensor) -> Tensor:
        """Warp the face from a square `[3, size, size]` image to a recognizer's input, differentiably.

        Unless `aliased` is set, supersampling prevents aliasing.
        """
        face_side = 2 * float(self.aligned_to_image[:2, 0].norm())
        supersampling = 1 if self.aliased else math.ceil(face_side / ALIGNED_SIZE)
        grid_size = supersampling * ALIGNED_SIZE
        source = image.cpu() if image.is_mps else image  # MPS has no backward pass for grid_sample.
        aligned_to_grid = self.aligned_to_image[:2] * (2 / image.shape[-1]) - torch.tensor([0, 0, 1.0])
        theta = copy_to_device_async(aligned_to_grid[None], source.device)
        grid = affine_grid(theta, [1, 3, grid_size, grid_size], align_corners=False)
        if self.warp_offsets is not None:
            offsets = torch.einsum("ij,njyx->niyx", aligned_to_grid[:, :2], self.warp_offsets)
            offsets = copy_to_device_async(offsets, source.device)
            grid = grid + interpolate(offsets, (grid_size, grid_size), mode="bicubic").movedim(1, -1)
        aligned_face = avg_pool2d(grid_sample(source[None], grid, align_corners=False), supersampling)
        if self.blur_sigma:
            aligned_face = apply_gaussian_blur(aligned_face, BLUR_KERNEL_SIZE, self.blur_sigma)
        return aligned_face[0].to(image.device)


def build_target_faces(
    photos: Sequence[Photo],
    detected_faces: Sequence[Sequence[Face]],
    recognizers: Sequence[FaceRecognizer],
    known_identities: IdentityEmbeddings | None = None,
) -> list[list[TargetFace]]:
    """Assign an identity embedding to every face.

    A face's identity is the closest known identity that matches it, or else the centroid of its cluster in
    `photos`. All photos of one person are then pushed away from the same vector.

    Args:
        photos: The clean photos.
        detected_faces: The faces of each photo. A face without landmarks is assumed to be upright.
        recognizers: The recognizers to embed with.
        known_identities: The identities of a whole album that contains the photos.

    Returns:
        The faces of each photo, in the same order.
    """
    located_faces = [
        (photo, face if face.landmarks else _add_default_landmarks(face))
        for photo, faces in zip(photos, detected_faces, strict=True)
        for face in faces
    ]
    identities: list[dict[str, Tensor]] = [{} for _ in located_faces]
    for recognizer in recognizers:
        embeddings = [recognizer.embed_face(photo.pixels, face) for photo, face in located_faces]
        vectors = _compute_identities(embeddings, (known_identities or {}).get(recognizer.digest))
        for face_identities, vector in zip(identities, vectors, strict=True):
            face_identities[recognizer.digest] = torch.tensor(vector)
    target_faces = (
        TargetFace.from_detection(face, face_identities)
        for (_, face), face_identities in zip(located_faces, identities, strict=True)
    )
    return [list(islice(target_faces, len(faces))) for faces in detected_faces]


def select_faces_in_view(
    window: Box, faces: Sequence[TargetFace], view_size: int, flip: bool = False
) -> list[TargetFace]:
    """Return the faces centered in `window`, in view coordinates.

    The most central face comes first; in a face's own view that is the face itself. Faces smaller than
    `MIN_FACE_VIEW_PIXELS`, and those beyond `MAX_FACES_PER_VIEW`, are omitted.
    """
    visible_faces = [
        face
        for face in sorted(faces, key=lambda face: math.dist(face.box.center, window.center))
        if window.contains(*face.box.center)
        and min(face.box.width, face.box.height) * view_size >= MIN_FACE_VIEW_PIXELS * window.width
    ]
    return [face.to_view_coordinates(window, view_size, flip) for face in visible_faces[:MAX_FACES_PER_VIEW]]


def _compute_identities(
    embeddings: Sequence[NDArray[np.float32]], known_embeddings: NDArray[np.float32] | None
) -> list[NDArray[np.float32]]:
    if not embeddings:
        return []
    labels = cluster_embeddings(embeddings)
    identities = compute_centroids(embeddings, labels)[labels]
    if known_embeddings is not None:
        similarities = np.stack(embeddings) @ known_embeddings.T
        is_known = similarities.max(1) >= CLUSTER_SIMILARITY
        identities[is_known] = known_embeddings[similarities.argmax(1)[is_known]]
    return list(identities)


def _add_default_landmarks(face: Face) -> Face:
    box = face.box
    landmarks = tuple((box.left + x * box.width, box.top + y * box.height) for x, y in DEFAULT_LANDMARKS)
    return replace(face, landmarks=landmarks)


def _compute_aligned_to_photo(face: Face) -> Tensor:
    half_size = ALIGNED_SIZE / 2
    photo_to_aligned = np.vstack([estimate_alignment_matrix(np.array(face.landmarks, np.float32)), [0, 0, 1]])
    normalized_to_aligned = [[half_size, 0, half_size], [0, half_size, half_size], [0, 0, 1]]
    return torch.tensor(np.linalg.inv(photo_to_aligned) @ normalized_to_aligned, dtype=torch.float32)
