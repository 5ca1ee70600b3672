"""The denoisers of SDXL, SD 3 and FLUX, which only LoRA attacks use."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import pixel_shuffle, pixel_unshuffle

from .denoiser import Denoiser
from .text_encoder import TextConditioning

SDXL_DOWNSAMPLING_FACTOR = 8
# The attention projections of both the image stream and the text stream.
JOINT_ATTENTION_PATTERN = r"attn2?\.(to_[qkv]|to_out\.0|add_[qkv]_proj|to_add_out)"
# FLUX is guidance-distilled: the scale is an input, in training too.
FLUX_GUIDANCE_SCALE = 3.5


class SdxlDenoiser(Denoiser):
    family = "SDXL"
    relative_memory_cost = 1.4

    def _call_network(
        self, network: Callable[..., Tensor], noisy_latents: Tensor, timesteps: Tensor, conditioning: TextConditioning
    ) -> Tensor:
        token_embeddings, pooled_embeddings = conditioning
        size = SDXL_DOWNSAMPLING_FACTOR * noisy_latents.shape[-1]
        # The original size, the crop offset and the target size of an uncropped image.
        time_ids = noisy_latents.new_tensor([size, size, 0, 0, size, size]).expand(len(noisy_latents), -1)
        added_conditioning = {"text_embeds": pooled_embeddings, "time_ids": time_ids}
        return network(noisy_latents, timesteps, token_embeddings, added_cond_kwargs=added_conditioning)


class Sd3Denoiser(Denoiser):
    family = "SD 3"
    lora_target_pattern = rf"\.{JOINT_ATTENTION_PATTERN}\.weight$"
    lora_prefix = "lora_transformer_"

    def _call_network(
        self, network: Callable[..., Tensor], noisy_latents: Tensor, timesteps: Tensor, conditioning: TextConditioning
    ) -> Tensor:
        token_embeddings, pooled_embeddings = conditioning
        return network(
            hidden_states=noisy_latents,
            timestep=timesteps,
            encoder_hidden_states=token_embeddings,
            pooled_projections=pooled_embeddings,
        )


class FluxDenoiser(Denoiser):
    family = "FLUX"
    relative_memory_cost = 6.3
    has_embedded_guidance = True
    lora_target_pattern = rf"\.({JOINT_ATTENTION_PATTERN}|ff(_context)?\.net\.(0\.proj|2))\.weight$"
    lora_prefix = "lora_transformer_"

    def _call_network(
        self, network: Callable[..., Tensor], noisy_latents: Tensor, timesteps: Tensor, conditioning: TextConditioning
    ) -> Tensor:
        token_embeddings, pooled_embeddings = conditioning
        patches = pixel_unshuffle(noisy_latents, 2)
        axes = [torch.arange(length, device=noisy_latents.device) for length in (1, *patches.shape[2:])]
        position_ids = torch.cartesian_prod(*axes)
        guidance = torch.full_like(timesteps, FLUX_GUIDANCE_SCALE) if self.network.config.guidance_embeds else None
        output_tokens = network(
            hidden_states=patches.flatten(2).transpose(1, 2),
            timestep=timesteps / self.schedule.timestep_count,
            guidance=guidance,
            encoder_hidden_states=token_embeddings,
            pooled_projections=pooled_embeddings,
            txt_ids=noisy_latents.new_zeros(token_embeddings.shape[1], 3),
            img_ids=position_ids.to(noisy_latents.dtype),
        )
        return pixel_shuffle(output_tokens.transpose(1, 2).reshape(patches.shape), 2)
