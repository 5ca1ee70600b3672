"""Judges: networks that score how similar a face is to a person's reference faces."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from importlib import metadata, util
from typing import TYPE_CHECKING, Protocol

import numpy as np
from numpy.typing import NDArray

from ..images.geometry import compute_face_window, crop_and_resize
from ..images.photo import Pixels
from ..models.face.detection import Face
from ..runtime.commands import format_pip_command
from ..runtime.errors import DependencyError

if TYPE_CHECKING:
    from ..models.dino import Dino
    from ..models.face.recognizer import FaceRecognizer

type Embedding = NDArray[np.float32]

# Keys of `Measurement.by_judge`, which reports and experiment results store.
DINO_JUDGE_NAME = "dino"
DLIB_JUDGE_NAME = "dlib"
# The crop's side over the face's. It is tight, so that a damaged background does not count as a damaged face.
DINO_CROP_SCALE = 1.1


class Judge(Protocol):
    """The interface of a judge, including those passed to `verify_photos(judges=...)`."""

    @property
    def name(self) -> str:
        """The judge's key in measurements and reports."""

    def describe(self, pixels: Pixels, face: Face) -> Embedding:
        """Return the embedding of `face` in a uint8 image of shape (height, width, 3)."""

    def likeness(self, embedding: Embedding, references: Sequence[Embedding], /) -> float:
        """Return the similarity of `embedding` to one person's `references`. Higher is closer; the maximum is 1."""


@dataclass(frozen=True)
class RecognizerJudge:
    """Cosine similarity to the mean reference, by an ArcFace-style recognizer.

    With `aliased`, a face is aligned directly from the full-size photo without a low-pass filter, as face swappers do.
    """

    recognizer: FaceRecognizer
    aliased: bool = False

    @property
    def name(self) -> str:
        return self.recognizer.name

    def describe(self, pixels: Pixels, face: Face) -> Embedding:
        return self.recognizer.embed_face(pixels, face, self.aliased)

    def likeness(self, embedding: Embedding, references: Sequence[Embedding]) -> float:
        centroid = np.mean(references, axis=0)
        return float(embedding @ centroid / (np.linalg.norm(embedding) * np.linalg.norm(centroid)))


@dataclass(frozen=True)
class DinoJudge:
    """Mean cosine similarity of DINOv2 features, which still match where only the recognizer is fooled.

    Other people's faces score high too, so the value is meaningful only relative to a control.
    """

    dino: Dino
    name: str = DINO_JUDGE_NAME

    def describe(self, pixels: Pixels, face: Face) -> Embedding:
        from ..models.dino import DINO_IMAGE_SIZE  # Deferred, because it imports torch.

        window = compute_face_window(face.box, pixels.shape[1], pixels.shape[0], DINO_CROP_SCALE)
        return self.dino.embed_image(crop_and_resize(pixels, window, DINO_IMAGE_SIZE))

    def likeness(self, embedding: Embedding, references: Sequence[Embedding]) -> float:
        return float(embedding @ np.mean(references, axis=0))


class DlibJudge:
    """1 minus the Euclidean distance to the mean reference, by dlib's recognizer and aligner, which no loss targets."""

    name = DLIB_JUDGE_NAME

    def __init__(self) -> None:
        self.require_installed()
        import dlib

        # Importing face_recognition_models requires pkg_resources, which setuptools has removed.
        directory = metadata.distribution("face_recognition_models").locate_file("face_recognition_models/models")
        self.model_directory = directory
        self._create_rectangle = dlib.rectangle
        self._predict_landmarks = dlib.shape_predictor(f"{directory}/shape_predictor_5_face_landmarks.dat")
        self._network = dlib.face_recognition_model_v1(f"{directory}/dlib_face_recognition_resnet_model_v1.dat")

    @staticmethod
    def require_installed() -> None:
        """Raise DependencyError unless dlib and its model files are installed."""
        if not (util.find_spec("dlib") and util.find_spec("face_recognition_models")):
            command = format_pip_command("install", "dlib-bin", "face-recognition-models")
            raise DependencyError(f"The judge dlib needs: {command}")

    def describe(self, pixels: Pixels, face: Face) -> Embedding:
        pixels = np.array(pixels)
        landmarks = self._predict_landmarks(pixels, self._create_rectangle(*map(round, face.box)))
        return np.array(self._network.compute_face_descriptor(pixels, landmarks), np.float32)

    def likeness(self, embedding: Embedding, references: Sequence[Embedding]) -> float:
        return 1 - float(np.linalg.norm(embedding - np.mean(references, axis=0)))
