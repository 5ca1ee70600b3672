import pytest

from haa_engine import Models, preset
from haa_engine.models.catalog.entries import load_catalog
from haa_engine.models.errors import UnusedEncodersError
from haa_engine.models.needs import DEFAULT_NEEDS, Needs
from haa_engine.protection.losses.base import TargetThreat
from haa_engine.protection.method import NO_DENOISER_CAVEAT
from haa_engine.protection.presets import PRESET_HELP, USER_PRESETS
from haa_engine.runtime.errors import UnknownChoiceError

SD15_FILES = {"sd15", "clip-vocabulary", "clip-merges"}


def list_file_names(preset_name=None, **model_choices):
    method = preset(preset_name) if preset_name else None
    return {entry.name for entry in Models(**model_choices).protection_files(method)} - {"detector"}


def test_user_presets_differ_only_in_budget_encoders_and_identity_target():
    assert [preset(name).budget_levels for name in ("subtle", "standard", "strong", "paper")] == [4, 8, 16, 6.4]
    assert preset() == preset("standard") == preset("subtle", budget_levels=8)
    assert preset() == preset("strong", budget_levels=8, terms=preset("strong").terms[:-1], target_similarity=0.1)
    assert preset("strong").target_similarity == -0.3


def test_standard_runs_denoising_in_every_step_and_rewards_in_a_quarter():
    method = preset()
    assert method.posting
    assert max(method.active_terms, key=lambda term: term.weight).name == "denoising"
    assert method.denoising_every == 1
    assert method.image_reward_weight > 0 and method.image_reward_every <= 4
    assert method.face_reward_weight > 0 and method.face_reward_every <= 4


def test_subtle_is_in_no_menu():
    assert "subtle" not in USER_PRESETS and "subtle" not in PRESET_HELP


def test_without_denoiser_moves_weight_to_encoder_losses_and_says_so():
    method = preset().without_denoiser()
    assert not (method.needs.denoiser or method.needs.image_reward or method.needs.face_reward)
    assert method.needs.encoders == ("checkpoint", "sdxl")
    assert sum(term.weight for term in method.terms) == pytest.approx(sum(term.weight for term in preset().terms))
    assert NO_DENOISER_CAVEAT in method.caveat and NO_DENOISER_CAVEAT not in preset().caveat
    assert preset("quick").without_denoiser() == preset("quick")


def test_editors_targets_only_editors():
    assert preset("editors").threats == {TargetThreat.EDITING}
    assert preset("editors").needs == Needs(encoders=("qwen21", "qwen", "flux2"))


def test_standard_targets_both_threats_and_sdxl():
    assert preset().threats == {TargetThreat.FINE_TUNING, TargetThreat.FACE_SWAP}
    assert "editors" in preset().caveat
    assert preset().needs.encoders == ("sdxl",)
    assert preset("strong").needs.encoders == ("sdxl", "flux", "qwen", "flux2")
    assert {"sdxl", "recognizer", "glintr100"} < list_file_names()


def test_paper_has_no_extensions():
    paper = preset("paper")
    assert not (paper.identity_weight or paper.momentum or paper.edit_chance or paper.masking or paper.balance_terms)
    assert not paper.posting


@pytest.mark.parametrize(
    ("name", "budget_levels", "step_levels", "step_count"),
    [
        ("advdm", 8, 1, 40),
        ("photoguard", 15.3, 1.3, 200),
        ("aspl", 6.4, 0.64, 300),
        ("mist", 16, 1, 100),
        ("caat", 6.4, 0.64, 250),
        ("simac", 8, 0.64, 300),
        ("ace", 4, 0.64, 250),
        ("pid", 12.75, 1, 1000),
        ("sds", 16, 1, 100),
    ],
)
def test_baseline_has_published_budget_and_steps(name, budget_levels, step_levels, step_count):
    method = preset(name)
    actual = method.budget_levels, method.get_step_levels(0), method.steps
    assert actual == pytest.approx((budget_levels, step_levels, step_count), abs=0.03)
    assert (method.get_step_levels(step_count - 1) < 0.01) == (name == "photoguard")


def test_unknown_preset_raises():
    with pytest.raises(UnknownChoiceError) as raised:
        preset("stronk")
    assert (raised.value.details["parameter"], raised.value.details["value"]) == ("preset", "stronk")


def test_default_files_are_in_default_download():
    assert preset().needs == DEFAULT_NEEDS
    default_names = {entry.name for entry in load_catalog().values() if entry.default}
    assert list_file_names() | {"detector", "judge"} <= default_names


def test_preset_requires_only_files_of_its_terms():
    assert list_file_names("quick") == {"recognizer", "glintr100"}
    assert list_file_names("quick", protecting_recognizer="glintr100") == {"glintr100"}
    assert list_file_names("photoguard") == list_file_names("photoguard", encoders=[]) == {"sd15"}
    assert list_file_names("photoguard", encoders=["sd", "flux"]) == {"sd", "flux"}
    assert list_file_names("mist", encoders=["sdxl"]) == SD15_FILES | {"sdxl"}
    assert list_file_names("advdm") == list_file_names("mist", encoders=[]) == SD15_FILES
    with pytest.raises(UnusedEncodersError):
        list_file_names("advdm", encoders=["sdxl"])


def test_job_without_checkpoint_targets_sd_encoder_once():
    needs = preset().without_denoiser().needs
    resolved = Models(checkpoint=None, encoders=["sd", "flux"]).resolve_needs(needs, uses_denoiser=False)
    assert resolved.encoders == ("checkpoint", "flux")
