import pytest
import torch

from haa_engine import preset, protect_photos
from haa_engine.models.diffusion.autoencoder import Autoencoder
from haa_engine.protection import view_sampler
from haa_engine.protection.errors import NonFiniteGradientError
from haa_engine.protection.objective import Objective
from haa_engine.protection.view_sample import ViewSample
from haa_engine.runtime.device import Runtime

from support import tiny
from support.loops import CPU, FixedFaces, build_pgd, compute_gradients

PAPER_AND_STANDARD = pytest.mark.parametrize("preset_name", ["paper", "standard"])


@pytest.mark.parametrize("micro_batch", [1, 2, 3])
@PAPER_AND_STANDARD
def test_gradient_is_independent_of_micro_batch(models, micro_batch, preset_name):
    photos = [tiny.create_photo(seed=seed) for seed in range(4)]
    expected = compute_gradients(build_pgd(models, photos, preset(preset_name), 4), steps=3).flatten(1)
    actual = compute_gradients(build_pgd(models, photos, preset(preset_name), micro_batch), steps=3).flatten(1)
    assert ((expected - actual).norm(dim=1) / expected.norm(dim=1)).max() < 1e-3


def test_pass_never_exceeds_micro_batch(models, monkeypatch):
    batch_sizes = []
    evaluate = Objective.evaluate

    def record_batch_size(objective, views, *arguments):
        if views.requires_grad:
            batch_sizes.append(len(views))
        return evaluate(objective, views, *arguments)

    monkeypatch.setattr(Objective, "evaluate", record_batch_size)
    photos = [tiny.create_photo(seed=seed) for seed in range(40)]
    results = protect_photos(photos, preset("frozen", steps=1, step_fraction=1), models, micro_batch=3)
    assert (len(results), max(batch_sizes), sum(batch_sizes)) == (40, 3, 40)


@pytest.mark.parametrize("device", ["cpu", "cuda"])
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@PAPER_AND_STANDARD
def test_half_precision_gradient_matches_fp32_direction(models, dtype, device, preset_name):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    photos = [tiny.create_photo(seed=seed) for seed in range(2)]
    method = preset(preset_name)
    full = compute_gradients(build_pgd(models, photos, method))
    half = compute_gradients(build_pgd(models, photos, method, runtime=Runtime(torch.device(device), dtype)))
    assert torch.cosine_similarity(full.flatten(1), half.flatten(1)).min() > 0.97
    # JPEG's clipping passes no gradient in any precision.
    assert ((half == 0) & (full != 0)).float().mean() < 0.01


@PAPER_AND_STANDARD
def test_fp16_overflow_is_retried_with_lower_loss_scale(models, preset_name):
    method = preset(preset_name, denoising_weight=1000)
    pgd = build_pgd(models, [tiny.create_photo()], method, runtime=Runtime(CPU.device, torch.float16))
    pgd.estimator.loss_scaler.scale = torch.tensor(2.0**24)
    magnitudes = compute_gradients(pgd).flatten(1).abs().amax(1)
    assert (magnitudes.isfinite() & (magnitudes > 0)).all()
    assert pgd.estimator.loss_scaler.scale < 2.0**24


def test_later_fp16_overflow_skips_view_and_lowers_loss_scale(models):
    method = preset("frozen", denoising_weight=1000)
    pgd = build_pgd(models, [tiny.create_photo()], method, runtime=Runtime(CPU.device, torch.float16))
    pgd.run_step(0)
    pgd.estimator.loss_scaler.scale = torch.tensor(2.0**24)
    assert not compute_gradients(pgd).any()
    assert pgd.estimator.loss_scaler.scale == 2.0**21
    pgd.monitor.synchronize()  # The skipped view raises no ZeroGradientError.


def test_non_finite_fp16_gradient_is_reported_once_scale_is_exhausted(models):
    pgd = build_pgd(models, [tiny.create_photo()], preset("frozen"), runtime=Runtime(CPU.device, torch.float16))
    pgd.run_step(0)
    pgd.objective.loaded_models.diffusion.denoiser.network.conv_out.weight.fill_(torch.nan)
    pgd.objective.loaded_models.detector = FixedFaces()
    with pytest.raises(NonFiniteGradientError):
        pgd.run()


@pytest.mark.parametrize(("settings", "expected_count"), [({}, 1), ({"posting": True}, 3), ({"edit_chance": 1}, 3)])
def test_clean_view_is_encoded_once_only_if_it_recurs(models, monkeypatch, settings, expected_count):
    photos = [tiny.create_photo(seed=seed) for seed in range(2)]
    method = preset("pid", random_start=0, **settings)
    encode = Autoencoder.encode
    clean_batches = []

    def record_clean_batch(autoencoder, images):
        if not images.requires_grad:
            clean_batches.append(images)
        return encode(autoencoder, images)

    monkeypatch.setattr(Autoencoder, "encode", record_clean_batch)
    actual = compute_gradients(build_pgd(models, photos, method), steps=3)
    assert len(clean_batches) == expected_count
    monkeypatch.setattr(view_sampler, "ViewSample", lambda *fields: ViewSample(*fields[:-1], is_recurring=False))
    assert torch.equal(actual, compute_gradients(build_pgd(models, photos, method), steps=3))
