import re

import pytest

from haa_engine.evaluation.measurement import SwapReading
from haa_engine.evaluation.verdict import (
    NOT_TESTED_VERDICT,
    DinoOutcome,
    FaceSwapEvidence,
    FineTuningEvidence,
    Verdict,
    VerdictCaveat,
    VerdictLevel,
    VerdictReason,
)


def test_verdict_levels_are_documented_words():
    assert {Verdict(level, VerdictReason.NOT_RUN).word for level in VerdictLevel} == {
        "protected",
        "partly protected",
        "not protected",
        "inconclusive",
        "self-graded",
        "demo",
        "not tested",
    }


@pytest.mark.parametrize("caveat", VerdictCaveat)
def test_explanation_is_extended_by_caveat(caveat):
    explanation = NOT_TESTED_VERDICT.with_caveat(caveat).explanation
    assert NOT_TESTED_VERDICT.explanation in explanation
    assert explanation != NOT_TESTED_VERDICT.explanation


def test_explanation_shows_fine_tuning_evidence_with_braces_verbatim():
    evidence = FineTuningEvidence("LoRA on {model}", 0.55, 0.12, 3, 32, DinoOutcome.CONFIRMED, 0.53)
    verdict = Verdict(VerdictLevel.PROTECTED, VerdictReason.GAIN_REMOVED, evidence, (VerdictCaveat.TARGET_UNKNOWN,))
    assert all(value in verdict.explanation for value in ("LoRA on {model}", "0.55", "0.12", "3 of 32", "53%"))


@pytest.mark.parametrize("caveats", [(), *((caveat,) for caveat in VerdictCaveat)])
@pytest.mark.parametrize("reason", VerdictReason)
def test_summary_has_no_setting_or_measurement(reason, caveats):
    evidence = FineTuningEvidence("LoRA (1600 steps, after post:1080 at seed 1)", 0.55, 0.12, 3, 32)
    if reason.name.endswith("MATCH") or reason is VerdictReason.ALL_JUDGES_TARGETED:
        evidence = FaceSwapEvidence(SwapReading("w600k_r50", {"posted": 0.9}, {"posted": 0.6}), "posted", ())
    verdict = Verdict(VerdictLevel.INCONCLUSIVE, reason, evidence, caveats)
    assert not re.search(r"\d|LoRA|DINO|seed|similarity", str(verdict))
    assert verdict.explanation.startswith(verdict.summary)


def test_explanation_shows_face_swap_evidence():
    worst = SwapReading("first_judge", {"posted": 0.9}, {"posted": 0.6})
    fooled = SwapReading("second_judge", {"posted": 0.8}, {"posted": 0.1})
    evidence = FaceSwapEvidence(worst, "posted", (fooled,))
    explanation = Verdict(VerdictLevel.NOT_PROTECTED, VerdictReason.STRONG_MATCH, evidence).explanation
    assert all(value in explanation for value in ("first_judge", "0.60", "0.90", "posted", "second_judge"))
