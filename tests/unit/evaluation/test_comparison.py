import pytest

from haa_engine.evaluation.comparison import Comparison, ComparisonOutcome
from haa_engine.evaluation.measurement import Measurement


@pytest.mark.parametrize(
    ("clean", "protected", "expected"),
    [
        ([0.7, 0.7], [None, 0.4], ComparisonOutcome.STILL_RECOGNIZED),
        ([0.1], [0.7], ComparisonOutcome.STILL_RECOGNIZED),
        ([0.3, None], [0.0, None], ComparisonOutcome.CONTROL_NOT_RECOGNIZED),
        ([0.7, None], [0.3, None], ComparisonOutcome.NOT_RECOGNIZED),
    ],
)
def test_outcome_depends_on_any_match(clean, protected, expected):
    assert Comparison(Measurement(clean), Measurement(protected)).outcome is expected
