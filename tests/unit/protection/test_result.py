from dataclasses import replace

import pytest

from haa_engine import preset
from haa_engine.images.difference import PixelDifference
from haa_engine.protection.losses.identity import DecodedIdentity
from haa_engine.protection.losses.reward import FaceReward
from haa_engine.protection.marks import ProtectionWarning, WarningKind, WeaknessCause
from haa_engine.protection.objective import ScoreKey
from haa_engine.protection.result import ScoreChange, Scores, build_score_changes

from support.protection_results import IMPROVED_REWARD, create_result

UNCHANGED_REWARD = ScoreChange("face", FaceReward.score, 0, 0.5, 0.4)
UNCHANGED_IDENTITY = ScoreChange("identity", DecodedIdentity.score, 1, 0.8, 0.7, is_decisive=True)


@pytest.mark.parametrize(
    ("fields", "cause", "face_index"),
    [
        (
            {"score_changes": [IMPROVED_REWARD, UNCHANGED_IDENTITY], "similarities": [0, 0]},
            WeaknessCause.DECISIVE_SCORE,
            1,
        ),
        ({"similarities": [0.29, 0.3]}, WeaknessCause.FACE_RECOGNIZED, 1),
        ({"similarities": [float("nan")]}, WeaknessCause.FACE_RECOGNIZED, 0),
        ({"posted_similarities": [0.3]}, WeaknessCause.FACE_RECOGNIZED_AFTER_POSTING, 0),
        ({"score_changes": [UNCHANGED_REWARD]}, WeaknessCause.ALL_SCORES, None),
        ({"change_levels": 2}, WeaknessCause.SMALL_CHANGE, None),
    ],
)
def test_warnings_report_weakness_cause(fields, cause, face_index):
    result = create_result(**fields)
    (warning,) = result.warnings
    assert (warning.kind, warning.cause, warning.face_index) == (WarningKind.TOO_WEAK, cause, face_index)
    assert result.is_too_weak
    assert result.marks == [str(warning)]
    assert str(warning) in result.summary()


@pytest.mark.parametrize(
    "fields",
    [
        {"score_changes": [IMPROVED_REWARD, UNCHANGED_REWARD], "similarities": [0.29], "change_levels": 3},
        {"preset_name": "paper", "similarities": [0.9]},
    ],
    ids=["within thresholds", "face swaps not targeted"],
)
def test_warnings_are_empty_for_sufficient_result(fields):
    assert create_result(**fields).warnings == []


def test_warnings_list_missing_face_before_weakness():
    warnings = create_result(similarities=[], change_levels=1).warnings
    assert [warning.kind for warning in warnings] == [WarningKind.NO_FACE, WarningKind.TOO_WEAK]


@pytest.mark.parametrize(("is_demo", "kind"), [(True, WarningKind.DEMO), (False, WarningKind.CONTROL)])
def test_disclaimer_replaces_other_warnings(is_demo, kind):
    result = create_result("noise", similarities=[], change_levels=1, is_demo=is_demo)
    assert result.warnings == [ProtectionWarning(kind)]
    assert result.marks == [result.disclaimer]


def test_before_and_after_select_scores_by_term():
    result = create_result(score_changes=[IMPROVED_REWARD, UNCHANGED_REWARD], similarities=[0.1, 0.2])
    assert result.before == Scores(image=1.0, face=0.5, identity=1.0)
    assert result.after == Scores(image=0.0, face=0.4, identity=0.2)


def test_weakness_names_every_weak_face_and_marks_photo():
    result = create_result(similarities=[0.5, 0.1, 0.1, 0.4], posted_similarities=[0.5, 0.1, 0.35, 0.4])
    assert [warning.face_index for warning in result.warnings] == [0, 2, 3]
    for warning in result.warnings:
        assert warning.format_cause() in result.weakness
        assert result.weakness.count(warning.advice) == 1
    assert result.photo.provenance.weakness == result.weakness

    similarities = [{"recognizer": 0.0}] * 4
    assert replace(result, likenesses=similarities, posted_likenesses=similarities).photo.provenance.weakness is None


def test_decisive_score_applies_to_photo_without_face():
    score_changes = [IMPROVED_REWARD, replace(UNCHANGED_REWARD, is_decisive=True)]
    warning = create_result(similarities=[], score_changes=score_changes).warnings[-1]
    assert (warning.cause, warning.face_index) == (WeaknessCause.DECISIVE_SCORE, None)


def test_format_details_separates_compression_from_protection():
    result = replace(create_result(change_levels=17), lossless_change=PixelDifference(8, 35.0))
    assert "8 levels are from the protection" in result.format_details()
    assert "compression" not in create_result().format_details()


@pytest.mark.parametrize(
    ("preset_name", "error_ratio", "is_sufficient"),
    [("standard", 1.11, False), ("standard", 1.16, True), ("paper", 1.09, False), ("paper", 1.11, True)],
)
def test_denoising_error_must_rise_more_under_posting(preset_name, error_ratio, is_sufficient):
    key = ScoreKey(0, "denoising error")
    (change,) = build_score_changes(preset(preset_name), {0: {key: 0.38}}, {0: {key: 0.38 * error_ratio}})
    assert change.is_sufficient == is_sufficient
    assert (change.shortfall == 0) == is_sufficient
