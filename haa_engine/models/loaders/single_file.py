"""Loads Stable Diffusion 1.x and 2.x from a single-file checkpoint.

diffusers' `from_single_file` fetches its configs from the hub, so only its key converters are used here.
"""

import json
import shutil
import tempfile
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from diffusers import AutoencoderKL, UNet2DConditionModel
from diffusers.loaders import single_file_utils
from transformers import AutoTokenizer

from ...runtime.errors import wrap_errors
from ..diffusion.autoencoder import Autoencoder
from ..diffusion.denoiser import Denoiser
from ..diffusion.model import DiffusionModel
from ..diffusion.schedule import NoiseSchedule
from ..diffusion.text_encoder import TextEncoder
from ..errors import InvalidModelError, ModelErrorCode, UnsupportedModelError
from .clip import build_clip_text_model
from .sd_config import (
    CLIP_VOCABULARY_SIZE,
    SCHEDULE_CONFIG,
    SD2,
    SD_ARCHITECTURES,
    UNET_PREFIX,
    VAE_CONFIG,
    SdArchitecture,
    infer_image_size,
    is_velocity_model,
)
from .weights import StateDict, build_from_state_dict, filter_by_prefix, read_weights

# Display names, by the prefix of diffusers' model type.
UNSUPPORTED_FAMILY_NAMES = {"xl": "SDXL", "playground": "SDXL", "sd3": "Stable Diffusion 3", "flux": "FLUX"}


def load_single_file(path: Path, vocabulary_path: Path, merges_path: Path) -> DiffusionModel:
    """Load a checkpoint into RAM, in its own precision.

    Args:
        path: A .safetensors or .ckpt file in the original (LDM) layout.
        vocabulary_path: CLIP's vocab.json.
        merges_path: CLIP's merges.txt.

    Raises:
        UnsupportedModelError: The file is not an SD 1.x or 2.x text-to-image model.
        InvalidModelError: A file is corrupt or incomplete.
    """
    weights = read_weights(path)
    with wrap_errors(f"{path} is not a complete Stable Diffusion checkpoint", InvalidModelError):
        architecture = _detect_architecture(weights, path)
        schedule_config = SCHEDULE_CONFIG | {
            "prediction_type": "v_prediction" if is_velocity_model(weights, architecture) else "epsilon",
            "rescale_betas_zero_snr": "ztsnr" in weights,
        }
        clip = _build_text_model(weights, architecture, f"The text encoder in {path}")
        unet = _build_unet(weights, architecture, f"The UNet in {path}")
        vae = _build_vae(weights, f"The VAE in {path}")
        return DiffusionModel(
            Denoiser(unet, NoiseSchedule(schedule_config)),
            Autoencoder.from_network(vae, image_size=infer_image_size(weights), supports_fp16=True),
            TextEncoder(clip, _load_tokenizer(vocabulary_path, merges_path), architecture.pad_token_id),
        )


def _detect_architecture(weights: StateDict, path: Path) -> SdArchitecture:
    model_type: str = single_file_utils.infer_diffusers_model_type(weights)
    input_conv = weights.get(UNET_PREFIX + "input_blocks.0.0.weight")
    if model_type not in SD_ARCHITECTURES:
        names = (name for prefix, name in UNSUPPORTED_FAMILY_NAMES.items() if model_type.startswith(prefix))
        description = f"a model of type {next(names, model_type)}"
    elif input_conv is None:
        description = "not a whole checkpoint (perhaps a LoRA, a VAE or a bare UNet)"
    elif input_conv.shape[1] != 4 or any(key.startswith(UNET_PREFIX + "label_emb") for key in weights):
        description = "an image-conditioned model (depth, unCLIP or instruction editing)"
    else:
        return SD_ARCHITECTURES[model_type]
    raise UnsupportedModelError(
        f"{path} is {description}; only Stable Diffusion 1.x and 2.x text-to-image models load from a single file."
    )


def _build_unet(weights: StateDict, architecture: SdArchitecture, source: str) -> Any:
    config = architecture.unet_config
    converted = single_file_utils.convert_ldm_unet_checkpoint(filter_by_prefix(weights, UNET_PREFIX), config)
    return build_from_state_dict(lambda: UNet2DConditionModel(**config), converted, source)


def _build_vae(weights: StateDict, source: str) -> Any:
    converted = single_file_utils.convert_ldm_vae_checkpoint(
        filter_by_prefix(weights, "first_stage_model."), VAE_CONFIG
    )
    return build_from_state_dict(lambda: AutoencoderKL(**VAE_CONFIG), converted, source)


def _build_text_model(weights: StateDict, architecture: SdArchitecture, source: str) -> Any:
    config = architecture.text_config
    if architecture is SD2:
        converted = single_file_utils.convert_open_clip_checkpoint(SimpleNamespace(config=config), weights)
    else:
        converted = single_file_utils.convert_ldm_clip_checkpoint(weights)
    return build_clip_text_model(config, converted, source)


def _load_tokenizer(vocabulary_path: Path, merges_path: Path) -> Any:
    # Only loading from a directory behaves the same in transformers 4 and 5.
    with (
        wrap_errors(f"The tokenizer files {vocabulary_path} and {merges_path} cannot be read", InvalidModelError),
        tempfile.TemporaryDirectory() as directory,
    ):
        shutil.copyfile(vocabulary_path, Path(directory, "vocab.json"))
        shutil.copyfile(merges_path, Path(directory, "merges.txt"))
        Path(directory, "tokenizer_config.json").write_text(json.dumps({"tokenizer_class": "CLIPTokenizer"}))
        tokenizer = AutoTokenizer.from_pretrained(directory, local_files_only=True)
    if len(tokenizer) != CLIP_VOCABULARY_SIZE:
        raise InvalidModelError(
            f"{vocabulary_path} has {len(tokenizer)} tokens, but CLIP's vocabulary has {CLIP_VOCABULARY_SIZE}.",
            code=ModelErrorCode.VOCABULARY_MISMATCH,
        )
    return tokenizer
