import pytest

from haa_engine.evaluation.statistics import estimate_mean, estimate_proportion


def test_estimate_mean_matches_student_t_table():
    assert estimate_mean([1, 2, 3]).high == pytest.approx(2 + 4.303 / 3**0.5, abs=1e-3)


def test_estimate_proportion_matches_wilson_table():
    assert estimate_proportion(0, 10).high == pytest.approx(0.2775, abs=1e-3)
