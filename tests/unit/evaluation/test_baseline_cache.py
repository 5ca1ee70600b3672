from dataclasses import replace

import numpy as np
import pytest

from haa_engine import Edit, Sampling, recipe, verify_photos
from haa_engine.storage.registry import CONTROLS

from support import tiny
from support.random_perturbation import perturb_randomly

pytestmark = pytest.mark.usefixtures("isolated_storage")

RECIPE = recipe("lora", steps=2, learning_rate=0.01)
SAMPLING = Sampling(("sks",), samples=2, sampling_steps=2)
CLEAN_STAGES = {"Training on the clean photos", "Generating (clean)"}
BASELINE_STAGES = CLEAN_STAGES | {"Generating (untuned)"}


def run_verification(models, photo_seed=0, attack_recipe=RECIPE, sampling=SAMPLING, **options):
    """Return the result, and the subset of BASELINE_STAGES that ran."""
    stages = set()
    photos = [tiny.create_photo(seed=photo_seed)]
    result = verify_photos(
        photos,
        [perturb_randomly(photos[0])],
        attack_recipe,
        sampling,
        models,
        on_progress=lambda report: stages.add(report.stage),
        **options,
    )
    assert "Training on the protected photos" in stages
    return result, stages & BASELINE_STAGES


def test_second_verification_reuses_both_baselines(models):
    first, first_stages = run_verification(models)
    second, second_stages = run_verification(models)
    assert (first_stages, second_stages) == (BASELINE_STAGES, set())
    assert first.format_lines() == second.format_lines()
    assert first.threats == second.threats
    for label in ("clean", "untuned"):
        generated, cached = ([image.pixels for image in result.trials[label].images] for result in (first, second))
        assert np.array_equal(generated, cached)

    retrained = second.clean.get_or_train_lora()
    assert retrained is second.clean.get_or_train_lora()
    for key, tensor in first.clean.get_or_train_lora().lora_state_dict.items():
        assert tensor.equal(retrained.lora_state_dict[key])


@pytest.mark.parametrize(
    ("changes", "expected_stages"),
    [
        ({"photo_seed": 1}, CLEAN_STAGES),
        ({"edits": [Edit("jpeg")]}, CLEAN_STAGES),
        ({"attack_recipe": replace(RECIPE, steps=3)}, CLEAN_STAGES),
        ({"seed": 1}, BASELINE_STAGES),
        ({"sampling": replace(SAMPLING, guidance=2.0)}, BASELINE_STAGES),
    ],
    ids=["photo", "edits", "recipe", "seed", "sampling"],
)
def test_changed_input_invalidates_dependent_baselines(models, changes, expected_stages):
    run_verification(models)
    assert run_verification(models, **changes)[1] == expected_stages


def test_changed_checkpoint_or_truncated_entry_invalidates_baselines(models):
    run_verification(models)
    (models.checkpoint / "unet" / "config.json").touch()
    assert run_verification(models)[1] == BASELINE_STAGES
    for path in CONTROLS.get_directory().iterdir():
        path.write_bytes(path.read_bytes()[:-200])
    assert run_verification(models)[1] == BASELINE_STAGES
