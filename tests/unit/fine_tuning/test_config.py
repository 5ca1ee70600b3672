import pytest

from haa_engine import Sampling, recipe
from haa_engine.fine_tuning.errors import InvalidPromptError, UnsupportedAttackError
from haa_engine.runtime.errors import UnknownChoiceError


def test_recipe_overrides_only_values_that_are_not_none():
    result = recipe("dreambooth", steps=5, learning_rate=None)
    assert (result.steps, result.learning_rate) == (5, 5e-7)


def test_recipe_rejects_unknown_attack():
    with pytest.raises(UnknownChoiceError) as raised:
        recipe("magic")
    assert raised.value.details["value"] == "magic"


@pytest.mark.parametrize("changes", [{"prompt": "a person with desks"}, {"word": " "}], ids=str)
def test_recipe_rejects_prompt_without_word(changes):
    with pytest.raises(InvalidPromptError):
        recipe(**changes)


def test_validate_produces_lora_rejects_dreambooth():
    with pytest.raises(UnsupportedAttackError):
        recipe("dreambooth").validate_produces_lora()


@pytest.mark.parametrize("prompts", [(), "sks"], ids=repr)
def test_sampling_rejects_empty_or_string_prompts(prompts):
    with pytest.raises(InvalidPromptError):
        Sampling(prompts)
