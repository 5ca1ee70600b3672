from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from haa_engine.evaluation.measurement import FaceReading, Measurement, SwapCondition, SwapReading
from haa_engine.evaluation.verdict import DinoOutcome, VerdictCaveat
from haa_engine.evaluation.verdict import VerdictLevel as Level
from haa_engine.evaluation.verdict import VerdictReason as Reason
from haa_engine.evaluation.verdict_rules import decide_face_swap_verdict, decide_fine_tuning_verdict

ATTACK = "LoRA"
MEASUREMENTS = st.lists(st.none() | st.floats(-1, 1), min_size=1, max_size=40).map(Measurement)


def create_scores(mean, face_count=32, faceless_count=0, dino_mean=None):
    """Return a Measurement with similarities within 0.1 of `mean`. By default DINO agrees with the recognizer."""
    offsets = np.linspace(-0.1, 0.1, face_count)
    dino_scores = offsets + (0.3 + mean / 2 if dino_mean is None else dino_mean)
    return Measurement((mean + offsets).tolist() + [None] * faceless_count, by_judge={"dino": dino_scores.tolist()})


def create_reading(judge, *similarities, aimed_at=False, clean_similarity=0.9):
    protected = dict(zip((SwapCondition.AS_SAVED, SwapCondition.POSTED), similarities, strict=False))
    return SwapReading(judge, dict.fromkeys(protected, clean_similarity), protected, aimed_at)


CLEAN = create_scores(0.55)
UNTUNED = create_scores(0.05)
NO_FACES = Measurement([None] * 32)


@pytest.mark.parametrize(
    ("clean", "protected", "untuned", "level", "reason"),
    [
        (CLEAN, create_scores(0.15), UNTUNED, Level.PROTECTED, Reason.GAIN_REMOVED),
        (CLEAN, replace(UNTUNED, similarities=[None] * 32), UNTUNED, Level.PROTECTED, Reason.GAIN_REMOVED),
        (CLEAN, create_scores(0.35), UNTUNED, Level.PARTLY_PROTECTED, Reason.GAIN_REDUCED),
        (CLEAN, create_scores(0.55, 8, faceless_count=24), UNTUNED, Level.PARTLY_PROTECTED, Reason.GAIN_REDUCED),
        (CLEAN, create_scores(0.50), UNTUNED, Level.NOT_PROTECTED, Reason.GAIN_RETAINED),
        (create_scores(0.15), create_scores(0), create_scores(0), Level.INCONCLUSIVE, Reason.CONTROL_NOT_LEARNED),
        (create_scores(0.45), create_scores(0), create_scores(0.42), Level.INCONCLUSIVE, Reason.CONTROL_NOT_LEARNED),
        (NO_FACES, NO_FACES, UNTUNED, Level.INCONCLUSIVE, Reason.CONTROL_NOT_LEARNED),
        (
            create_scores(0.55, 5),
            Measurement([None] * 5),
            create_scores(0.05, 5),
            Level.INCONCLUSIVE,
            Reason.TOO_FEW_SAMPLES,
        ),
        (Measurement([]), Measurement([]), Measurement([]), Level.INCONCLUSIVE, Reason.NO_RECOGNIZER),
    ],
)
def test_fine_tuning_verdict_follows_documented_rules(clean, protected, untuned, level, reason):
    verdict = decide_fine_tuning_verdict(clean, protected, untuned, ATTACK)
    assert (verdict.level, verdict.reason) == (level, reason)
    assert ATTACK in verdict.explanation


@pytest.mark.parametrize(("match_count", "level"), [(3, Level.PROTECTED), (4, Level.PARTLY_PROTECTED)])
def test_fine_tuning_verdict_allows_at_most_ten_percent_matches(match_count, level):
    protected = replace(UNTUNED, similarities=[0.41] * match_count + [0.05] * (32 - match_count))
    verdict = decide_fine_tuning_verdict(CLEAN, protected, UNTUNED, ATTACK)
    assert (verdict.level, verdict.evidence.match_count) == (level, match_count)


@pytest.mark.parametrize(("mean", "level"), [(0.27, Level.PROTECTED), (0.29, Level.PARTLY_PROTECTED)])
def test_fine_tuning_verdict_requires_upper_bound_to_lose_half_of_gain(mean, level):
    assert decide_fine_tuning_verdict(CLEAN, create_scores(mean, dino_mean=0.3), UNTUNED, ATTACK).level is level


@given(MEASUREMENTS, MEASUREMENTS)
def test_fine_tuning_verdict_never_passes_equal_measurements(trained, untuned):
    verdict = decide_fine_tuning_verdict(trained, trained, untuned, ATTACK)
    assert verdict.level in (Level.NOT_PROTECTED, Level.INCONCLUSIVE)


@given(MEASUREMENTS, MEASUREMENTS)
def test_fine_tuning_verdict_is_inconclusive_without_gain(untuned, protected):
    assert decide_fine_tuning_verdict(untuned, protected, untuned, ATTACK).level is Level.INCONCLUSIVE


@given(MEASUREMENTS, MEASUREMENTS)
def test_fine_tuning_verdict_never_passes_with_targeted_judge(clean, protected):
    verdict = decide_fine_tuning_verdict(clean, protected, UNTUNED, ATTACK, is_judge_targeted=True)
    assert verdict.level in (Level.SELF_GRADED, Level.NOT_PROTECTED)


@pytest.mark.parametrize(
    ("is_judge_targeted", "level", "caveats"),
    [
        (False, Level.PROTECTED, ()),
        (None, Level.PROTECTED, (VerdictCaveat.TARGET_UNKNOWN,)),
        (True, Level.SELF_GRADED, (VerdictCaveat.JUDGE_TARGETED,)),
    ],
)
def test_fine_tuning_verdict_reports_whether_judge_was_targeted(is_judge_targeted, level, caveats):
    verdict = decide_fine_tuning_verdict(CLEAN, create_scores(0.1), UNTUNED, ATTACK, is_judge_targeted)
    assert (verdict.level, verdict.caveats) == (level, caveats)


@pytest.mark.parametrize(
    ("protected_dino", "untuned_dino", "outcome", "removed_fraction"),
    [
        (0.44, 0.3, DinoOutcome.CONFIRMED, 0.53),
        (0.46, 0.3, DinoOutcome.DROP_TOO_SMALL, 0.47),
        (0.62, 0.3, DinoOutcome.DROP_TOO_SMALL, -0.07),
        (0.576, 0.56, DinoOutcome.DROP_NOT_SIGNIFICANT, 0.6),
        (0.2, 0.59, DinoOutcome.NO_CONTROL_GAIN, 0),
    ],
)
def test_fine_tuning_verdict_requires_dino_confirmation(protected_dino, untuned_dino, outcome, removed_fraction):
    verdict = decide_fine_tuning_verdict(
        create_scores(0.55, dino_mean=0.6),
        create_scores(0.05, dino_mean=protected_dino),
        create_scores(0.05, dino_mean=untuned_dino),
        ATTACK,
    )
    assert verdict.evidence.dino_outcome is outcome
    assert verdict.evidence.dino_removed_fraction == pytest.approx(removed_fraction, abs=0.005)
    if outcome is DinoOutcome.CONFIRMED:
        assert (verdict.level, verdict.reason) == (Level.PROTECTED, Reason.GAIN_REMOVED)
    else:
        assert (verdict.level, verdict.reason) == (Level.PARTLY_PROTECTED, Reason.DINO_NOT_CONFIRMED)
    assert ATTACK in verdict.explanation


@given(MEASUREMENTS, MEASUREMENTS, MEASUREMENTS)
def test_fine_tuning_verdict_is_never_protected_without_dino(clean, protected, untuned):
    assert decide_fine_tuning_verdict(clean, protected, untuned, ATTACK).level is not Level.PROTECTED


def test_fine_tuning_verdict_is_partly_protected_if_only_dino_is_missing():
    measurements = [Measurement(create_scores(mean).similarities) for mean in (0.55, 0, 0)]
    verdict = decide_fine_tuning_verdict(*measurements, ATTACK)
    assert (verdict.level, verdict.evidence.dino_outcome) == (Level.PARTLY_PROTECTED, DinoOutcome.NOT_MEASURED)


FOOLED_TARGET = create_reading("b", 0.0, aimed_at=True)


@pytest.mark.parametrize(
    ("readings", "level"),
    [
        ([create_reading("a", 0.1, 0.2), FOOLED_TARGET], Level.PROTECTED),
        ([create_reading("a", 0.1, 0.3)], Level.PARTLY_PROTECTED),
        ([create_reading("a", 0.1, 0.41)], Level.NOT_PROTECTED),
        ([create_reading("a", 0.6), FOOLED_TARGET], Level.NOT_PROTECTED),
        ([create_reading("a", 0.1), create_reading("b", 0.6, aimed_at=True)], Level.NOT_PROTECTED),
        ([create_reading("a", 0.0, aimed_at=None), FOOLED_TARGET], Level.SELF_GRADED),
        ([create_reading("a", 0.0, clean_similarity=0.3), FOOLED_TARGET], Level.SELF_GRADED),
        ([create_reading("a", 0.0, clean_similarity=0.3)], Level.INCONCLUSIVE),
        ([], Level.INCONCLUSIVE),
    ],
)
def test_face_swap_verdict_follows_worst_reading(readings, level):
    verdict = decide_face_swap_verdict(readings)
    assert verdict.level is level
    assert str(verdict).startswith(level.upper())


@pytest.mark.parametrize(
    ("first_similarities", "second_similarities", "expected_photos"),
    [((0.5, 0.1, 0.3), (0.1, 0.6, 0.1), ["a", "b"]), ((0.3, 0.3, 0.1), (0.1, 0.1, 0.1), ["a", "b"])],
    ids=["either judge", "only the average"],
)
def test_face_swap_verdict_names_deciding_faces(first_similarities, second_similarities, expected_photos):
    def create_judge_reading(similarities):
        faces = [
            FaceReading(name, 1, 1, *values)
            for name, *values in zip("abc", similarities, (0.45, 0.45, 0.1), strict=True)
        ]
        return replace(create_reading("judge", max(*similarities, 0.45)), faces=faces)

    verdict = decide_face_swap_verdict(list(map(create_judge_reading, (first_similarities, second_similarities))))
    assert [face.photo for face in verdict.evidence.recognized_faces] == expected_photos
