"""Face embeddings from an ArcFace-style ONNX model: on onnxruntime, or on torch where gradients are needed."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import normalize

from ...images.geometry import compute_face_window, crop_and_resize
from ...images.photo import Pixels
from ...images.tensors import pixels_to_tensor
from ...runtime.device import Runtime, copy_to_device_async
from ...runtime.errors import wrap_errors
from ...runtime.filesystem import compute_file_sha256
from ..errors import (
    InvalidModelError,
    MissingLandmarksError,
    ModelErrorCode,
    NotDifferentiableError,
    UnsupportedModelError,
)
from .alignment import ALIGNED_SIZE, estimate_alignment_matrix
from .detection import Face
from .onnx_graph import OnnxGraph
from .onnx_session import create_onnx_session

# cv2.warpAffine does not antialias, so a window of CONTEXT_SCALE times the face is first downsampled to
# MAX_CONTEXT_PIXELS.
CONTEXT_SCALE = 2.0
MAX_CONTEXT_PIXELS = 256
# The minimum cosine similarity between the embeddings from torch and from onnxruntime.
MIN_BACKEND_AGREEMENT = 0.99


class FaceRecognizer:
    """A recogniser on onnxruntime. It runs on the CPU, since a job embeds few faces.

    Attributes:
        path: The ONNX file.
        name: The file name without its suffix.
        digest: The SHA-256 of the file, which identifies the recogniser in records.

    Raises:
        InvalidModelError: `path` cannot be read as an ONNX model.
        UnsupportedModelError: The model does not have ArcFace's input and output.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.name = path.stem
        self.digest = compute_file_sha256(path)
        session = create_onnx_session(path, str(path), torch.device("cpu"))
        if len(session.get_outputs()) != 1 or session.get_inputs()[0].shape[1:] != [3, ALIGNED_SIZE, ALIGNED_SIZE]:
            raise UnsupportedModelError(f"{path} is not a face recogniser, such as w600k_r50.onnx.")
        from insightface.model_zoo.arcface_onnx import ArcFaceONNX

        with wrap_errors(f"{path} cannot be read as a face recogniser", InvalidModelError):
            self._arcface = ArcFaceONNX(str(path), session)

    def embed_face(self, pixels: Pixels, face: Face, aliased: bool = False) -> NDArray[np.float32]:
        """Return the unit-norm embedding of `face`. The arguments are those of `align_face`.

        Raises:
            MissingLandmarksError: `face` has no landmarks.
            InvalidModelError: The embedding is zero or not finite.
        """
        return self._embed_aligned_face(self.align_face(pixels, face, aliased))

    def align_face(self, pixels: Pixels, face: Face, aliased: bool = False) -> Pixels:
        """Return the aligned uint8 crop of `face`, of shape `[ALIGNED_SIZE, ALIGNED_SIZE, 3]`.

        Args:
            pixels: A uint8 image of shape `[height, width, 3]`.
            face: A face in that image.
            aliased: Whether to sample the full-size image without antialiasing, as face swappers do.

        Raises:
            MissingLandmarksError: `face` has no landmarks.
        """
        import cv2

        if not face.landmarks:
            raise MissingLandmarksError("Recognition needs landmarks, but the detector gave none. Use det_10g.onnx.")
        landmarks = np.array(face.landmarks, np.float32)
        window = compute_face_window(face.box, pixels.shape[1], pixels.shape[0], CONTEXT_SCALE)
        if window.width > MAX_CONTEXT_PIXELS and not aliased:
            pixels = crop_and_resize(pixels, window, MAX_CONTEXT_PIXELS)
            landmarks = (landmarks - np.array(window[:2], np.float32)) * (MAX_CONTEXT_PIXELS / window.width)
        matrix = estimate_alignment_matrix(landmarks)
        return np.asarray(cv2.warpAffine(np.ascontiguousarray(pixels), matrix, (ALIGNED_SIZE, ALIGNED_SIZE)), np.uint8)

    def to_differentiable(self, device: torch.device) -> "DifferentiableRecognizer":
        """Return the same network on torch, on `device`. It uses fp32, which is cheap next to a diffusion model.

        Raises:
            NotDifferentiableError: The model has an unsupported operator, or torch and onnxruntime disagree.
        """
        network = Runtime(device, torch.float32).copy_to_device(self._torch_recognizer.network)
        return replace(self._torch_recognizer, network=network)

    def _embed_aligned_face(self, aligned_face: Pixels) -> NDArray[np.float32]:
        embedding = self._arcface.get_feat(np.ascontiguousarray(aligned_face[..., ::-1])).ravel()
        norm = np.linalg.norm(embedding)
        if not 0 < norm < np.inf:
            raise InvalidModelError(
                f"{self.path} returned an embedding of norm {norm}; the file may be corrupt.",
                code=ModelErrorCode.INVALID_EMBEDDING,
            )
        return embedding / norm

    @cached_property
    def _torch_recognizer(self) -> "DifferentiableRecognizer":
        """The network on torch, checked against onnxruntime on random images."""
        probes = np.random.default_rng(0).integers(0, 256, (2, ALIGNED_SIZE, ALIGNED_SIZE, 3), np.uint8)
        expected = np.stack([self._embed_aligned_face(probe) for probe in probes])
        with wrap_errors(f"{self.path} cannot be differentiated", NotDifferentiableError), torch.no_grad():
            recognizer = DifferentiableRecognizer(
                self, OnnxGraph(self.path), self._arcface.input_mean, self._arcface.input_std
            )
            actual = recognizer.embed_aligned_faces(torch.stack([pixels_to_tensor(probe) for probe in probes])).numpy()
        # `not >=` also rejects NaN.
        if actual.shape != expected.shape or not (actual * expected).sum(1).min() >= MIN_BACKEND_AGREEMENT:
            raise NotDifferentiableError(
                f"{self.path} cannot be differentiated: torch and onnxruntime disagree on its output.",
                code=ModelErrorCode.OUTPUT_MISMATCH,
            )
        return recognizer


@dataclass(frozen=True, eq=False)
class DifferentiableRecognizer:
    """A recogniser on torch. Aligned faces are `[3, ALIGNED_SIZE, ALIGNED_SIZE]` in [0, 1].

    Attributes:
        recognizer: The same model on onnxruntime.
        network: The interpreted graph.
        mean_levels: The input mean, in 8-bit levels.
        std_levels: The input standard deviation, in 8-bit levels.
    """

    recognizer: FaceRecognizer
    network: OnnxGraph
    mean_levels: float
    std_levels: float

    def embed_aligned_faces(self, aligned_faces: Tensor, smooth_gradient: bool = False) -> Tensor:
        """Return unit-norm embeddings, `[batch, dimension]`. `smooth_gradient` changes only the backward pass."""
        batch = self._normalize_input(aligned_faces)
        if batch.device.type == "cpu":  # CPU convolutions are much faster in this memory format.
            batch = batch.contiguous(memory_format=torch.channels_last)
        return normalize(self.network(batch, smooth_gradient))

    def compute_similarity(
        self, aligned_faces: Tensor, target_embeddings: Tensor, smooth_gradient: bool = False
    ) -> Tensor:
        """Return the cosine similarity, `[batch]`, of each face to its row of the unit-norm `target_embeddings`."""
        embeddings = self.embed_aligned_faces(aligned_faces, smooth_gradient)
        return (embeddings * copy_to_device_async(target_embeddings, aligned_faces.device)).sum(1)

    @torch.enable_grad()
    def compute_grad_cam(self, aligned_face: Tensor, target_embedding: Tensor) -> tuple[Tensor, float]:
        """Attribute the similarity of one face to positions in the last feature map.

        Unlike in the original Grad-CAM, gradients are not averaged spatially, because a recogniser's head has
        separate weights for each position.

        Returns:
            The heatmap, `[height, width]` in [0, 1], and the cosine similarity to `target_embedding`.
        """
        values = self.network.evaluate_nodes(self._normalize_input(aligned_face[None]).requires_grad_())
        feature_maps = [
            value for value in values.values() if value.ndim == 4 and value.shape[-1] > 1 and value.requires_grad
        ]
        features = feature_maps[-1]
        embedding = values[self.network.output_name].flatten()
        # The norm is detached, since its gradient would cancel the mean of the heatmap.
        similarity = embedding @ target_embedding / embedding.detach().norm()
        (gradient,) = torch.autograd.grad(similarity, features)
        heatmap = (gradient * features.detach()).sum(1)[0].relu()
        return heatmap / heatmap.max().clamp(min=1e-12), similarity.item()

    def _normalize_input(self, aligned_faces: Tensor) -> Tensor:
        return (aligned_faces * 255 - self.mean_levels) / self.std_levels
