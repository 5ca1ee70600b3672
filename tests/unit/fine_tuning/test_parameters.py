import re

import pytest
import torch

from haa_engine.fine_tuning.config import RECIPES
from haa_engine.fine_tuning.parameters import NETWORK_NAMES
from haa_engine.models.loading import load_diffusion

from support.fine_tuning import create_fine_tuner, run_attack

TOKEN_TABLE_PATTERN = r"text_encoder\..*token_embedding\.weight"
TRAINED_WEIGHT_PATTERNS = {
    "realistic": r"denoiser\..*\.(attn[12]\.to_(q|k|v|out\.0)|ff\.net\.(0\.proj|2))\.weight",
    "dreambooth": r".*",
    "lora": r"denoiser\..*\.attn[12]\.to_(q|k|v|out\.0)\.weight",
    "textual-inversion": TOKEN_TABLE_PATTERN,
    "custom-diffusion": rf"denoiser\..*\.attn2\.to_[kv]\.weight|{TOKEN_TABLE_PATTERN}",
    "svdiff": r".*\.weight",
}


@pytest.fixture
def fine_tuner(models):
    return create_fine_tuner(models)


def copy_effective_weights(model):
    copies = {}
    for network_name in NETWORK_NAMES:
        component = getattr(model, network_name)
        weights = dict(component.network.named_parameters()) | dict(component.weights)
        copies |= {f"{network_name}.{name}": weight.clone() for name, weight in weights.items()}
    return copies


@pytest.mark.parametrize("attack", RECIPES)
def test_attack_changes_only_its_weights_and_not_base_model(models, fine_tuner, attack):
    before = copy_effective_weights(fine_tuner.model)
    after = copy_effective_weights(run_attack(fine_tuner, attack).apply_to(fine_tuner.model))
    changed_names = {name for name, weight in after.items() if not torch.equal(weight, before[name])}
    assert changed_names == {name for name in before if re.fullmatch(TRAINED_WEIGHT_PATTERNS[attack], name)}
    for base_model in (fine_tuner.model, load_diffusion(models)):
        assert all(torch.equal(weight, before[name]) for name, weight in copy_effective_weights(base_model).items())


def test_token_parameters_affect_only_prompts_with_placeholder_word(fine_tuner):
    encoder = run_attack(fine_tuner, "textual-inversion").apply_to(fine_tuner.model).text_encoder
    prompt = "a person with desks"
    assert torch.equal(encoder.encode_prompt(prompt)[0], fine_tuner.model.text_encoder.encode_prompt(prompt)[0])
    new_ids = [514, 515, 516]
    assert encoder.tokenize("a SKS, sks") == [*encoder.tokenize("a"), *new_ids, *encoder.tokenize(","), *new_ids]


def test_svdiff_parameters_preserve_singular_vectors(fine_tuner):
    before = fine_tuner.model.denoiser.network.conv_in.weight.flatten(1)
    after = run_attack(fine_tuner, "svdiff").weights["denoiser"]["conv_in.weight"].flatten(1)
    u, _, vh = torch.linalg.svd(before, full_matrices=False)
    projected = u.T @ after @ vh.T
    torch.testing.assert_close(projected, projected.diag().diag(), atol=1e-5, rtol=0)
