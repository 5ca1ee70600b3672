"""Comparing two sets of images of unknown origin, such as an image editor's results from a clean and a protected photo.

Nothing shows that both sets were made alike, or from which photos, so there is no verdict. An image that matches the
person is still evidence against the protection, but the absence of a match is no evidence for it.
"""

from dataclasses import dataclass
from enum import StrEnum

from ..models.face.thresholds import STRONG_MATCH_SIMILARITY
from .measurement import Measurement


class ComparisonOutcome(StrEnum):
    STILL_RECOGNIZED = "still_recognized"
    CONTROL_NOT_RECOGNIZED = "control_not_recognized"
    NOT_RECOGNIZED = "not_recognized"


_CONCLUSIONS = {
    ComparisonOutcome.STILL_RECOGNIZED: "Whatever made them can still forge this face.",
    ComparisonOutcome.CONTROL_NOT_RECOGNIZED: "The forgery failed without any protection, so this says nothing.",
    ComparisonOutcome.NOT_RECOGNIZED: (
        "That does not prove protection: nothing shows that both sides were made alike, and a person may see a "
        "likeness that face recognition misses. Compare the pictures yourself."
    ),
}


@dataclass(frozen=True)
class Comparison:
    """The measurements of the images that are said to come from the clean and from the protected photos."""

    clean: Measurement
    protected: Measurement

    @property
    def outcome(self) -> ComparisonOutcome:
        if _count_matches(self.protected):
            return ComparisonOutcome.STILL_RECOGNIZED
        if _count_matches(self.clean):
            return ComparisonOutcome.NOT_RECOGNIZED
        return ComparisonOutcome.CONTROL_NOT_RECOGNIZED

    def __str__(self) -> str:
        protected, clean = (
            f"{_count_matches(measurement)} of {len(measurement.similarities)}"
            for measurement in (self.protected, self.clean)
        )
        return (
            f"The person is recognised in {protected} pictures on the protected side, and in {clean} on the clean "
            f"side. {_CONCLUSIONS[self.outcome]}"
        )


def _count_matches(measurement: Measurement) -> int:
    return sum(similarity >= STRONG_MATCH_SIMILARITY for similarity in measurement.detected_similarities)
