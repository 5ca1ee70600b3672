from itertools import accumulate

import pytest

from haa_engine.cli.remaining_time import RemainingTimeEstimator

STEP_SECONDS_BY_JOB = {
    "slow first step": [40] + [0.13] * 99,
    "slow first steps": [20, 10, 5, 2] + [0.5] * 96,
    "slow start of a long job": [6] * 12 + [0.5] * 988,
    "periodic expensive terms": [9.5, 6.1, 3.9, 3.9] * 25,
    "pause after each batch": ([1] * 100 + [30]) * 5,
    "few long steps": [300, 60, 70, 50, 60, 65, 55, 60],
}


def collect_estimates(step_seconds):
    """Return the estimated and the true remaining seconds after each step that has an estimate."""
    estimator = RemainingTimeEstimator()
    estimator.record_progress(0, 0)
    estimates = []
    for done, seconds in enumerate(accumulate(step_seconds), 1):
        estimator.record_progress(seconds, done)
        remaining_time = estimator.estimate_remaining_time(seconds, len(step_seconds))
        if remaining_time is not None:
            estimates.append((remaining_time.total_seconds(), sum(step_seconds[done:])))
    return estimates


@pytest.mark.parametrize("job_name", STEP_SECONDS_BY_JOB)
def test_estimates_are_within_factor_of_two(job_name):
    estimates = collect_estimates(STEP_SECONDS_BY_JOB[job_name])
    assert estimates
    # In a job's last minute, one pause or the rounding to seconds outweighs the rate.
    for estimated_seconds, true_seconds in [estimates[0], *(pair for pair in estimates if pair[1] > 60)]:
        assert true_seconds / 2 <= estimated_seconds <= true_seconds * 2


@pytest.fixture
def steady_estimator():
    estimator = RemainingTimeEstimator()
    for done in range(31):
        estimator.record_progress(done, done)
    assert estimator.estimate_remaining_time(30, 100).total_seconds() == 70
    return estimator


def test_estimate_is_withdrawn_while_stage_stalls(steady_estimator):
    assert steady_estimator.estimate_remaining_time(90, 100) is None


def test_estimate_is_withdrawn_when_stage_restarts(steady_estimator):
    steady_estimator.record_progress(31, 0)
    assert steady_estimator.estimate_remaining_time(31, 100) is None


def test_estimate_requires_total(steady_estimator):
    assert steady_estimator.estimate_remaining_time(30, None) is None
