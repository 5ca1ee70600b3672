import pytest
import torch

from haa_engine import recipe

from support.fine_tuning import SHORT_SAMPLING, create_fine_tuner, run_attack

pytestmark = pytest.mark.usefixtures("isolated_storage")


def test_encode_class_images_generates_only_uncached_images(models):
    reports = []
    fine_tuner = create_fine_tuner(models, reports.append)
    for requested_count, expected_generated_count in [(3, 3), (3, 0), (5, 2)]:
        reports.clear()
        posteriors = fine_tuner.encode_class_images(recipe("dreambooth", class_images=requested_count), SHORT_SAMPLING)
        generated_counts = [report.done for report in reports if report.stage == "Generating class images"]
        assert len(posteriors) == requested_count
        assert max(generated_counts, default=0) == expected_generated_count


def test_class_images_change_every_trained_weight(models):
    fine_tuner = create_fine_tuner(models)
    posteriors = fine_tuner.encode_class_images(recipe("dreambooth", class_images=3), SHORT_SAMPLING)
    with_prior = run_attack(fine_tuner, "lora", posteriors).weights["denoiser"]
    without_prior = run_attack(fine_tuner, "lora").weights["denoiser"]
    assert not any(torch.equal(with_prior[name], without_prior[name]) for name in without_prior)
