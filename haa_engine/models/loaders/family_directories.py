"""Loads SDXL, SD 3 and FLUX from diffusers directories. diffusers' own pipelines encode the prompts."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import diffusers
import torch
import transformers

from ..diffusion.autoencoder import Autoencoder
from ..diffusion.denoiser import Denoiser
from ..diffusion.families import FluxDenoiser, Sd3Denoiser, SdxlDenoiser
from ..diffusion.model import DiffusionModel
from ..diffusion.schedule import FlowSchedule, NoiseSchedule
from ..diffusion.text_encoder import PipelineTextEncoder, TextConditioning
from .diffusers_directory import load_component, load_tokenizer, read_scheduler_config

CPU = torch.device("cpu")
FLUX_LATENT_SIDE = 128
MAX_CACHED_PROMPTS = 32


def load_sdxl_directory(directory: Path) -> DiffusionModel:
    """Load a `StableDiffusionXLPipeline` into RAM."""
    unet = load_component(directory / "unet", diffusers.UNet2DConditionModel)
    components = _load_text_components(
        directory, [transformers.CLIPTextModel, transformers.CLIPTextModelWithProjection]
    )
    pipeline = diffusers.StableDiffusionXLPipeline(
        vae=None, scheduler=None, unet=None, add_watermarker=False, **components
    )

    def encode_prompt(prompt: str) -> TextConditioning:
        embeddings, negative_embeddings, pooled, negative_pooled = pipeline.encode_prompt(prompt, device=CPU)
        return (embeddings, pooled) if prompt else (negative_embeddings, negative_pooled)

    denoiser = SdxlDenoiser(unet, NoiseSchedule(read_scheduler_config(directory)))
    return _assemble_model(directory, denoiser, unet.config.sample_size, encode_prompt)


def load_sd3_directory(directory: Path) -> DiffusionModel:
    """Load a `StableDiffusion3Pipeline` into RAM."""
    transformer = load_component(directory / "transformer", diffusers.SD3Transformer2DModel)
    clip_class = transformers.CLIPTextModelWithProjection
    components = _load_text_components(directory, [clip_class, clip_class, transformers.T5EncoderModel])
    pipeline = diffusers.StableDiffusion3Pipeline(vae=None, scheduler=None, transformer=None, **components)

    def encode_prompt(prompt: str) -> TextConditioning:
        embeddings, _, pooled, _ = pipeline.encode_prompt(prompt, None, None, CPU, do_classifier_free_guidance=False)
        return embeddings, pooled

    latent_side = transformer.config.sample_size
    token_count = (latent_side // transformer.config.patch_size) ** 2
    schedule = FlowSchedule(read_scheduler_config(directory), token_count, logit_normal=True, linear_sigmas=False)
    return _assemble_model(directory, Sd3Denoiser(transformer, schedule), latent_side, encode_prompt)


def load_flux_directory(directory: Path) -> DiffusionModel:
    """Load a `FluxPipeline` into RAM."""
    transformer = load_component(directory / "transformer", diffusers.FluxTransformer2DModel)
    components = _load_text_components(directory, [transformers.CLIPTextModel, transformers.T5EncoderModel])
    pipeline = diffusers.FluxPipeline(vae=None, scheduler=None, transformer=None, **components)

    def encode_prompt(prompt: str) -> TextConditioning:
        return pipeline.encode_prompt(prompt, None, CPU)[:2]

    token_count = (FLUX_LATENT_SIDE // 2) ** 2
    schedule = FlowSchedule(read_scheduler_config(directory), token_count, logit_normal=False, linear_sigmas=True)
    return _assemble_model(directory, FluxDenoiser(transformer, schedule), FLUX_LATENT_SIDE, encode_prompt)


def _load_text_components(directory: Path, encoder_classes: Sequence[Any]) -> dict[str, Any]:
    """The classes are explicit because model_index.json can name arbitrary code for `from_pretrained` to run."""
    components = {}
    for suffix, encoder_class in zip(("", "_2", "_3"), encoder_classes, strict=False):
        encoder = load_component(directory / f"text_encoder{suffix}", encoder_class)
        if encoder.dtype != torch.float32:  # fp16 is slow on a CPU, and T5 overflows in it.
            encoder = encoder.to(torch.bfloat16)
        components[f"text_encoder{suffix}"] = encoder
        components[f"tokenizer{suffix}"] = load_tokenizer(directory / f"tokenizer{suffix}", encoder.config.vocab_size)
    return components


def _assemble_model(
    directory: Path, denoiser: Denoiser, latent_side: int, encode_prompt: Callable[[str], TextConditioning]
) -> DiffusionModel:
    vae = load_component(directory / "vae", diffusers.AutoencoderKL)
    image_size = latent_side * 2 ** (len(vae.config.block_out_channels) - 1)
    encode_cached = lru_cache(MAX_CACHED_PROMPTS)(torch.no_grad()(encode_prompt))
    text_encoder = PipelineTextEncoder(network=None, tokenizer=None, pad_token_id=0, encode_on_cpu=encode_cached)
    return DiffusionModel(denoiser, Autoencoder.from_network(vae, image_size=image_size), text_encoder)
