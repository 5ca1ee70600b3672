import pytest
import torch
from safetensors.torch import load_file

from haa_engine import recipe
from haa_engine.fine_tuning.config import RECIPES
from haa_engine.fine_tuning.fine_tuner import FineTuner
from haa_engine.images.tensors import pixels_to_tensor
from haa_engine.models.diffusion.autoencoder import Autoencoder
from haa_engine.models.diffusion.noise import NoiseSample
from haa_engine.models.diffusion.text_encoder import TextEncoder
from haa_engine.runtime.device import Runtime
from haa_engine.runtime.progress import ignore_progress

from support.fine_tuning import TRAINING_PHOTOS, create_fine_tuner, run_attack


@pytest.mark.parametrize("attack", RECIPES)
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16], ids=str)
def test_fine_tune_lowers_denoising_loss(models, attack, dtype):
    fine_tuner = FineTuner(models, Runtime(torch.device("cpu"), dtype), ignore_progress)
    generator = torch.Generator().manual_seed(1)
    noise = NoiseSample.concatenate([fine_tuner.model.sample_noise(generator) for _ in range(32)])
    posterior = fine_tuner.model.autoencoder.encode(pixels_to_tensor(TRAINING_PHOTOS[0].pixels)[None])

    def compute_loss_after(steps, learning_rate):
        model = run_attack(fine_tuner, attack, steps=steps, learning_rate=learning_rate).apply_to(fine_tuner.model)
        conditioning = model.text_encoder.encode_prompt(recipe().prompt)
        return model.denoiser.denoise(posterior.expand(32, -1, -1, -1, -1), noise, conditioning).loss.mean()

    assert compute_loss_after(10, 5e-3) < compute_loss_after(1, 1e-8)


def test_fine_tune_encodes_each_photo_and_frozen_prompt_once(models, monkeypatch):
    fine_tuner = create_fine_tuner(models)
    calls = []

    def record_calls(owner, name):
        original = getattr(owner, name)

        def wrapper(*arguments):
            calls.append(name)
            return original(*arguments)

        monkeypatch.setattr(owner, name, wrapper)

    record_calls(Autoencoder, "encode")
    record_calls(TextEncoder, "encode_prompt")
    run_attack(fine_tuner, "lora")
    assert calls == ["encode", "encode", "encode_prompt"]


def test_save_lora_reproduces_fine_tuned_weights(models, tmp_path):
    fine_tuner = create_fine_tuner(models)
    result = run_attack(fine_tuner, "lora")
    saved = load_file(result.save_lora(tmp_path, "lora"))
    assert len(saved) == 3 * len(result.weights["denoiser"])
    for name, weight in result.weights["denoiser"].items():
        key = "lora_unet_" + name.removesuffix(".weight").replace(".", "_")
        scale = saved[f"{key}.alpha"] / result.training.recipe.rank
        update = saved[f"{key}.lora_up.weight"] @ saved[f"{key}.lora_down.weight"] * scale
        torch.testing.assert_close(fine_tuner.model.denoiser.network.get_parameter(name) + update, weight)
