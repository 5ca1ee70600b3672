"""Estimation of the time that a running stage still needs."""

from bisect import bisect_left
from datetime import timedelta
from operator import attrgetter
from typing import NamedTuple

MIN_OBSERVED_SECONDS = 10
MIN_OBSERVED_FRACTION = 0.03
MIN_SAMPLE_COUNT = 4
MAX_RATE_RATIO = 1.5


class ProgressSample(NamedTuple):
    seconds: float
    done: float


class RemainingTimeEstimator:
    """Extrapolates the rate of one stage, once that rate is steady.

    The first steps also load models and select kernels, which can take 70 times as long as a later step, and rich's
    own estimate includes them. This one starts at the first advance, discards the first third of the time since then,
    and requires the rates of the other two thirds to agree within `MAX_RATE_RATIO`.
    """

    def __init__(self) -> None:
        self._initial_done: float | None = None
        self._samples: list[ProgressSample] = []

    def record_progress(self, seconds: float, done: float) -> None:
        """Record that `done` units were complete at the monotonic time `seconds`. A decrease restarts the stage."""
        last_done = self._samples[-1].done if self._samples else self._initial_done
        if last_done is None or done < last_done:
            self._initial_done = done
            self._samples.clear()
        elif done > last_done:
            self._samples.append(ProgressSample(seconds, done))

    def estimate_remaining_time(self, seconds: float, total: float | None) -> timedelta | None:
        """Return the time from `seconds` until `total` units are done, or None while the rate is not steady."""
        if not total or len(self._samples) < MIN_SAMPLE_COUNT:
            return None
        first, last = self._samples[0], self._samples[-1]
        observed_seconds = seconds - first.seconds
        if observed_seconds < MIN_OBSERVED_SECONDS or last.done - first.done < MIN_OBSERVED_FRACTION * total:
            return None
        interval_seconds = observed_seconds / 3
        done_at_one_third = self._interpolate_done(first.seconds + interval_seconds)
        done_at_two_thirds = self._interpolate_done(first.seconds + 2 * interval_seconds)
        smaller_advance, larger_advance = sorted(
            [done_at_two_thirds - done_at_one_third, last.done - done_at_two_thirds]
        )
        if last.done >= total or not smaller_advance or larger_advance > MAX_RATE_RATIO * smaller_advance:
            return None
        rate = (last.done - done_at_one_third) / (2 * interval_seconds)
        return timedelta(seconds=round((total - last.done) / rate))

    def _interpolate_done(self, seconds: float) -> float:
        index = bisect_left(self._samples, seconds, key=attrgetter("seconds"))
        if index == len(self._samples):
            return self._samples[-1].done
        before, after = self._samples[index - 1], self._samples[index]
        fraction = (seconds - before.seconds) / (after.seconds - before.seconds)
        return before.done + fraction * (after.done - before.done)
