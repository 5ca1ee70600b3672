"""Point estimates with 95% confidence intervals."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from scipy import stats


@dataclass(frozen=True)
class Estimate:
    """A value with its 95% confidence interval. The bounds are infinite if there were too few samples."""

    value: float
    low: float
    high: float

    def __str__(self) -> str:
        if math.isfinite(self.low):
            return f"{self.value:.2f} ({self.low:.2f} to {self.high:.2f})"
        return f"{self.value:.2f}"


def estimate_mean(values: Sequence[float]) -> Estimate:
    """Return the mean of at least one value, with Student's t interval."""
    mean = fmean(values)
    margin = float(stats.t.ppf(0.975, len(values) - 1) * stats.sem(values)) if len(values) > 1 else math.inf
    return Estimate(mean, mean - margin, mean + margin)


def estimate_proportion(count: int, total: int) -> Estimate:
    """Return count / total with the Wilson interval, which keeps a nonzero width at 0% and 100%."""
    interval = stats.binomtest(count, total).proportion_ci(method="wilson")
    return Estimate(count / total, float(interval.low), float(interval.high))


def subtract_estimates(first: Estimate, second: Estimate) -> Estimate:
    """Return first - second, assuming independent estimates with symmetric intervals."""
    difference = first.value - second.value
    margin = math.hypot(first.high - first.value, second.high - second.value)
    return Estimate(difference, difference - margin, difference + margin)
