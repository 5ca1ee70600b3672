import pytest
import torch

from haa_engine import preset, protect_photos
from haa_engine.images.tensors import pixels_to_tensor
from haa_engine.models.diffusion.denoiser import Denoiser
from haa_engine.models.loading import load_diffusion
from haa_engine.protection.losses.latent import create_tiled_image

from support import tiny
from support.loops import build_pgd, compute_gradients


@pytest.mark.parametrize(
    ("preset_name", "target"), [("photoguard", torch.full((64, 64), 0.5)), ("mist", create_tiled_image(64))]
)
def test_latent_target_moves_latent_toward_target(models, preset_name, target):
    photo = tiny.create_photo()
    (result,) = protect_photos([photo], preset(preset_name, steps=7, denoising_weight=0, random_start=0), models)
    images = [target.expand(3, -1, -1), pixels_to_tensor(photo.pixels), pixels_to_tensor(result.photo.pixels)]
    target_latent, before, after = load_diffusion(models).autoencoder.encode(torch.stack(images))[:, 0]
    assert (after - target_latent).norm() < 0.95 * (before - target_latent).norm()


def test_latent_target_never_runs_denoiser(models, monkeypatch):
    monkeypatch.delattr(Denoiser, "predict")
    assert compute_gradients(build_pgd(models, [tiny.create_photo()], preset("photoguard"))).any()


def test_log_variance_setting_moves_log_variance_further(models):
    def measure_change(log_variance):
        method = preset("pid", steps=8, step_fraction=0.3, log_variance=log_variance)
        (result,) = protect_photos([photo], method, models)
        images = torch.stack([pixels_to_tensor(photo.pixels), pixels_to_tensor(result.photo.pixels)])
        before, after = load_diffusion(models).autoencoder.encode(images)[:, 1].log()
        return (after - before).norm()

    photo = tiny.create_photo()
    assert measure_change(True) > 1.1 * measure_change(False)
