import pytest

from haa_engine.evaluation.measurement import Measurement
from haa_engine.experiments.gain import GainTrial, estimate_gain_removed


def create_trial(clean, protected, untrained):
    similarities = (clean, protected, untrained)
    return GainTrial(*(Measurement([0.0, 0.0], by_judge={"dlib": [value, value]}) for value in similarities))


def test_estimate_gain_removed_divides_by_mean_gain():
    estimate = estimate_gain_removed([create_trial(0.6, 0.5, 0.2), create_trial(0.4, 0.2, 0.2)], "dlib")
    assert estimate.value == pytest.approx(0.5)
    assert estimate.low < 0.5 < estimate.high


def test_estimate_gain_removed_is_negative_if_protection_helps_attacker():
    assert estimate_gain_removed([create_trial(0.6, 0.7, 0.2)], "dlib").value == pytest.approx(-0.25)


@pytest.mark.parametrize(
    "trials",
    [
        pytest.param([], id="no trial"),
        pytest.param([create_trial(0.24, 0.0, 0.2)], id="gain below minimum"),
        pytest.param([create_trial(0.1, 0.0, 0.2)], id="negative gain"),
        pytest.param([create_trial(0.6, 0.3, 0.2), create_trial(0.6, None, 0.2)], id="no face detected"),
    ],
)
def test_estimate_gain_removed_is_none_without_measurable_gain(trials):
    assert estimate_gain_removed(trials, "dlib") is None
