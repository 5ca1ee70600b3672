"""Loads only the encoder of a VAE, from its own file, a single-file checkpoint or a diffusers directory."""

import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from diffusers import AutoencoderKL
from diffusers.loaders import single_file_utils

from ...runtime.errors import wrap_errors
from ...runtime.filesystem import compute_file_sha256
from ..catalog.entries import get_entry
from ..diffusion.autoencoder import Autoencoder, Flux2Autoencoder
from ..errors import InvalidModelError, ModelErrorCode, UnsupportedModelError
from .diffusers_directory import (
    STABLE_DIFFUSION_PIPELINE,
    find_weight_file,
    read_autoencoder_fields,
    read_json,
    read_pipeline_name,
)
from .sd_config import SDXL_SCALING_FACTOR, VAE_CONFIG, infer_image_size
from .wan_encoder import build_qwen21_encoder, build_wan21_encoder, build_wan22_encoder
from .weights import VAE_ENCODER_PREFIXES, StateDict, build_without_decoder, filter_by_prefix, read_weights

# The content of the VAE's config.json; a single file has none.
VaeConfig = Mapping[str, Any]

CHECKPOINT_PREFIX_PATTERN = re.compile(r"^(first_stage_model|vae)\.")
RESNET_KEY_PATTERN = re.compile(r"encoder\.down_blocks\.(\d)\.resnets\.(\d)\.conv1\.weight")
KNOWN_FAMILIES = "SD, SDXL, FLUX.1, FLUX.2, Wan 2.1, Wan 2.2, Qwen-Image and Qwen-Image 2.1"
AUTOENCODER_PREFIXES = ("encoder.", "decoder.", "taesd_")
# The lineage, a key that identifies it, and the keys of the encoder's first and last convolution. Each lineage has
# its original layout, then diffusers'.
KEY_LAYOUTS = (
    ("ldm", "encoder.mid.block_1.conv1.weight", "encoder.conv_in.weight", "encoder.conv_out.weight"),
    ("ldm", "encoder.conv_norm_out.weight", "encoder.conv_in.weight", "encoder.conv_out.weight"),
    ("wan", "encoder.head.0.gamma", "encoder.conv1.weight", "encoder.head.2.weight"),
    ("wan", "encoder.norm_out.gamma", "encoder.conv_in.weight", "encoder.conv_out.weight"),
)
# Only an SDXL checkpoint has a second text encoder under this prefix.
SDXL_CHECKPOINT_PREFIX = "conditioner.embedders.1."
# For early diffusers files, and for FLUX.2's original layout.
KEY_RENAMES = {
    ".query.": ".to_q.",
    ".key.": ".to_k.",
    ".value.": ".to_v.",
    ".proj_attn.": ".to_out.0.",
    "encoder.quant_conv.": "quant_conv.",
}
# A single file does not store its latent scaling, so it is inferred from the channel count: SD's or FLUX.1's.
SCALING_BY_CHANNEL_COUNT: dict[int, dict[str, Any]] = {
    4: {"scaling_factor": VAE_CONFIG["scaling_factor"]},
    16: {"scaling_factor": 0.3611, "shift_factor": 0.1159},
}
# The hyperparameters that shapes do not determine.
CONFIG_ONLY_KEYS = ("norm_num_groups", "act_fn", "scaling_factor", "shift_factor")
FLUX2_BATCH_NORM_EPSILON = 1e-4


class Signature(NamedTuple):
    """The properties of a state dict that identify its family."""

    lineage: str
    input_channel_count: int
    latent_channel_count: int
    has_batch_norm: bool = False


def load_encoder_from_path(path: Path) -> Autoencoder:
    """Load an autoencoder without its decoder into RAM.

    Raises:
        UnsupportedModelError: `path` holds no autoencoder or, with the code `UNKNOWN_FAMILY`, one of another family.
        DependencyError: The installed diffusers predates the family.
        InvalidModelError: A file is missing, corrupt or incomplete.
    """
    with wrap_errors(f"{path} cannot be read as an autoencoder", InvalidModelError):
        return _load_from_directory(path) if path.is_dir() else _load_from_file(path)


def _load_from_directory(directory: Path) -> Autoencoder:
    vae_directory = directory / "vae" if (directory / "vae").is_dir() else directory
    weights = read_weights(find_weight_file(vae_directory))
    encoder = _build_encoder(weights, read_json(vae_directory / "config.json"), vae_directory)
    has_unet = (directory / "unet" / "config.json").is_file()
    if has_unet and read_pipeline_name(directory) == STABLE_DIFFUSION_PIPELINE:
        return replace(encoder, **read_autoencoder_fields(directory))
    return encoder


def _load_from_file(path: Path) -> Autoencoder:
    weights = read_weights(path)
    vae_weights = {CHECKPOINT_PREFIX_PATTERN.sub("", key): tensor for key, tensor in weights.items()}
    config = {"scaling_factor": SDXL_SCALING_FACTOR} if _is_sdxl_file(path, weights) else {}
    return replace(_build_encoder(vae_weights, config, path), image_size=infer_image_size(weights))


def _is_sdxl_file(path: Path, weights: StateDict) -> bool:
    """The VAEs of SD and SDXL have the same keys and shapes, so outside a checkpoint only the hash identifies one."""
    if filter_by_prefix(weights, SDXL_CHECKPOINT_PREFIX):
        return True
    entry = get_entry("sdxl")
    return path.stat().st_size == entry.size and compute_file_sha256(path) == entry.sha256


def _build_encoder(weights: StateDict, config: VaeConfig, path: Path) -> Autoencoder:
    signature = _read_signature(weights)
    if signature in BUILDERS_BY_SIGNATURE:
        return BUILDERS_BY_SIGNATURE[signature](weights, config, path)
    # With a config.json, which holds the latent scaling, any channel count is supported.
    if signature and config.get("_class_name") == AutoencoderKL.__name__:
        return _build_kl_encoder(weights, config, path)
    if not any(key.startswith(AUTOENCODER_PREFIXES) for key in weights):
        raise UnsupportedModelError(f"{path} holds no autoencoder.")
    raise UnsupportedModelError(
        f"{path} holds an autoencoder of an unknown family. The known families are {KNOWN_FAMILIES}.",
        code=ModelErrorCode.UNKNOWN_FAMILY,
    )


def _read_signature(weights: StateDict) -> Signature | None:
    """Return None if the keys are in none of `KEY_LAYOUTS`."""
    for lineage, marker_key, input_key, output_key in KEY_LAYOUTS:
        if {marker_key, input_key, output_key} <= weights.keys():
            has_batch_norm = {"bn.running_mean", "bn.running_var"} <= weights.keys()
            return Signature(lineage, weights[input_key].shape[1], len(weights[output_key]) // 2, has_batch_norm)
    return None


def _build_flux2_encoder(weights: StateDict, config: VaeConfig, path: Path) -> Autoencoder:
    network = _build_kl_encoder(weights, config, path).network
    scale = (weights["bn.running_var"].float() + FLUX2_BATCH_NORM_EPSILON).rsqrt()
    shift = weights["bn.running_mean"].float()
    return Flux2Autoencoder(network, scale=scale[:, None, None], shift=shift[:, None, None])


def _build_kl_encoder(weights: StateDict, config: VaeConfig, path: Path) -> Autoencoder:
    weights = _convert_to_diffusers_layout(weights)
    kl_config = _infer_kl_config(weights) | {key: config[key] for key in CONFIG_ONLY_KEYS if key in config}
    return Autoencoder.from_network(build_without_decoder(lambda: AutoencoderKL(**kl_config), weights, path))


def _convert_to_diffusers_layout(weights: StateDict) -> StateDict:
    for old, new in KEY_RENAMES.items():
        weights = {key.replace(old, new): tensor for key, tensor in weights.items()}
    if "encoder.norm_out.weight" not in weights:
        return weights
    return single_file_utils.convert_ldm_vae_checkpoint(filter_by_prefix(weights, *VAE_ENCODER_PREFIXES), VAE_CONFIG)


def _infer_kl_config(weights: StateDict) -> dict[str, Any]:
    resnet_matches = [match for key in weights if (match := RESNET_KEY_PATTERN.fullmatch(key))]
    block_count = len({match[1] for match in resnet_matches})
    channel_count = len(weights["encoder.conv_out.weight"]) // 2
    widths = [len(weights[f"encoder.down_blocks.{index}.resnets.0.conv1.weight"]) for index in range(block_count)]
    return {
        "block_out_channels": widths,
        "down_block_types": ["DownEncoderBlock2D"] * block_count,
        "up_block_types": ["UpDecoderBlock2D"] * block_count,
        "layers_per_block": len({match[2] for match in resnet_matches}),
        "latent_channels": channel_count,
        "use_quant_conv": "quant_conv.weight" in weights,
        "mid_block_add_attention": "encoder.mid_block.attentions.0.to_q.weight" in weights,
        **SCALING_BY_CHANNEL_COUNT.get(channel_count, {}),
    }


BUILDERS_BY_SIGNATURE: dict[Signature | None, Callable[[StateDict, VaeConfig, Path], Autoencoder]] = {
    Signature("ldm", 3, 4): _build_kl_encoder,
    Signature("ldm", 3, 16): _build_kl_encoder,
    Signature("ldm", 3, 32, has_batch_norm=True): _build_flux2_encoder,
    Signature("wan", 3, 16): build_wan21_encoder,
    Signature("wan", 12, 48): build_wan22_encoder,
    Signature("wan", 4, 64): build_qwen21_encoder,
}
