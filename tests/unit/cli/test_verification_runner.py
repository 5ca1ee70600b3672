from types import SimpleNamespace

import pytest

from haa_engine import Verdict, VerdictLevel, VerdictReason, VerifiedThreat
from haa_engine.cli.verification_runner import EXIT_CODE_BY_VERDICT, select_overall_level
from haa_engine.evaluation.verdict import NOT_TESTED_VERDICT

PROTECTED = Verdict(VerdictLevel.PROTECTED, VerdictReason.NO_MATCH)
NOT_PROTECTED = Verdict(VerdictLevel.NOT_PROTECTED, VerdictReason.STRONG_MATCH)
INCONCLUSIVE = Verdict(VerdictLevel.INCONCLUSIVE, VerdictReason.NO_READABLE_FACE)


def test_every_level_has_its_documented_exit_code():
    assert {level.value: EXIT_CODE_BY_VERDICT[level] for level in VerdictLevel} == {
        "protected": 0,
        "not protected": 3,
        "partly protected": 4,
        "not tested": 5,
        "inconclusive": 6,
        "self-graded": 7,
        "demo": 8,
    }


@pytest.mark.parametrize(
    ("requested_verdict", "other_verdict", "expected_level"),
    [
        (PROTECTED, PROTECTED, VerdictLevel.PROTECTED),
        (PROTECTED, NOT_TESTED_VERDICT, VerdictLevel.PROTECTED),
        (PROTECTED, NOT_PROTECTED, VerdictLevel.NOT_PROTECTED),
        (PROTECTED, INCONCLUSIVE, VerdictLevel.INCONCLUSIVE),
        (NOT_TESTED_VERDICT, PROTECTED, VerdictLevel.NOT_TESTED),
    ],
)
def test_overall_level_is_worst_of_requested_and_tested_threats(requested_verdict, other_verdict, expected_level):
    threats = {VerifiedThreat.FINE_TUNING: requested_verdict, VerifiedThreat.FACE_SWAP: other_verdict}
    assert select_overall_level(SimpleNamespace(threats=threats, verdict=requested_verdict)) is expected_level
