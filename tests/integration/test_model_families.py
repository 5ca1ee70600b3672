"""LoRA attacks on SDXL, SD 3 and FLUX, compared with diffusers' pipelines."""

import json
import shutil
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from diffusers.training_utils import compute_density_for_timestep_sampling
from safetensors.torch import load_file

from haa_engine import Sampling, protect_photos, recipe, save_photo
from haa_engine.cli.exit_codes import ExitCode
from haa_engine.fine_tuning.errors import UnsupportedAttackError
from haa_engine.fine_tuning.fine_tuner import FineTuner
from haa_engine.fine_tuning.sampling import generate_images
from haa_engine.images.tensors import pixels_to_tensor, tensor_to_pixels
from haa_engine.models.diffusion.noise import NoiseSample
from haa_engine.models.errors import UnsupportedModelError
from haa_engine.models.loading import load_diffusion
from haa_engine.runtime.device import Runtime
from haa_engine.runtime.progress import ignore_progress

from support import tiny, tiny_families
from support.command import build_verify_options
from support.random_perturbation import write_noisy_copies

CPU = Runtime.select("cpu")
PROMPT = "a photo of sks person"
BUILDERS = {"sdxl": tiny_families.build_sdxl, "sd3": tiny_families.build_sd3, "flux": tiny_families.build_flux}
JOINT_ATTENTION_KEYS = ["lora_transformer_", "to_q", "add_q_proj", "to_add_out"]
EXPECTED_LORA_KEY_PARTS = {
    "sdxl": ["lora_unet_", "attn2_to_k"],
    "sd3": JOINT_ATTENTION_KEYS,
    "flux": [*JOINT_ATTENTION_KEYS, "single_transformer_blocks", "ff_net_2", "ff_context_net_0_proj"],
}


@pytest.fixture(scope="module", params=BUILDERS)
def family(request, models, tmp_path_factory):
    directory = tmp_path_factory.mktemp(request.param)
    pipeline = tiny_families.write_pipeline(BUILDERS[request.param], directory)
    models = replace(models, checkpoint=directory)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("haa_engine.models.loaders.family_directories.FLUX_LATENT_SIDE", tiny_families.LATENT_SIDE)
        fine_tuner = FineTuner(models, CPU, ignore_progress)
        yield SimpleNamespace(name=request.param, pipeline=pipeline, models=models, fine_tuner=fine_tuner)


def create_scheduler(pipeline):
    return type(pipeline.scheduler).from_config(pipeline.scheduler.config)


def test_generate_images_matches_pipeline(family):
    """This covers the text, size and guidance inputs, the patch packing, the timesteps and the latent shift."""

    def generate_pixels(prompt):
        (image,) = generate_images(family.fine_tuner.model, Sampling((prompt,), 1, 3.5, 4), 7, "", ignore_progress)
        return image.pixels

    latents = torch.from_numpy(np.random.default_rng((7, 0)).standard_normal((1, 4, 8, 8), np.float32))
    if family.name == "flux":
        latents = family.pipeline._pack_latents(latents, 1, 4, 8, 8)
    options = {"num_inference_steps": 4, "guidance_scale": 3.5, "height": 64, "width": 64, "output_type": "pt"}
    expected = tensor_to_pixels(family.pipeline(PROMPT, latents=latents, **options).images[0]).astype(int)
    assert np.abs(expected - generate_pixels(PROMPT)).max() <= 1
    assert np.abs(expected - generate_pixels("sks")).max() > 1


def test_latents_and_target_match_pipeline(family):
    model, vae = family.fine_tuner.model, family.pipeline.vae
    images = pixels_to_tensor(tiny.create_photo().pixels)[None]
    latents = model.autoencoder.encode(images)[:, 0]
    expected = (
        vae.encode(images * 2 - 1).latent_dist.mean - (vae.config.shift_factor or 0)
    ) * vae.config.scaling_factor
    torch.testing.assert_close(latents, expected, atol=1e-4, rtol=0)

    scheduler = create_scheduler(family.pipeline)
    scheduler.set_timesteps(3, **({} if family.name == "sdxl" else {"mu": 0.7}))
    timesteps, next_timesteps = scheduler.timesteps[1:2], scheduler.timesteps[2:]
    schedule, noise = model.denoiser.schedule, torch.randn(1, 4, 8, 8)
    noisy_latents = schedule.add_noise(latents, noise, timesteps)
    target = schedule.compute_target(latents, noise, timesteps)
    torch.testing.assert_close(schedule.estimate_clean_latents(noisy_latents, target, timesteps), latents)
    next_latents = scheduler.step(target, timesteps[0], noisy_latents).prev_sample
    torch.testing.assert_close(next_latents, schedule.add_noise(latents, noise, next_timesteps))


def test_training_timesteps_match_diffusers_distribution(family):
    torch.manual_seed(0)
    weighting_scheme = "logit_normal" if family.name == "sd3" else "none"
    fractions = compute_density_for_timestep_sampling(weighting_scheme, 20_000, 0.0, 1.0)
    expected = create_scheduler(family.pipeline).timesteps[(fractions * 1000).long()]
    actual = family.fine_tuner.model.denoiser.schedule.training_timesteps
    assert np.percentile(actual, [10, 50, 90]) == pytest.approx(np.percentile(expected, [10, 50, 90]), abs=12)


def test_lora_reduces_loss_and_adapts_expected_layers(family, tmp_path):
    model, photo = family.fine_tuner.model, tiny.create_photo()
    weights = family.fine_tuner.fine_tune([photo], recipe("lora", steps=12, learning_rate=1e-2), [], 0)
    posteriors = model.autoencoder.encode(pixels_to_tensor(photo.pixels)[None]).expand(8, -1, -1, -1, -1)
    generator = torch.Generator().manual_seed(1)
    noise = NoiseSample.concatenate([model.sample_noise(generator) for _ in range(8)])
    conditioning = model.text_encoder.encode_prompt(PROMPT)
    loss_before = model.denoiser.denoise(posteriors, noise, conditioning).loss.mean()
    loss_after = weights.apply_to(model).denoiser.denoise(posteriors, noise, conditioning).loss.mean()
    assert loss_after < loss_before

    keys = " ".join(load_file(weights.save_lora(tmp_path, "lora")))
    assert [part for part in EXPECTED_LORA_KEY_PARTS[family.name] if part not in keys] == []
    assert ("_ff_" in keys) == (family.name == "flux")


def test_verify_command_accepts_family(family, run_cli, tmp_path):
    directory = save_photo(tiny.create_photo(), tmp_path / "photos").parent
    options = ["--steps=1", "--samples=1", "--prompt=sks", "--edit=diffpure:10", *build_verify_options(family.models)]
    noisy_directory = write_noisy_copies(directory, tmp_path / "noisy")
    result = run_cli(
        "verify", "--clean", directory, "--protected", noisy_directory, "--out", tmp_path / "out", *options
    )
    assert result.exit_code == ExitCode.NOT_PROTECTED  # Noise does not stop a face swap.
    assert json.loads((tmp_path / "out/report.json").read_text())["verdict"] in ("inconclusive", "not protected")


def test_dreambooth_and_protection_reject_family(family):
    with pytest.raises(UnsupportedAttackError):
        family.fine_tuner.encode_class_images(recipe("dreambooth"), Sampling())
    with pytest.raises(UnsupportedModelError) as raised:
        protect_photos([tiny.create_photo()], models=family.models)
    assert raised.value.details["pipeline"] == type(family.pipeline).__name__


def test_fp16_shards_load_in_fp16(family, tmp_path):
    component = "unet" if family.name == "sdxl" else "transformer"
    checkpoint = family.models.checkpoint
    directory = shutil.copytree(checkpoint, tmp_path / "fp16", ignore=shutil.ignore_patterns(component))
    network_class = type(getattr(family.pipeline, component))
    network = network_class.from_pretrained(checkpoint / component, torch_dtype=torch.float16)
    network.save_pretrained(directory / component, variant="fp16", max_shard_size="20KB")
    assert len(list((directory / component).glob("*.safetensors"))) > 1
    model = load_diffusion(replace(family.models, checkpoint=directory), as_attacker=True)
    assert model.runtime.dtype == torch.float16
    assert model.copy_to_device(replace(CPU, dtype=torch.float16)).autoencoder.dtype == torch.float32
