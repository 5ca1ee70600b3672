"""SD and SDXL are tested on real weights; the other encoders on random ones, against diffusers and ComfyUI."""

import os
import re
import subprocess
import sys
from dataclasses import replace

import diffusers
import pytest
import torch
from safetensors.torch import save_file
from skimage import data
from torch.nn.functional import batch_norm, pixel_unshuffle

from haa_engine import Models, preset, protect_photos
from haa_engine.images.geometry import crop_center_square
from haa_engine.images.tensors import pixels_to_tensor
from haa_engine.models.errors import InvalidModelError, ModelErrorCode, UnsafePickleError, UnsupportedModelError
from haa_engine.models.loaders.wan_encoder import WAN22_CONFIG
from haa_engine.models.loading import load_encoder
from haa_engine.runtime.device import Runtime
from haa_engine.runtime.errors import DependencyError

from support import tiny
from support.paths import PROJECT_ROOT

CPU = Runtime.select("cpu")
IMAGES = pixels_to_tensor(crop_center_square(data.astronaut(), 64))[None]
SMALL_VAE_CONFIG = {
    "block_out_channels": (32, 32, 64, 64),
    "down_block_types": ("DownEncoderBlock2D",) * 4,
    "up_block_types": ("UpDecoderBlock2D",) * 4,
    "layers_per_block": 1,
}
# Regular expressions from diffusers' encoder keys to those of the LDM layout.
LDM_KEY_RENAMES = {
    r"down_blocks\.(\d)\.resnets": r"down.\1.block",
    r"down_blocks\.(\d)\.downsamplers\.0": r"down.\1.downsample",
    r"mid_block\.resnets\.0": "mid.block_1",
    r"mid_block\.resnets\.1": "mid.block_2",
    r"mid_block\.attentions\.0": "mid.attn_1",
    r"to_([qkv])": r"\1",
    r"to_out\.0": "proj_out",
    "group_norm": "norm",
    "conv_shortcut": "nin_shortcut",
    "conv_norm_out": "norm_out",
    "^quant_conv": "encoder.quant_conv",
}


def encode_latents(choice, images=IMAGES, models=None, runtime=CPU):
    return load_encoder(models or Models(), choice).copy_to_device(runtime).encode(images)[:, 0]


def build_flux_vae():
    """Like the other `build_*_vae` functions, return a random VAE and diffusers' scaled latents of IMAGES."""
    vae = diffusers.AutoencoderKL(
        **SMALL_VAE_CONFIG, latent_channels=16, use_quant_conv=False, scaling_factor=0.3611, shift_factor=0.1159
    )
    return vae, (vae.encode(IMAGES * 2 - 1).latent_dist.mean - 0.1159) * 0.3611


def build_flux2_vae():
    if not hasattr(diffusers, "AutoencoderKLFlux2"):
        pytest.skip("needs a newer diffusers")
    vae = diffusers.AutoencoderKLFlux2(**SMALL_VAE_CONFIG)
    mean, variance = vae.bn.running_mean.normal_(), vae.bn.running_var.uniform_(0.5, 2)
    patches = pixel_unshuffle(vae.encode(IMAGES * 2 - 1).latent_dist.mean, 2)
    return vae, batch_norm(patches, mean, variance, eps=1e-4)


def encode_single_frame(vae, images=IMAGES):
    mean, std = torch.tensor([vae.config.latents_mean, vae.config.latents_std])[..., None, None]
    return (vae.encode(images[:, :, None] * 2 - 1).latent_dist.mean[:, :, 0] - mean) / std


def build_qwen_vae():
    vae = diffusers.AutoencoderKLWan(base_dim=8)
    return vae, encode_single_frame(vae)


def build_wan22_vae():
    vae = diffusers.AutoencoderKLWan(base_dim=8, patch_size=2, **WAN22_CONFIG)
    return vae, encode_single_frame(vae)


def build_qwen21_vae():
    if not hasattr(diffusers, "AutoencoderKLQwenImage21"):
        pytest.skip("needs a newer diffusers")
    vae = diffusers.AutoencoderKLQwenImage21(base_dim=8, decoder_base_dim=8)
    return vae, encode_single_frame(vae, torch.cat([IMAGES, torch.ones_like(IMAGES[:, :1])], dim=1))


VAE_BUILDERS = [build_flux_vae, build_flux2_vae, build_qwen_vae, build_wan22_vae, build_qwen21_vae]


@pytest.mark.parametrize("build_vae", VAE_BUILDERS)
def test_load_encoder_matches_diffusers_and_supports_protection(models, tmp_path, build_vae):
    torch.manual_seed(0)
    vae, expected = build_vae()
    vae.save_pretrained(tmp_path / "vae")
    for choice in (tmp_path, tmp_path / "vae", tmp_path / "vae" / "diffusion_pytorch_model.safetensors"):
        torch.testing.assert_close(encode_latents(choice), expected, atol=1e-4, rtol=0)
    method = preset("photoguard", steps=3, step_fraction=0.5, view_size=64)
    (result,) = protect_photos([tiny.create_photo()], method, Models(detector=models.detector, encoders=[tmp_path]))
    assert [change.is_sufficient for change in result.score_changes] == [True]


@pytest.mark.parametrize("build_vae", VAE_BUILDERS)
def test_latent_shape_matches_encoding_at_any_image_size(tmp_path, build_vae):
    build_vae()[0].save_pretrained(tmp_path)
    encoder = replace(load_encoder(Models(), tmp_path), image_size=44).copy_to_device(CPU)
    assert encoder.encode(torch.rand(1, 3, 44, 44)).shape[2:] == encoder.latent_shape


def test_editors_preset_runs_on_its_three_families(models, tmp_path):
    torch.manual_seed(0)
    directories = [tmp_path / name for name in ("qwen21", "qwen", "flux2")]
    for directory, build_vae in zip(directories, (build_qwen21_vae, build_qwen_vae, build_flux2_vae), strict=True):
        build_vae()[0].save_pretrained(directory)
    editor_models = Models(checkpoint=None, detector=models.detector, encoders=directories)
    photo = tiny.create_photo()
    (result,) = protect_photos([photo], preset("editors", steps=3, view_size=64), editor_models)
    assert len(result.score_changes) == 3
    assert all(0 < change.after != change.before for change in result.score_changes)
    assert result.photo.digest != photo.digest


def test_single_frame_convolution_keeps_gradient(tmp_path):
    build_qwen_vae()[0].save_pretrained(tmp_path)
    images = IMAGES.clone().requires_grad_()
    actual, expected = (
        torch.autograd.grad(encode_latents(tmp_path, images, runtime=runtime).sum(), images)
        for runtime in (CPU, replace(CPU, speedups=frozenset()))
    )
    torch.testing.assert_close(actual, expected, atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize(
    "build_vae",
    [
        lambda: diffusers.AutoencoderKL(**SMALL_VAE_CONFIG, latent_channels=32),
        lambda: diffusers.AutoencoderKLWan(base_dim=8, z_dim=8),
        lambda: diffusers.AutoencoderTiny(),
        lambda: diffusers.AutoencoderKLHunyuanVideo(block_out_channels=(32,) * 4, layers_per_block=1),
    ],
    ids=["ldm", "wan", "tiny", "video"],
)
def test_load_encoder_names_unknown_family(tmp_path, build_vae):
    save_file(build_vae().state_dict(), tmp_path / "vae.safetensors")
    with pytest.raises(UnsupportedModelError) as raised:
        load_encoder(Models(), tmp_path / "vae.safetensors")
    assert raised.value.code is ModelErrorCode.UNKNOWN_FAMILY


def test_load_encoder_reports_incomplete_file_of_known_family_as_invalid(tmp_path):
    weights = build_wan22_vae()[0].state_dict()
    del weights["quant_conv.bias"]
    save_file(weights, tmp_path / "vae.safetensors")
    with pytest.raises(InvalidModelError) as raised:
        load_encoder(Models(), tmp_path / "vae.safetensors")
    assert raised.value.code is ModelErrorCode.MISSING_WEIGHTS


def test_load_encoder_reports_diffusers_that_predates_family(tmp_path, monkeypatch):
    build_wan22_vae()[0].save_pretrained(tmp_path)
    monkeypatch.delattr("diffusers.models.autoencoders.autoencoder_kl_wan.WanResidualDownBlock")
    with pytest.raises(DependencyError):
        load_encoder(Models(), tmp_path)


def test_load_encoder_from_sdxl_checkpoint_uses_its_scale(tmp_path):
    vae = diffusers.AutoencoderKL(**SMALL_VAE_CONFIG)
    weights = {f"first_stage_model.{key}": tensor for key, tensor in vae.state_dict().items()}
    save_file(weights | {"conditioner.embedders.1.model.logit_scale": torch.ones(1)}, tmp_path / "xl.safetensors")
    assert load_encoder(Models(), tmp_path / "xl.safetensors").scale == 0.13025


def test_load_encoder_keeps_flux2_statistics_in_ldm_layout(tmp_path):
    torch.manual_seed(0)
    vae, expected = build_flux2_vae()
    weights = vae.state_dict()
    for pattern, replacement in LDM_KEY_RENAMES.items():
        weights = {re.sub(pattern, replacement, key): tensor for key, tensor in weights.items()}
    save_file(weights, tmp_path / "flux2.safetensors")
    torch.testing.assert_close(encode_latents(tmp_path / "flux2.safetensors"), expected, atol=1e-4, rtol=0)


def test_load_encoder_from_single_file_matches_comfyui(comfyui_directory, tmp_path):
    script = PROJECT_ROOT / "tests" / "support" / "comfyui_latents.py"
    python = os.environ.get("COMFYUI_PYTHON", sys.executable)
    subprocess.run([python, script, tmp_path], cwd=comfyui_directory, check=True)
    images, expected_by_name = torch.load(tmp_path / "latents.pt")
    assert {"flux", "flux2", "qwen", "wan22"} <= set(expected_by_name)
    for name, expected in expected_by_name.items():
        actual = encode_latents(tmp_path / f"{name}.safetensors", images)
        assert (actual.flatten() - expected.flatten()).norm() / expected.norm() < 1e-4, name


def test_load_encoder_rejects_other_files(models, tmp_path):
    incomplete_path = tmp_path / "incomplete.safetensors"
    save_file({"encoder.conv_in.weight": torch.zeros(1)}, incomplete_path)
    paths = (models.image_reward, models.detector, incomplete_path, models.checkpoint / "unet", models.detector.parent)
    for path in paths:
        with pytest.raises((InvalidModelError, UnsupportedModelError, UnsafePickleError), match=re.escape(str(path))):
            load_encoder(models, path)


@pytest.mark.parametrize(("name", "scale"), [("sd", 0.18215), ("sdxl", 0.13025)])
def test_real_encoder_has_unit_variance_when_fp16_is_requested(require_real_models, name, scale):
    models = require_real_models(name)
    latents = encode_latents(name, models=models, runtime=Runtime(CPU.device, torch.float16))
    assert load_encoder(models, name).scale == scale
    assert 0.7 < latents.std() < 1.4
    assert torch.cosine_similarity(latents.flatten(), encode_latents(name, models=models).flatten(), 0) > 0.9999
