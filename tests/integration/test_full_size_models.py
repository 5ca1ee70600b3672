"""Random weights with the keys and shapes of the real model files."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from safetensors.torch import save_file
from skimage import data

from haa_engine import preset, protect_photos, recipe
from haa_engine.fine_tuning.fine_tuner import FineTuner
from haa_engine.images.tensors import pixels_to_tensor
from haa_engine.models.errors import InvalidModelError, ModelErrorCode, UnsupportedModelError
from haa_engine.models.loaders import single_file
from haa_engine.models.loaders.sd_config import CLIP_VOCABULARY_SIZE
from haa_engine.models.loading import load_diffusion, load_reward
from haa_engine.runtime.device import Runtime
from haa_engine.runtime.progress import ignore_progress

from support import tiny
from support.paths import PROJECT_ROOT

pytestmark = pytest.mark.full_size
PROMPT = "a photo of sks person"
VELOCITY_PROBE_KEY = "model.diffusion_model.output_blocks.11.1.transformer_blocks.0.norm1.bias"
# The ids in BERT's vocabulary of the tokens of both prompts.
BERT_IDS = {"[PAD]": 0, "[UNK]": 100, "[CLS]": 101, "[SEP]": 102, "[MASK]": 103, ".": 1012, "a": 1037, "of": 1997}
BERT_IDS |= {"##s": 2015, "face": 2227, "person": 2711, "photo": 6302, "sk": 15315}
REFERENCE_SCORES = {PROMPT: [0.34540, -0.24465, -0.57235, 0.02903], "A face.": [0.33378, -0.24356, -0.58976, 0.03247]}


def read_shapes(layouts_directory, name):
    return json.loads((layouts_directory / f"{name}_single_file_keys.json").read_text())["keys"]


def create_meta_weights(layouts_directory, name):
    weights = {key: torch.empty(shape, device="meta") for key, shape in read_shapes(layouts_directory, name).items()}
    return weights | {VELOCITY_PROBE_KEY: torch.zeros(320)}


@pytest.fixture(scope="module", params=["sd15", "sd21"])
def checkpoint(request, layouts_directory, tmp_path_factory):
    generator = torch.Generator().manual_seed(0)
    weights = {}
    for key, shape in read_shapes(layouts_directory, request.param).items():
        values = torch.randn(shape, generator=generator)
        if len(shape) > 1:
            values = values / values[0].numel() ** 0.5
        else:
            values = 0.05 * values + (1 if key.endswith("weight") else 0)
        weights[key] = torch.arange(77)[None] if key.endswith("position_ids") else values.half()
    directory = tmp_path_factory.mktemp(request.param)
    save_file(weights, directory / "model.safetensors")
    del weights
    tiny.write_letter_tokenizer(directory / "tokenizer", CLIP_VOCABULARY_SIZE)
    yield directory / "model.safetensors"
    shutil.rmtree(directory)


@pytest.fixture
def load_from_weights(monkeypatch, tmp_path):
    """A function that runs `load_single_file` on a state dict instead of a file."""
    tiny.write_letter_tokenizer(tmp_path, CLIP_VOCABULARY_SIZE)

    def load_model(weights):
        monkeypatch.setattr(single_file, "read_weights", lambda path: weights)
        return single_file.load_single_file(Path("model"), tmp_path / "vocab.json", tmp_path / "merges.txt")

    return load_model


def test_single_file_loads_offline_and_runs_pgd_step(models, checkpoint, monkeypatch):
    # Random weights never pass the final check, which would add the extra steps of a weak photo.
    monkeypatch.setattr("haa_engine.protection.strengthening.MAX_EXTRA_STEP_FACTOR", 0)
    models = replace(models, checkpoint=checkpoint)
    model = load_diffusion(models)
    assert model.image_size == 512
    assert not model.denoiser.schedule.predicts_velocity
    view_size = 0 if os.environ.get("HAA_FULL_RESOLUTION") else 128  # 128 uses the same weights at 1/16 of the cost.
    monkeypatch.setattr("haa_engine.protection.pipeline.check_checkpoint_denoises", lambda *arguments: None)
    method = preset(steps=1, step_fraction=0.25, view_size=view_size)
    (result,) = protect_photos([tiny.create_photo(512, 512, face=False)], method, models)
    assert result.largest_change_levels == 2


def test_single_file_and_saved_lora_match_comfyui(models, checkpoint, comfyui_directory, tmp_path, monkeypatch):
    tokenizer_directory = comfyui_directory / "comfy" / "sd1_tokenizer"
    loaded_model = single_file.load_single_file(
        checkpoint, tokenizer_directory / "vocab.json", tokenizer_directory / "merges.txt"
    )
    monkeypatch.setattr(
        "haa_engine.fine_tuning.fine_tuner.load_diffusion", lambda models, as_attacker: loaded_model.with_image_size(64)
    )
    fine_tuner = FineTuner(models, Runtime.select("cpu"), ignore_progress)
    weights = fine_tuner.fine_tune([tiny.create_photo()], recipe("lora", steps=1, learning_rate=1e-2, batch=1), [], 0)
    model, lora_path = fine_tuner.model, weights.save_lora(tmp_path, "lora")

    generator = torch.Generator().manual_seed(0)
    latents = torch.randn(1, 4, 16, 16, generator=generator)
    images = torch.rand(1, 3, 128, 128, generator=generator)
    timesteps = torch.tensor([400])
    torch.save({"latents": latents, "images": images, "timesteps": timesteps}, tmp_path / "in.pt")
    script = PROJECT_ROOT / "tests" / "support" / "comfyui_outputs.py"
    python = os.environ.get("COMFYUI_PYTHON", sys.executable)
    command = [python, script, checkpoint, lora_path, tmp_path / "in.pt", tmp_path / "out.pt", PROMPT]
    subprocess.run(command, cwd=comfyui_directory, check=True)
    expected = torch.load(tmp_path / "out.pt")

    schedule, conditioning = model.denoiser.schedule, model.text_encoder.encode_prompt(PROMPT)
    ones, zeros, all_timesteps = torch.ones(1000, 1, 1, 1), torch.zeros(1000, 1, 1, 1), torch.arange(1000)
    alphas = schedule.add_noise(ones, zeros, all_timesteps).flatten()
    sigmas = schedule.add_noise(zeros, ones, all_timesteps).flatten()
    actual = {
        "text": conditioning[0],
        "unet": model.denoiser.predict(latents, timesteps, conditioning),
        "lora": weights.apply_to(model).denoiser.predict(latents, timesteps, conditioning),
        "encoder": model.autoencoder.encode(images)[:, 0],
        "decoder": model.autoencoder.decode(latents),
        "sigmas": sigmas / alphas,
    }
    errors = {name: float((value - expected[name]).norm() / expected[name].norm()) for name, value in actual.items()}
    assert max(errors.values()) < 1e-4, errors
    assert (actual["lora"] - actual["unet"]).norm() > 0.01 * actual["unet"].norm()
    assert schedule.predicts_velocity == expected["velocity"]


@pytest.mark.parametrize(
    ("name", "marker", "image_size"),
    [("sd21", {VELOCITY_PROBE_KEY: torch.tensor([0.1, -0.1] * 160)}, 768), ("sd15", {"v_pred": None}, 512)],
)
def test_load_single_file_detects_v_prediction(layouts_directory, load_from_weights, name, marker, image_size):
    model = load_from_weights(create_meta_weights(layouts_directory, name) | marker)
    assert model.denoiser.schedule.predicts_velocity
    assert model.image_size == image_size


def test_load_single_file_rejects_sdxl(layouts_directory, load_from_weights):
    with pytest.raises(UnsupportedModelError, match="SDXL"):
        load_from_weights(create_meta_weights(layouts_directory, "sdxl"))


@pytest.mark.parametrize("key_suffix", ["middle_block.1.norm.bias", "decoder.conv_in.bias", "final_layer_norm.bias"])
def test_load_single_file_rejects_missing_weight(layouts_directory, load_from_weights, key_suffix):
    weights = create_meta_weights(layouts_directory, "sd15")
    with pytest.raises(InvalidModelError) as raised:
        load_from_weights({key: tensor for key, tensor in weights.items() if not key.endswith(key_suffix)})
    assert raised.value.code is ModelErrorCode.MISSING_WEIGHTS
    assert len(raised.value.details["keys"]) == 1


def test_reward_model_matches_reference_scores(models, layouts_directory, tmp_path):
    shapes = json.loads((layouts_directory / "imagereward_keys.json").read_text())
    torch.save(tiny.create_seeded_weights(shapes), tmp_path / "reward.pt")
    tokens = {index: token for token, index in BERT_IDS.items()}
    (tmp_path / "vocab.txt").write_text("".join(f"{tokens.get(index, f'[unused{index}]')}\n" for index in range(30522)))
    model = load_reward(models, tmp_path / "reward.pt")
    samples = [data.astronaut()[:224, 112:336], data.chelsea()[:224, :224], data.astronaut(), data.chelsea()]
    images = [pixels_to_tensor(pixels) for pixels in samples]
    for prompt, expected in REFERENCE_SCORES.items():
        errors = (model.score_images(images, prompt) - torch.tensor(expected)).abs()
        assert errors[:2].max() < 2e-5
        assert errors[2:].max() < 5e-3  # The reference resizes with Pillow, which rounds to 8 bits after each pass.
    (tmp_path / "reward.pt").unlink()
