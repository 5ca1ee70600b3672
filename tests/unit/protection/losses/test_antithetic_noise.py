"""The denoising term's antithetic noise, on the demo's trained denoiser."""

import pytest

from haa_engine import Method, compute_protection, term
from haa_engine.demo.config import get_demo_models, load_sample_photos
from haa_engine.models.diffusion.noise import NoiseSample

from support.loops import build_pgd, compute_gradients


def compute_sample_gradients(antithetic, steps=1, **settings):
    photos, _ = load_sample_photos()
    method = Method(terms=[term("denoising", antithetic=antithetic)], surrogate_steps=0, **settings)
    return compute_gradients(build_pgd(get_demo_models(), photos[:1], method), steps)


def test_antithetic_gradient_is_mean_over_noise_and_negated_noise(monkeypatch):
    antithetic_gradient = compute_sample_gradients(True)
    first_gradient = compute_sample_gradients(False)
    sample_noise = NoiseSample.sample

    def sample_negated_noise(*arguments):
        timesteps, posterior_noise, diffusion_noise = sample_noise(*arguments)
        return NoiseSample(timesteps, -posterior_noise, -diffusion_noise)

    monkeypatch.setattr(NoiseSample, "sample", sample_negated_noise)
    expected = (first_gradient + compute_sample_gradients(False)) / 2
    assert (antithetic_gradient - expected).norm() < 1e-3 * expected.norm()


@pytest.mark.parametrize("balance_terms", [False, True])
def test_antithetic_noise_lowers_variance_more_than_second_independent_sample(balance_terms):
    def measure_relative_variance(antithetic):
        settings = {"min_timestep": 100, "max_timestep": 100, "balance_terms": balance_terms}
        gradients = compute_sample_gradients(antithetic, 8, **settings).flatten(1)
        return gradients.var(0).sum() / gradients.mean(0).square().sum()

    assert measure_relative_variance(True) < measure_relative_variance(False) / 2


def test_antithetic_noise_does_not_change_clean_score():
    photos, faces = load_sample_photos()

    def measure_clean_score(antithetic):
        method = Method(terms=[term("denoising", antithetic=antithetic)], steps=1, step_fraction=1)
        (result,) = compute_protection(photos[:1], method, get_demo_models(), faces=faces[:1], device="cpu")
        return result.score_changes[0].before

    assert measure_clean_score(True) == measure_clean_score(False)
