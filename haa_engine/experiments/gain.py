"""The fraction of the attacker's gain in similarity that a protection removes."""

from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from ..evaluation.measurement import Measurement
from ..evaluation.statistics import Estimate, estimate_mean

# Below this cosine similarity, a judge's noise would pass for a gain, and any fraction of it for protection.
MIN_GAIN = 0.05


class GainTrial(NamedTuple):
    """One cell's measurements after fine-tuning on clean photos, on protected photos, and with no fine-tuning."""

    clean: Measurement
    protected: Measurement
    untrained: Measurement


def estimate_gain_removed(trials: Sequence[GainTrial], judge_name: str) -> Estimate | None:
    """Estimate `(clean - protected) / mean(clean - untrained)` over trials, from one judge's similarities.

    Returns:
        The mean with its 95% interval: 0 is as with clean photos, and 1 as with no fine-tuning. None if there is no
        trial, the judge scored no image of some measurement, or the mean gain is below `MIN_GAIN`.
    """
    gains = []
    reductions = []
    for trial in trials:
        clean, protected, untrained = (measurement.estimate_similarity(judge_name) for measurement in trial)
        if clean is None or protected is None or untrained is None:
            return None
        gains.append(clean.value - untrained.value)
        reductions.append(clean.value - protected.value)
    if not gains or (mean_gain := fmean(gains)) < MIN_GAIN:
        return None
    return estimate_mean([reduction / mean_gain for reduction in reductions])
