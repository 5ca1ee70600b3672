"""Reconciles the faces that a caller selects with those that the detector finds."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

from ..models.face.detection import Face, compute_intersection_over_minimum, compute_intersection_over_union

# A given box stands for a detected face from this intersection over the smaller area, so a loose box matches.
MIN_MATCH_OVERLAP = 0.5


@dataclass(frozen=True)
class FaceSelection:
    """The faces of one photo.

    Attributes:
        targets: The faces to protect.
        untouched: The faces whose pixels must not change.
        omitted: The detected faces that are in neither list.
        checked: The faces that the final check reads: each target as the detector sees it, then `omitted`. A check
            at the caller's own boxes would confirm a wrong box.
    """

    targets: list[Face]
    untouched: list[Face]
    omitted: list[Face]
    checked: list[Face]

    @property
    def quarter_turns(self) -> int:
        """The models expect upright faces, so a photo is optimized in the orientation of its largest target."""
        return self.targets[0].quarter_turns if self.targets else 0


def select_faces(detected: Sequence[Face], given: Sequence[Face] | None, untouched: Sequence[Face]) -> FaceSelection:
    """Match the caller's faces with the detected ones.

    Args:
        detected: The faces that the detector found; empty if it did not run.
        given: The faces to protect; None selects every detected face that is not untouched.
        untouched: The faces to leave unchanged.
    """
    matches = _match_faces([*(given or ()), *untouched], detected)
    unmatched = [face for index, face in enumerate(detected) if index not in matches.values()]
    if given is None:
        return FaceSelection(unmatched, list(untouched), [], unmatched)
    checked = [detected[matches[index]] if index in matches else face for index, face in enumerate(given)]
    return FaceSelection(list(given), list(untouched), unmatched, checked + unmatched)


def _match_faces(given: Sequence[Face], detected: Sequence[Face]) -> dict[int, int]:
    """Map indices in `given` to indices in `detected`, one to one, the best overlap first."""
    pairs = [
        (compute_intersection_over_union(given_face.box, detected_face.box), given_index, detected_index)
        for (given_index, given_face), (detected_index, detected_face) in product(enumerate(given), enumerate(detected))
        if compute_intersection_over_minimum(given_face.box, detected_face.box) >= MIN_MATCH_OVERLAP
    ]
    matches: dict[int, int] = {}
    for _, given_index, detected_index in sorted(pairs, reverse=True):
        if given_index not in matches and detected_index not in matches.values():
            matches[given_index] = detected_index
    return matches
