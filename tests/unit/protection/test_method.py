import copy
import json
import pickle
from dataclasses import dataclass, replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from haa_engine import Method, Term, preset, term
from haa_engine.protection.flat_settings import get_flat_settings
from haa_engine.protection.losses.registry import compute_source_digest
from haa_engine.protection.presets import PRESETS
from haa_engine.runtime.errors import InvalidArgumentError, UnknownChoiceError
from haa_engine.runtime.settings import setting_field
from haa_engine.storage.cache_key import compute_cache_key

from support.methods import QUICK_0_5_0_SETTINGS

WEIGHT_NAMES = [name for name in get_flat_settings() if name.endswith("_weight")]


def test_flat_settings_reach_owning_part_or_term():
    method = preset("paper", identity_weight=2, face_prompt="Eyes.", momentum=0.5, denoising_weight=0)
    assert method.active_terms == (
        term("image_reward", weight=0.2),
        term("face_reward", weight=0.2, face_prompt="Eyes."),
        term("identity", weight=2),
    )
    assert (method.step_rule.momentum, method.identity_weight, method.latent_weight) == (0.5, 2, 0)
    assert replace(Method(), identity_weight=2) == Method(identity_weight=2) == preset("paper", identity_weight=2)
    assert preset("advdm", tiled_target=True, latent_weight=1).active_terms[1] == term("latent", tiled_target=True)


def test_method_survives_pickle_and_deepcopy():
    method = preset("paper", identity_weight=2, face_prompt="Eyes.", momentum=0.5, denoising_weight=0)
    assert pickle.loads(pickle.dumps(method)) == copy.deepcopy(method) == method


def test_unknown_setting_raises_on_read():
    assert not hasattr(preset(), "any_typo")
    with pytest.raises(UnknownChoiceError, match="any_typo"):
        preset().get_setting("any_typo")


@pytest.mark.parametrize(
    ("changes", "parameter"),
    [
        ({"budget_levels": 0.05}, "budget_levels"),
        ({"budget_levels": float("nan")}, "budget_levels"),
        ({"steps": 0}, "steps"),
        ({"steps": 1.5}, "steps"),
        ({"denoising_weight": 0, "image_reward_weight": 0, "face_reward_weight": 0}, "terms"),
        ({"identity_wieght": 1}, "setting"),
        ({"budget": 4}, "budget"),
        ({"terms": ["denoising"]}, "terms"),
        ({"view_size": 100}, "view_size"),
        ({"recognizers": []}, "recognizers"),
        ({"min_timestep": 500, "max_timestep": 200}, "min_timestep"),
    ],
)
def test_invalid_setting_raises_with_parameter_name(changes, parameter):
    with pytest.raises(InvalidArgumentError) as raised:
        preset("paper", **changes)
    assert raised.value.details["parameter"] == parameter


@given(st.sampled_from(list(PRESETS)), st.sampled_from(WEIGHT_NAMES))
def test_setting_weight_changes_no_other_setting(preset_name, weight_name):
    before = preset(preset_name)
    after = preset(preset_name, **{weight_name: 0.125})
    changed_names = {name for name in get_flat_settings() if getattr(before, name) != getattr(after, name)}
    # An appended term has its own default models.
    assert changed_names - {"recognizers", "encoders"} == {weight_name}


def test_serialize_matches_format_version_1():
    """Stored cache keys depend on every key and value here."""
    assert preset("frozen", **QUICK_0_5_0_SETTINGS).serialize() == {
        "format_version": 1,
        "budget": {"budget_levels": 8, "masking": 0, "faces_only": True, "colour_masking": 0},
        "step_rule": {
            "steps": 100,
            "step_fraction": 0.4,
            "step_decay": 0.9,
            "momentum": 0.9,
            "random_start": 0,
            "balance_terms": True,
            "softness": 0,
        },
        "viewing": {"edit_chance": 0.2, "view_size": 320},
        "noising": {
            "prompt": "a photo of sks person",
            "min_timestep": 0,
            "max_timestep": 999,
            "search_timesteps": False,
        },
        "surrogate": {
            "surrogate_steps": 0,
            "burst_steps": 6,
            "surrogate_learning_rate": 5e-7,
            "surrogate_rank": 0,
            "surrogate_keys_values": False,
            "surrogate_lookahead": False,
            "surrogate_batch": 2,
            "surrogate_class_images": 0,
        },
        "terms": [
            {
                "term": "pixel_identity",
                "weight": 1,
                "every": 1,
                "recognizers": ["recognizer", "glintr100"],
                "coarse": False,
            }
        ],
        "random_reward": False,
    }


def test_serialize_gives_distinct_json_for_every_preset():
    assert len({json.dumps(method.serialize()) for method in PRESETS.values()}) == len(PRESETS)


def test_cache_key_is_equal_for_equivalent_values():
    def compute_key(budget_levels, encoder):
        method = preset(budget_levels=budget_levels, encoders=[encoder])
        return compute_cache_key("test", 1, method=method.serialize())

    assert compute_key(8, Path("vae.safetensors")) == compute_key(8.0, "vae.safetensors")
    assert compute_key(8, "vae.safetensors") != compute_key(9, "vae.safetensors")


def test_serialize_omits_later_setting_at_its_default():
    @dataclass(frozen=True)
    class Extended(Term):
        later_setting: int = setting_field(3, "Added after the format was fixed.", release=2)

        def __call__(self, batch):
            raise NotImplementedError

    expected = {"term": "extended", "weight": 1, "every": 1, "source_digest": compute_source_digest(Extended)}
    assert Method(terms=[Extended()]).serialize()["terms"] == [expected]
    assert Method(terms=[Extended(later_setting=4)]).serialize()["terms"] == [expected | {"later_setting": 4}]
