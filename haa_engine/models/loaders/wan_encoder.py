"""Builds the encoders that descend from Wan's video VAE: Wan 2.1 and Qwen-Image, Wan 2.2, and Qwen-Image 2.1."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import diffusers
import torch
from diffusers.loaders.single_file_utils import convert_wan_vae_to_diffusers
from diffusers.models.autoencoders import autoencoder_kl_wan

from ...runtime.commands import format_pip_command
from ...runtime.errors import DependencyError
from ..diffusion.autoencoder import Autoencoder, Qwen21Autoencoder, Wan22Autoencoder, WanAutoencoder
from .weights import StateDict, build_without_decoder, filter_by_prefix

# Wan 2.2 nests each level's layers, which diffusers' converter leaves under their original names.
NESTED_KEY_RENAMES = {
    r"\.downsamples\.\d+\.(resample|time_conv)\.": r".downsampler.\1.",
    r"\.downsamples\.": ".resnets.",
}
# The per-channel statistics of Wan 2.2's latents. Neither a single file nor diffusers' defaults hold them.
# fmt: off
WAN22_LATENTS_MEAN = (
    -0.2289, -0.0052, -0.1323, -0.2339, -0.2799, 0.0174, 0.1838, 0.1557, -0.1382, 0.0542, 0.2813, 0.0891,
    0.1570, -0.0098, 0.0375, -0.1825, -0.2246, -0.1207, -0.0698, 0.5109, 0.2665, -0.2108, -0.2158, 0.2502,
    -0.2055, -0.0322, 0.1109, 0.1567, -0.0729, 0.0899, -0.2799, -0.1230, -0.0313, -0.1649, 0.0117, 0.0723,
    -0.2839, -0.2083, -0.0520, 0.3748, 0.0152, 0.1957, 0.1433, -0.2944, 0.3573, -0.0548, -0.1681, -0.0667,
)
WAN22_LATENTS_STD = (
    0.4765, 1.0364, 0.4514, 1.1677, 0.5313, 0.4990, 0.4818, 0.5013, 0.8158, 1.0344, 0.5894, 1.0901,
    0.6885, 0.6165, 0.8454, 0.4978, 0.5759, 0.3523, 0.7135, 0.6804, 0.5833, 1.4146, 0.8986, 0.5659,
    0.7069, 0.5338, 0.4889, 0.4917, 0.4069, 0.4999, 0.6866, 0.4093, 0.5709, 0.6065, 0.6415, 0.4944,
    0.5726, 1.2042, 0.5458, 1.6887, 0.3971, 1.0600, 0.3943, 0.5537, 0.5444, 0.4089, 0.7468, 0.7744,
)
# fmt: on
WAN22_CONFIG = {
    "z_dim": 48,
    "in_channels": 12,
    "is_residual": True,
    "latents_mean": WAN22_LATENTS_MEAN,
    "latents_std": WAN22_LATENTS_STD,
}
STATISTICS_KEYS = ("latents_mean", "latents_std")


def build_wan21_encoder(weights: StateDict, config: Mapping[str, Any], path: Path) -> Autoencoder:
    """Build the encoder of Wan 2.1 or Qwen-Image. Like the next two, it accepts Wan's key layout or diffusers'.

    Args:
        weights: The state dict of the VAE.
        config: Its config.json, whose latent statistics override the family's; empty for a single file.
        path: The source, for error messages.
    """
    return _build_encoder(WanAutoencoder, diffusers.AutoencoderKLWan, _select_statistics(config), weights, path)


def build_wan22_encoder(weights: StateDict, config: Mapping[str, Any], path: Path) -> Autoencoder:
    """Build the encoder of Wan 2.2 5B."""
    _require_diffusers(hasattr(autoencoder_kl_wan, "WanResidualDownBlock"), path)
    network_config = WAN22_CONFIG | _select_statistics(config)
    return _build_encoder(Wan22Autoencoder, diffusers.AutoencoderKLWan, network_config, weights, path)


def build_qwen21_encoder(weights: StateDict, config: Mapping[str, Any], path: Path) -> Autoencoder:
    """Build the encoder of Qwen-Image 2.1."""
    _require_diffusers(hasattr(diffusers, "AutoencoderKLQwenImage21"), path)
    # A single file has 3D kernels of depth 1, and diffusers has 2D kernels.
    weights = {key: tensor.squeeze(2) if tensor.ndim == 5 else tensor for key, tensor in weights.items()}
    network_type = diffusers.AutoencoderKLQwenImage21
    return _build_encoder(Qwen21Autoencoder, network_type, _select_statistics(config), weights, path)


def _build_encoder(
    autoencoder_type: type[Autoencoder], network_type: Any, config: dict[str, Any], weights: StateDict, path: Path
) -> Autoencoder:
    if "encoder.conv1.weight" in weights:
        weights = _convert_to_diffusers_layout(weights)
    base_width = len(weights["encoder.conv_in.weight"])
    network = build_without_decoder(lambda: network_type(base_dim=base_width, **config), weights, path)
    mean, std = torch.tensor([network.config.latents_mean, network.config.latents_std])[..., None, None]
    return autoencoder_type(network, scale=1 / std, shift=mean)


def _convert_to_diffusers_layout(weights: StateDict) -> StateDict:
    weights = convert_wan_vae_to_diffusers(filter_by_prefix(weights, "encoder.", "conv1."))
    for pattern, replacement in NESTED_KEY_RENAMES.items():
        weights = {re.sub(pattern, replacement, key): tensor for key, tensor in weights.items()}
    return weights


def _select_statistics(config: Mapping[str, Any]) -> dict[str, Any]:
    return {key: config[key] for key in STATISTICS_KEYS if key in config}


def _require_diffusers(has_architecture: bool, path: Path) -> None:
    if not has_architecture:
        raise DependencyError(
            f"diffusers {diffusers.__version__} is too old for the autoencoder in {path}. "
            f"To upgrade it, run: {format_pip_command('install', '--upgrade', 'diffusers')}"
        )
