"""Rounds of extra steps for the photos that the main optimization leaves too weak."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from enum import StrEnum

from ..models.face.thresholds import TARGET_SIMILARITY
from .losses.base import TargetThreat
from .marks import WeaknessCause
from .method import Method
from .result import Protected

# A round has this fraction of the method's steps, at this fraction of its step size.
ROUND_STEP_FRACTION = 0.25
ROUND_STEP_SCALE = 0.75
# Concentration limits the change more than the number of steps does, so each round multiplies it by this.
ROUND_CONCENTRATION_SCALE = 0.8
MIN_STEP_FRACTION = 0.001  # The lowest valid `step_fraction`.
# All rounds together have at most this multiple of the method's steps.
MAX_EXTRA_STEP_FACTOR = 2
# A round helped if it reduced the shortfall by this much.
MIN_SHORTFALL_DECREASE = 0.01

_SCORE_CAUSES = (WeaknessCause.DECISIVE_SCORE, WeaknessCause.ALL_SCORES, WeaknessCause.SMALL_CHANGE)


class RoundKind(StrEnum):
    """The terms of a round, in order of precedence. The values are the progress stages."""

    ALL_TERMS = "Strengthening"
    FACE_SWAP_TERMS = "Finishing faces"


# Takes the kind, the round's method, the photos' indices and the 0-based round; returns those photos' new results.
RunRound = Callable[[RoundKind, Method, list[int], int], list[Protected]]


@dataclass
class _PhotoProgress:
    """The perturbation always continues from `latest`, while `best` is what the job returns."""

    latest: Protected
    best: Protected
    exhausted_kinds: set[RoundKind] = field(default_factory=set)

    def select_kind(self) -> RoundKind | None:
        kinds = (kind for kind in RoundKind if kind not in self.exhausted_kinds)
        return next((kind for kind in kinds if compute_shortfall(self.latest, kind) > 0), None)

    def record_round(self, kind: RoundKind, result: Protected) -> None:
        shortfall = compute_shortfall(result, kind)
        if shortfall > 0 and shortfall > compute_shortfall(self.latest, kind) - MIN_SHORTFALL_DECREASE:
            self.exhausted_kinds.add(kind)
        self.latest = result
        self.best = min(result, self.best, key=_rank_result)


def strengthen_results(results: Sequence[Protected], method: Method, run_round: RunRound) -> list[Protected]:
    """Run rounds on each photo while they reduce its shortfall, and return the best result of each.

    A method that has neither a face-swap term nor `posting` keeps its published schedule, as do controls and the demo.
    """
    is_adaptive = TargetThreat.FACE_SWAP in method.threats or method.viewing.posting
    if not is_adaptive or any(result.disclaimer for result in results):
        return list(results)
    photos = [_PhotoProgress(result, result) for result in results]
    step_count = math.ceil(ROUND_STEP_FRACTION * method.step_rule.steps)
    for round_index in range(MAX_EXTRA_STEP_FACTOR * method.step_rule.steps // step_count):
        selected_kinds = [photo.select_kind() for photo in photos]
        for kind in RoundKind:
            indices = [index for index, selected_kind in enumerate(selected_kinds) if selected_kind is kind]
            if indices:
                round_method = _create_round_method(method, kind, step_count, round_index)
                new_results = run_round(kind, round_method, indices, round_index)
                for index, result in zip(indices, new_results, strict=True):
                    photos[index].record_round(kind, result)
    return [photo.best for photo in photos]


def compute_shortfall(result: Protected, kind: RoundKind) -> float:
    """Return how far `result` is from what rounds of `kind` aim at; 0 if it needs none."""
    if kind is RoundKind.FACE_SWAP_TERMS:
        if TargetThreat.FACE_SWAP not in result.method.threats:
            return 0
        return sum(
            max(
                0,
                max(saved.values(), default=0) - TARGET_SIMILARITY,
                max(posted.values(), default=0) - TARGET_SIMILARITY,
            )
            for index, (saved, posted) in enumerate(zip(result.likenesses, result.posted_likenesses, strict=True))
            if index not in result.omitted_face_indices
        )
    warning_count = sum(warning.cause in _SCORE_CAUSES for warning in result.warnings)
    if not warning_count:
        return 0
    return warning_count + sum(change.shortfall for change in result.score_changes if change.is_decisive)


def _rank_result(result: Protected) -> tuple[bool, float]:
    return result.is_too_weak, sum(compute_shortfall(result, kind) for kind in RoundKind)


def _create_round_method(method: Method, kind: RoundKind, step_count: int, round_index: int) -> Method:
    step_fraction = max(ROUND_STEP_SCALE * method.step_rule.step_fraction, MIN_STEP_FRACTION)
    concentration = method.step_rule.concentration * ROUND_CONCENTRATION_SCALE ** (round_index + 1)
    method = method.but(steps=step_count, step_fraction=step_fraction, concentration=concentration, random_start=0.0)
    if kind is RoundKind.ALL_TERMS:
        return method
    # The check also reads a posted copy, so these steps simulate posting even if the method does not.
    return method.but(
        terms=[term for term in method.active_terms if term.threat is TargetThreat.FACE_SWAP], posting=True
    )
