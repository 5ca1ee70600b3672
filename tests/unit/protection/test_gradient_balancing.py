from dataclasses import dataclass, replace

import pytest
import torch

from haa_engine import Method, Term, preset, term
from haa_engine.protection.gradient_balancing import GradientBalancer, normalize_by_geometric_mean
from haa_engine.protection.losses.denoising import Denoising
from haa_engine.protection.losses.reward import ImageReward

from support import tiny
from support.loops import build_pgd, compute_gradients


def compute_geometric_mean(gradient, threshold=0.0):
    return float(gradient[gradient.abs() > threshold].abs().log().mean().exp())


@pytest.mark.parametrize(
    ("preset_name", "expected"),
    [
        ("paper", GradientBalancer(False, False, False, False)),
        ("standard", GradientBalancer(True, True, True, False)),
        ("quick", GradientBalancer(True, True, False, True)),
    ],
)
def test_from_settings_selects_rescalings_of_preset(models, preset_name, expected):
    assert build_pgd(models, [tiny.create_photo()], preset(preset_name)).balancer == expected


def test_normalize_by_geometric_mean_ignores_zeros():
    rows = torch.tensor([[1.0, -100.0, 0.0], [0.0, 0.0, 0.0]])
    torch.testing.assert_close(normalize_by_geometric_mean(rows), rows / 10)


@pytest.mark.parametrize("balanced", [True, False])
def test_gradient_is_invariant_to_term_scale_only_if_balanced(models, monkeypatch, balanced):
    method = Method(identity_weight=1, balance_terms=balanced)
    unscaled = compute_gradients(build_pgd(models, [tiny.create_photo()], method))
    evaluate_term = ImageReward.__call__
    monkeypatch.setattr(ImageReward, "__call__", lambda *arguments: 1000 * evaluate_term(*arguments))
    scaled = compute_gradients(build_pgd(models, [tiny.create_photo()], method))
    assert ((unscaled - scaled).norm() < 1e-3 * unscaled.norm()) == balanced


@pytest.mark.parametrize("balanced", [True, False])
def test_weights_are_gradient_shares_with_several_encoders(models, balanced):
    """Three paths lead to the views: through the denoiser, through another encoder, and directly."""

    @dataclass(frozen=True)
    class Brighter(Term):
        def __call__(self, batch):
            return batch.views.square().mean((1, 2, 3))

    def compute_gradient(denoising_weight, latent_weight, pixel_weight):
        terms = [
            term("denoising", weight=denoising_weight),
            term("latent", weight=latent_weight, encoders=[models.checkpoint]),
            Brighter(pixel_weight),
        ]
        method = Method(terms=terms, balance_terms=balanced)
        return compute_gradients(build_pgd(replace(models, encoders=None), [tiny.create_photo()], method)).flatten()

    one_hot_weights = (1e-9 + torch.eye(3, dtype=torch.float64)).tolist()
    path_gradients = torch.stack([compute_gradient(*weights) for weights in one_hot_weights])
    magnitudes = [compute_geometric_mean(gradient, threshold=1e-5) for gradient in path_gradients]
    assert magnitudes == pytest.approx([1, 1, 1], abs=0.02)
    expected = torch.tensor([1.0, 2, 4]) @ path_gradients
    torch.testing.assert_close(compute_gradient(1.0, 2.0, 4.0), expected, atol=1e-2, rtol=1e-3)


def test_group_weight_compensates_for_skipped_steps(models):
    method = Method(terms=[term("denoising", weight=0.5, every=4), term("pixel_identity", weight=3)], steps=8)
    gradients = compute_gradients(build_pgd(models, [tiny.create_photo()], method))
    assert [compute_geometric_mean(gradient) for gradient in gradients] == pytest.approx([2, 3], rel=1e-3)


def test_encoder_reweighting_is_independent_of_micro_batch(models):
    photos = [tiny.create_photo(seed=seed) for seed in range(3)]
    latent_term = term("latent", weight=2, encoders=["checkpoint", models.checkpoint])
    method = preset(terms=[term("denoising"), latent_term], edit_chance=0)

    def compute_gradient(micro_batch):
        return compute_gradients(build_pgd(replace(models, encoders=None), photos, method, micro_batch)).flatten(1)

    expected = compute_gradient(micro_batch=1)
    assert ((compute_gradient(micro_batch=3) - expected).norm(dim=1) / expected.norm(dim=1)).max() < 1e-3


def test_reading_batch_property_does_not_change_balance(models):
    @dataclass(frozen=True)
    class InspectingReward(ImageReward):
        def __call__(self, batch):
            _ = batch.views, batch.miss, batch.latents(), batch.decoded
            return super().__call__(batch)

    def compute_gradient(reward_term):
        method = Method(terms=[Denoising(), reward_term], balance_terms=True)
        return compute_gradients(build_pgd(models, [tiny.create_photo()], method))

    assert torch.equal(compute_gradient(InspectingReward(0.5)), compute_gradient(ImageReward(0.5)))
