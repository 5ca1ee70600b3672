"""The raw results of both attacks, and their summary statistics.

Reports and experiment results store these dataclasses by field name.
"""

import math
from dataclasses import dataclass, field
from enum import StrEnum

from .judges import DINO_JUDGE_NAME
from .statistics import Estimate, estimate_mean, estimate_proportion

NOT_MEASURED = "not measured"
METRIC_LABELS = {
    "fdsr": "Pictures with a face (FDSR)",
    "face_similarity": "Face similarity",
    "face_similarity_detected": "Face similarity where a face was found",
    "dino_similarity": "DINO similarity of the face",
    "image_reward": "ImageReward",
    "fid": "FID",
}


@dataclass(frozen=True)
class Measurement:
    """Scores of one set of generated images.

    Attributes:
        similarities: The recognizer's cosine similarity for each image, or None where no face was detected.
            Empty if there is no recognizer.
        rewards: ImageReward for each image, if measured.
        fid: FID between the images and the reference photos, if measured.
        by_judge: Like `similarities`, for every other judge by name.
    """

    similarities: list[float | None]
    rewards: list[float] | None = None
    fid: float | None = None
    by_judge: dict[str, list[float | None]] = field(default_factory=dict)

    @property
    def detected_similarities(self) -> list[float]:
        return [similarity for similarity in self.similarities if similarity is not None]

    @property
    def fdsr(self) -> Estimate:
        """The face detection success rate."""
        return estimate_proportion(len(self.detected_similarities), len(self.similarities))

    @property
    def face_similarity(self) -> Estimate:
        """The mean similarity as the paper defines it: an image without a face counts as 0."""
        return estimate_mean([similarity or 0.0 for similarity in self.similarities])

    @property
    def dino_similarity(self) -> Estimate | None:
        return self.estimate_similarity(DINO_JUDGE_NAME)

    def estimate_similarity(self, judge_name: str) -> Estimate | None:
        """Return a judge's mean over the images that it scored, or None if it scored none."""
        scores = [score for score in self.by_judge.get(judge_name, ()) if score is not None]
        return estimate_mean(scores) if scores else None

    def compute_metrics(self) -> dict[str, Estimate | None]:
        """Return every metric of `METRIC_LABELS` by key, with None for those that were not measured."""
        if not self.similarities:
            return dict.fromkeys(METRIC_LABELS)
        detected = self.detected_similarities
        return {
            "fdsr": self.fdsr,
            "face_similarity": self.face_similarity,
            "face_similarity_detected": estimate_mean(detected) if detected else None,
            "dino_similarity": self.dino_similarity,
            "image_reward": estimate_mean(self.rewards) if self.rewards else None,
            "fid": None if self.fid is None else Estimate(self.fid, -math.inf, math.inf),
        }

    def format_lines(self) -> list[str]:
        return [f"{METRIC_LABELS[key]}: {value or NOT_MEASURED}" for key, value in self.compute_metrics().items()]


class SwapCondition(StrEnum):
    """What happened to the photos before a face swapper read them."""

    AS_SAVED = "as saved"
    POSTED = "posted"
    EDITED = "edited"

    @property
    def averaged_key(self) -> str:
        """The key in a `SwapReading` for embeddings that were averaged over each person's photos."""
        return f"{self.value}, averaged"


@dataclass(frozen=True)
class FaceReading:
    """One judge's result for one face of the protected photos, under the `SwapCondition` that is worst for it.

    Attributes:
        photo: The name of the protected photo.
        number: The face's 1-based position from the left, with the photo turned upright.
        face_count: The number of faces in the photo.
        similarity: The face's similarity to its person.
        averaged_similarity: The similarity of the mean embedding of its person's faces.
    """

    photo: str
    number: int
    face_count: int
    similarity: float
    averaged_similarity: float

    @property
    def label(self) -> str:
        if self.face_count == 1:
            return self.photo
        return f"{self.photo}, face {self.number} of {self.face_count} from the left"


@dataclass(frozen=True)
class SwapReading:
    """The similarities that a face swapper with one judge's embeddings would get.

    Attributes:
        judge: The judge's name.
        clean: For each `SwapCondition`, the highest similarity of any face in the clean photos to its person, and
            under the condition's `averaged_key` the highest of any person's mean embedding.
        protected: The same for the protected photos.
        aimed_at: Whether the protection was optimized against this judge; None if unknown.
        faces: The result for each face. Every judge has the same faces in the same order.
    """

    judge: str
    clean: dict[str, float]
    protected: dict[str, float]
    aimed_at: bool | None = False
    faces: list[FaceReading] = field(default_factory=list)

    @property
    def max_clean_similarity(self) -> float:
        return max(self.clean.values())

    @property
    def max_protected_similarity(self) -> float:
        return max(self.protected.values())

    @property
    def label(self) -> str:
        if self.aimed_at is None:
            return f"{self.judge} (the protection may have aimed at it)"
        return f"{self.judge} (the protection aimed at it)" if self.aimed_at else self.judge

    def __str__(self) -> str:
        cells = (f"{key} {value:.2f} (clean {self.clean[key]:.2f})" for key, value in self.protected.items())
        return f"{self.label}: {'; '.join(cells)}"
