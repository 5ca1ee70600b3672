"""ACE's and SDS's terms, on the demo's trained denoiser."""

import pytest
import torch

from haa_engine import Method, compute_protection, preset, term
from haa_engine.demo.config import get_demo_models, load_sample_photos
from haa_engine.models.diffusion.denoiser import Denoiser

from support.loops import build_pgd, compute_gradients


def get_score_change(method):
    photos, faces = load_sample_photos()
    (result,) = compute_protection(photos[:1], method, get_demo_models(), faces=faces[:1], device="cpu")
    return result.score_changes[0]


def test_denoising_target_moves_prediction_toward_target():
    change = get_score_change(preset("ace", steps=10, budget_levels=16, min_timestep=0, max_timestep=500))
    assert change.after < 0.97 * change.before


@pytest.mark.parametrize("lower_loss", [False, True])
def test_score_distillation_moves_denoising_loss_in_chosen_direction(lower_loss):
    terms = [term("score_distillation", lower_loss=lower_loss), term("denoising", weight=1e-9)]
    change = get_score_change(preset("sds", terms=terms, steps=12, step_fraction=0.2, max_timestep=400))
    assert (change.after < change.before) == lower_loss


def test_score_distillation_skips_denoiser_backward_pass(models, monkeypatch):
    predict = Denoiser.predict

    def predict_without_backward(*arguments):
        prediction = predict(*arguments)
        prediction.register_hook(lambda gradient: pytest.fail("the gradient reached the denoiser"))
        return prediction

    monkeypatch.setattr(Denoiser, "predict", predict_without_backward)
    photos, _ = load_sample_photos()
    gradients = compute_gradients(build_pgd(models, photos[:1], Method(terms=[term("score_distillation")])))
    assert torch.count_nonzero(gradients)
