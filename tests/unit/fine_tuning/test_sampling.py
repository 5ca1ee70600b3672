from dataclasses import replace

import numpy as np
import pytest
import torch
from diffusers import StableDiffusionPipeline

from haa_engine.fine_tuning.errors import DivergenceError
from haa_engine.fine_tuning.sampling import generate_images
from haa_engine.images.tensors import tensor_to_pixels
from haa_engine.models.loading import load_diffusion
from haa_engine.runtime.progress import ignore_progress

from support import tiny
from support.fine_tuning import SHORT_SAMPLING, create_fine_tuner


@pytest.mark.parametrize("prediction_type", ["epsilon", "v_prediction"])
def test_generate_images_matches_diffusers_pipeline(models, tmp_path, prediction_type):
    tiny.write_diffusion(tmp_path, prediction_type)
    model = load_diffusion(replace(models, checkpoint=tmp_path))
    (actual,) = generate_images(model, replace(SHORT_SAMPLING, samples=1), 7, "", ignore_progress)

    model.text_encoder.tokenizer.model_max_length = 77
    pipeline = StableDiffusionPipeline(
        vae=model.autoencoder.network,
        text_encoder=model.text_encoder.network,
        tokenizer=model.text_encoder.tokenizer,
        unet=model.denoiser.network,
        scheduler=model.denoiser.schedule.create_sampler(3),
        safety_checker=None,
        feature_extractor=None,
        requires_safety_checker=False,
    )
    latents = torch.from_numpy(np.random.default_rng((7, 0)).standard_normal((1, 4, 8, 8), np.float32))
    expected = pipeline("sks", num_inference_steps=3, latents=latents, output_type="pt", height=64, width=64).images[0]
    assert np.abs(tensor_to_pixels(expected).astype(int) - actual.pixels).max() <= 1


def test_generate_images_rejects_nan_output(models):
    model = create_fine_tuner(models).model.with_weights({"denoiser": {"conv_out.bias": torch.full((4,), torch.nan)}})
    with pytest.raises(DivergenceError):
        generate_images(model, SHORT_SAMPLING, 0, "", ignore_progress)
