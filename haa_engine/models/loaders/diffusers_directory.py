"""Loads the components of a diffusers directory, and Stable Diffusion 1.x and 2.x from them."""

import json
from pathlib import Path
from typing import Any

import torch
from diffusers import AutoencoderKL, UNet2DConditionModel
from safetensors import safe_open
from transformers import AutoTokenizer, CLIPTextConfig

from ...runtime.errors import wrap_errors
from ..diffusion.autoencoder import Autoencoder
from ..diffusion.denoiser import Denoiser
from ..diffusion.model import DiffusionModel
from ..diffusion.schedule import NoiseSchedule
from ..diffusion.text_encoder import TextEncoder
from ..errors import InvalidModelError, ModelErrorCode, UnsupportedModelError
from .clip import build_clip_text_model
from .sd_config import SDXL_SCALING_FACTOR
from .weights import read_weights, reject_missing_weights, require_safe_unpickling

STABLE_DIFFUSION_PIPELINE = "StableDiffusionPipeline"


def load_stable_diffusion_directory(directory: Path) -> DiffusionModel:
    """Load SD 1.x or 2.x into RAM, in the precision of its files.

    Raises:
        UnsupportedModelError: It is not a text-to-image model.
        InvalidModelError: Weights are missing, or the tokenizer does not match the text encoder.
    """
    unet = load_component(directory / "unet", UNet2DConditionModel)
    vae = load_component(directory / "vae", AutoencoderKL)
    if unet.config.in_channels != vae.config.latent_channels:
        raise UnsupportedModelError(
            f"{directory} is an inpainting or editing model; only text-to-image models are supported."
        )
    text_directory = directory / "text_encoder"
    text_config = CLIPTextConfig.from_json_file(text_directory / "config.json")
    tokenizer = load_tokenizer(directory / "tokenizer", text_config.vocab_size)
    clip = build_clip_text_model(text_config, read_weights(find_weight_file(text_directory)), str(text_directory))
    supports_fp16 = vae.config.scaling_factor != SDXL_SCALING_FACTOR
    return DiffusionModel(
        Denoiser(unet, NoiseSchedule(read_scheduler_config(directory))),
        Autoencoder.from_network(vae, supports_fp16=supports_fp16, **read_autoencoder_fields(directory)),
        TextEncoder(clip, tokenizer, tokenizer.pad_token_id),
    )


def read_pipeline_name(directory: Path) -> str:
    """Return the pipeline's class name from model_index.json, or raise `InvalidModelError`."""
    with wrap_errors(f"{directory} is not a complete diffusers directory", InvalidModelError):
        return read_json(directory / "model_index.json")["_class_name"]


def read_autoencoder_fields(directory: Path) -> dict[str, Any]:
    """Return the fields of `Autoencoder` that come from the rest of a Stable Diffusion pipeline."""
    unet_config = read_json(directory / "unet" / "config.json")
    vae_config = read_json(directory / "vae" / "config.json")
    return {
        "image_size": unet_config["sample_size"] * 2 ** (len(vae_config["block_out_channels"]) - 1),
        "demo_photo_digests": tuple(read_json(directory / "model_index.json").get("demo_photos", ())),
    }


def read_scheduler_config(directory: Path) -> dict[str, Any]:
    return read_json(directory / "scheduler" / "scheduler_config.json")


def read_json(path: Path) -> dict[str, Any]:
    return json.loads(path.read_bytes())


def load_tokenizer(directory: Path, vocabulary_size: int) -> Any:
    """Load a tokenizer, or raise `InvalidModelError` if it does not fit an embedding table of `vocabulary_size`."""
    tokenizer = AutoTokenizer.from_pretrained(directory, local_files_only=True, trust_remote_code=False)
    if not vocabulary_size / 2 < len(tokenizer) <= vocabulary_size:
        raise InvalidModelError(
            f"The tokenizer in {directory} has {len(tokenizer)} tokens, expected {vocabulary_size}.",
            code=ModelErrorCode.VOCABULARY_MISMATCH,
        )
    return tokenizer


def find_weight_file(directory: Path) -> Path:
    """Return a component's weight file, preferring safetensors to pickles, and the plain file to a variant (.fp16).

    Raises:
        InvalidModelError: `directory` has none.
    """
    paths = list(directory.glob("*.safetensors")) or list(directory.glob("*.bin"))
    if not paths:
        raise InvalidModelError(f"{directory} has no weight file.", code=ModelErrorCode.MISSING_WEIGHTS)
    return min(paths, key=lambda path: (len(path.suffixes), path.name))


def load_component(directory: Path, model_class: Any) -> Any:
    """Load a frozen diffusers or transformers model from one file or from shards, in the precision of the files.

    Raises:
        InvalidModelError: Weights are missing.
    """
    path = find_weight_file(directory)
    is_safetensors = path.suffix == ".safetensors"
    if not is_safetensors:
        require_safe_unpickling(path)
    # The variant is "fp16" in both model.fp16.safetensors and model.fp16-00001-of-00002.safetensors.
    variant = path.suffixes[0][1:].partition("-")[0] if len(path.suffixes) > 1 else None
    network, loading_info = model_class.from_pretrained(
        directory,
        variant=variant,
        use_safetensors=is_safetensors,
        torch_dtype=_read_dtype(path) if is_safetensors else torch.float32,
        local_files_only=True,
        output_loading_info=True,
    )
    reject_missing_weights(sorted(loading_info["missing_keys"]), str(directory))
    return network.requires_grad_(False).eval()


def _read_dtype(path: Path) -> torch.dtype:
    with safe_open(path, "pt") as file:
        dtype_names = {file.get_slice(key).get_dtype() for key in file.keys()}  # noqa: SIM118
    if "BF16" in dtype_names:
        return torch.bfloat16
    return torch.float16 if "F16" in dtype_names else torch.float32
