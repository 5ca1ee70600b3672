import numpy as np
import pytest
import torch

from haa_engine import preset
from haa_engine.images.tensors import pixels_to_tensor
from haa_engine.models.loading import load_diffusion
from haa_engine.runtime.memory import PGD_PLANS

from support import tiny
from support.loops import build_pgd, compute_view_gradients


@pytest.mark.parametrize("plan", [PGD_PLANS[0].plan, PGD_PLANS[-2].plan], ids=["plain", "checkpointed"])
def test_feature_term_moves_features_more_than_noise(models, plan):
    method = preset(
        "simac",
        steps=5,
        max_timestep=150,
        denoising_weight=0,
        search_timesteps=False,
        surrogate_steps=0,
        random_start=0.2,
    )
    photo = tiny.create_photo()
    pgd = build_pgd(models, [photo], method, plan=plan)
    pgd.run()
    ((sample, _),) = compute_view_gradients(pgd)
    model = load_diffusion(models)

    def extract_features(image):
        conditioning = model.text_encoder.encode_prompt(method.prompt)
        with model.denoiser.capture_last_features() as features:
            model.denoiser.denoise(model.autoencoder.encode(image[None]), sample.noise, conditioning)
        return torch.cat([feature_map.flatten() for feature_map in features])

    noisy_pixels = photo.pixels + np.random.default_rng(0).integers(-2, 3, (64, 64, 3))
    clean_features = extract_features(sample.render_clean_view())
    noise_distance = (extract_features(pixels_to_tensor(noisy_pixels.clip(0, 255))) - clean_features).norm()
    assert (extract_features(sample.render()) - clean_features).norm() > 3 * noise_distance
