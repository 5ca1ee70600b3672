"""Scoring generated images against a person's reference photos."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import torch

from ..images.geometry import compute_center_window, crop_center_square
from ..images.photo import Photo
from ..images.rotation import rotate_photo
from ..images.tensors import pixels_to_tensor
from ..models import perceptual
from ..models.catalog.store import format_download_command
from ..models.errors import MissingModelError
from ..models.facade import Models
from ..models.face.detection import Face
from ..models.loading import load_detector, load_dino, load_recognizer, load_reward
from ..runtime.device import Runtime
from ..runtime.progress import ProgressCallback, track_progress
from .errors import NonFiniteMetricError, NoReferenceFaceError
from .identity_clusters import IdentityClusters
from .judges import DINO_JUDGE_NAME, DinoJudge, Embedding, Judge, RecognizerJudge
from .measurement import Measurement

if TYPE_CHECKING:
    from ..models.reward import RewardModel  # It imports transformers, which the attack `swap` does not need.

INCEPTION_SIZE = 299


class MetricSuite:
    """Face similarity, and DINO similarity, ImageReward and FID where their models are available.

    Scoring catches no exception, so a failure is never counted as "no face".

    Args:
        models: The detector, the judging recognizer and the optional models.
        reference: Real photos, or their clusters. The main identity is the person to compare with.
        runtime: The device and precision.
        on_progress: Called for each photo or image.
        extra_judges: Scored in addition to the recognizer and DINO.
        search_all_orientations: Also find small and tilted faces, which an edited photo can have.

    Attributes:
        detector: The face detector.
        recognizer: The judging recognizer.
        notes: For the report: unusable reference photos, and metrics that are not measured.

    Raises:
        NoReferenceFaceError: No reference photo has a detectable face.
    """

    def __init__(
        self,
        models: Models,
        reference: Sequence[Photo] | IdentityClusters,
        runtime: Runtime,
        on_progress: ProgressCallback,
        extra_judges: Sequence[Judge] = (),
        search_all_orientations: bool = False,
    ) -> None:
        self._search_all_orientations = search_all_orientations
        self._on_progress = on_progress
        self.detector = load_detector(models, runtime.device)
        self.recognizer = load_recognizer(models)
        if not isinstance(reference, IdentityClusters):
            reference = IdentityClusters(reference, self.detector, self.recognizer, on_progress)
        if not reference.main_observations:
            raise NoReferenceFaceError("No face was found in any reference photo, so similarity cannot be measured.")

        self.notes: list[str] = []
        if names := reference.list_photos_without_face():
            self.notes.append(f"No face was found in the reference photos {', '.join(names)}.")
        if names := reference.list_photos_of_others():
            self.notes.append(f"Somebody else is in the reference photos {', '.join(names)}.")

        self._judges: list[Judge] = [RecognizerJudge(self.recognizer), *extra_judges]
        try:
            self._judges.append(DinoJudge(load_dino(models)))
        except MissingModelError:
            self.notes.append(f"DINO similarity was not measured; it needs: {format_download_command('dino')}")
        self._references_by_judge = _embed_references(reference, self._judges)

        self._reward_model: RewardModel | None = None
        try:
            self._reward_model = load_reward(models, models.image_reward).copy_to_device(runtime)
        except MissingModelError:
            command = format_download_command("imagereward", "bert-vocabulary")
            self.notes.append(f"ImageReward was not measured; it needs: {command}")

        self._reference_squares = [crop_center_square(photo.pixels, INCEPTION_SIZE) for photo in reference.photos]
        self._fid: perceptual.Fid | None = None
        if len(reference.photos) < 2:
            self.notes.append("FID was not measured; it needs two reference photos")
        elif requirements := perceptual.describe_missing_requirements("fid", models.store):
            self.notes.append(f"FID was not measured; {requirements}")
        else:
            self._fid = perceptual.Fid(models.store, runtime.device)

    @property
    def reference_embedding(self) -> Embedding:
        """The recognizer's mean embedding of the person, with unit length."""
        centroid = np.mean(self._references_by_judge[0], axis=0)
        return centroid / np.linalg.norm(centroid)

    @torch.no_grad()
    def measure_images(self, images: Sequence[Photo], prompts: Sequence[str], stage: str = "Measuring") -> Measurement:
        """Score generated images.

        Args:
            images: At least one image, in the order of `prompts`, with equally many for each.
            prompts: Used by ImageReward only.
            stage: The stage name in progress reports.

        Raises:
            NonFiniteMetricError: ImageReward or FID is NaN or infinite.
        """
        scores_by_image = []
        rewards = []
        for index, image in enumerate(track_progress(stage, images, self._on_progress)):
            scores_by_image.append(self._score_identity(image))
            if self._reward_model:
                prompt = prompts[index * len(prompts) // len(images)]
                rewards.append(float(self._reward_model.score_images([pixels_to_tensor(image.pixels)], prompt)))
        fid = None
        if self._fid and len(images) > 1:
            squares = [crop_center_square(image.pixels, INCEPTION_SIZE) for image in images]
            fid = self._fid(squares, self._reference_squares)
        if not np.isfinite([*rewards, fid or 0]).all():
            raise NonFiniteMetricError("ImageReward or FID is NaN or infinite; a model file may be damaged.")
        similarities, *other_scores = map(list, zip(*scores_by_image, strict=True))
        by_judge = {judge.name: scores for judge, scores in zip(self._judges[1:], other_scores, strict=True)}
        return Measurement(similarities, rewards or None, fid, by_judge)

    def _score_identity(self, image: Photo) -> list[float | None]:
        """Return each judge's highest similarity over the image's faces, since an attacker needs only one match."""
        detected_faces = self.detector.detect_upright(image.pixels)
        if self._search_all_orientations:
            detected_faces += self.detector.detect(image.pixels)
        scores: list[float | None] = []
        for judge, references in zip(self._judges, self._references_by_judge, strict=True):
            faces = detected_faces
            # A forgery that only fools the detector is still usable, so DINO then scores the whole image.
            if not faces and judge.name == DINO_JUDGE_NAME:
                faces = [Face(compute_center_window(image.width, image.height, INCEPTION_SIZE), 0.0)]
            similarities = [judge.likeness(judge.describe(image.pixels, face), references) for face in faces]
            scores.append(max(similarities, default=None))
        return scores


def _embed_references(reference: IdentityClusters, judges: Sequence[Judge]) -> list[list[Embedding]]:
    """Return each judge's embeddings of the main identity's faces, rotated upright."""
    embeddings_by_judge: list[list[Embedding]] = [[] for _ in judges]
    for photo_index, face, _ in reference.main_observations:
        photo = reference.photos[photo_index]
        upright_pixels = rotate_photo(photo, face.quarter_turns).pixels
        upright_face = face.rotate(face.quarter_turns, photo.width, photo.height)
        for judge, embeddings in zip(judges, embeddings_by_judge, strict=True):
            embeddings.append(judge.describe(upright_pixels, upright_face))
    return embeddings_by_judge
