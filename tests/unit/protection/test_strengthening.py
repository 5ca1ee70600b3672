from dataclasses import replace

import pytest

from haa_engine import preset
from haa_engine.protection.presets import COMPARISON_PRESETS
from haa_engine.protection.strengthening import RoundKind, strengthen_results

from support.protection_results import IMPROVED_REWARD, create_result


def create_scored_result(score, similarity=0.0, preset_name="standard", **fields):
    """The decisive score starts at 1, and is sufficient below 0.75."""
    return create_result(preset_name, [similarity], [replace(IMPROVED_REWARD, after=score, is_decisive=True)], **fields)


def run_rounds(first_result, *round_results, steps=8):
    """Return the final result of one photo, and the kind and method of each round."""
    rounds = []

    def run_round(kind, method, indices, round_index):
        rounds.append((kind, method))
        return [round_results[round_index]]

    (result,) = strengthen_results([first_result], first_result.method.but(steps=steps), run_round)
    return result, rounds


def test_recognized_face_gets_posted_identity_steps_until_target():
    results = [create_scored_result(0, similarity) for similarity in (0.6, 0.25, 0.2)]
    result, rounds = run_rounds(*results)
    assert result is results[-1]
    assert [kind for kind, _ in rounds] == [RoundKind.FACE_SWAP_TERMS] * 2
    for _, method in rounds:
        assert ([term.name for term in method.terms], method.steps, method.posting) == (["pixel_identity"], 2, True)


def test_weak_score_gets_all_terms_before_identity_steps():
    results = [create_scored_result(*values) for values in ((0.95, 0.5), (0.85, 0.5), (0.5, 0.5), (0.5, 0.1))]
    result, rounds = run_rounds(*results)
    assert not result.is_too_weak
    assert [kind for kind, _ in rounds] == [RoundKind.ALL_TERMS, RoundKind.ALL_TERMS, RoundKind.FACE_SWAP_TERMS]
    assert rounds[0][1].terms == preset().terms


def test_round_that_does_not_help_is_last_and_is_discarded():
    results = [create_scored_result(0, similarity) for similarity in (0.6, 0.4, 0.45)]
    result, rounds = run_rounds(*results)
    assert (result, len(rounds)) == (results[1], 2)


def test_sound_result_is_kept_if_later_round_makes_it_weak():
    results = [create_scored_result(0.7, 0.28), create_scored_result(0.76, 0.1), create_scored_result(0.76, 0.1)]
    assert run_rounds(*results)[0] is results[0]


@pytest.mark.parametrize("steps", [1, 5, 100])
def test_extra_steps_are_bounded(steps):
    results = [create_scored_result(0, 0.9 - 0.05 * index) for index in range(12)]
    result, rounds = run_rounds(*results, steps=steps)
    assert sum(method.steps for _, method in rounds) == 2 * steps
    assert result.is_too_weak


@pytest.mark.parametrize("preset_name", ["paper", "frozen", *COMPARISON_PRESETS])
def test_published_schedule_gets_no_extra_steps(preset_name):
    assert run_rounds(create_scored_result(1, 0.9, preset_name))[1] == []


@pytest.mark.parametrize("fields", [{"is_demo": True}, {"omitted_face_indices": [0]}])
def test_demo_and_omitted_face_get_no_extra_steps(fields):
    assert run_rounds(create_scored_result(0, 0.9, **fields))[1] == []


def test_each_round_lowers_concentration():
    results = [create_scored_result(0, similarity, "quick") for similarity in (0.6, 0.4, 0.2)]
    _, rounds = run_rounds(*results)
    first, second = (method.concentration for _, method in rounds)
    assert preset("quick").concentration > first > second > 0
