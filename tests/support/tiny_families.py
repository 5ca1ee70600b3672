"""Tiny random SDXL, SD 3 and FLUX pipelines, in the real architectures."""

import diffusers
import torch
from demo_training.diffusion import write_letter_tokenizer
from transformers import (
    AutoTokenizer,
    CLIPTextConfig,
    CLIPTextModel,
    CLIPTextModelWithProjection,
    T5Config,
    T5EncoderModel,
)

LATENT_SIDE = 8


def _build_clip(model_class):
    sizes = {"hidden_size": 16, "projection_dim": 16, "intermediate_size": 32, "num_attention_heads": 2}
    return model_class(CLIPTextConfig(vocab_size=514, bos_token_id=512, eos_token_id=513, num_hidden_layers=2, **sizes))


def _build_t5():
    return T5EncoderModel(T5Config(vocab_size=514, d_model=32, d_kv=8, d_ff=32, num_layers=1, num_heads=2))


def _build_vae(**overrides):
    blocks = {"down_block_types": ("DownEncoderBlock2D",) * 4, "up_block_types": ("UpDecoderBlock2D",) * 4}
    return diffusers.AutoencoderKL(block_out_channels=(8,) * 4, norm_num_groups=4, **blocks, **overrides)


def _build_flow_vae():
    return _build_vae(scaling_factor=1.5, shift_factor=0.3, use_quant_conv=False, use_post_quant_conv=False)


def build_sdxl(tokenizer):
    unet = diffusers.UNet2DConditionModel(
        sample_size=LATENT_SIDE,
        block_out_channels=(16, 16),
        down_block_types=("DownBlock2D", "CrossAttnDownBlock2D"),
        up_block_types=("CrossAttnUpBlock2D", "UpBlock2D"),
        layers_per_block=1,
        norm_num_groups=4,
        cross_attention_dim=32,
        attention_head_dim=2,
        use_linear_projection=True,
        addition_embed_type="text_time",
        addition_time_embed_dim=8,
        projection_class_embeddings_input_dim=6 * 8 + 16,
    )
    betas = {"beta_schedule": "scaled_linear", "beta_start": 0.00085, "beta_end": 0.012}
    scheduler = diffusers.DDIMScheduler(clip_sample=False, steps_offset=1, **betas)
    encoders = _build_clip(CLIPTextModel), _build_clip(CLIPTextModelWithProjection)
    return diffusers.StableDiffusionXLPipeline(
        _build_vae(scaling_factor=0.5), *encoders, tokenizer, tokenizer, unet, scheduler
    )


def build_sd3(tokenizer):
    widths = {"joint_attention_dim": 32, "caption_projection_dim": 16, "pooled_projection_dim": 32}
    transformer = diffusers.SD3Transformer2DModel(
        LATENT_SIDE, in_channels=4, out_channels=4, num_layers=2, attention_head_dim=8, num_attention_heads=2, **widths
    )
    first_clip, second_clip = (_build_clip(CLIPTextModelWithProjection) for _ in range(2))
    scheduler = diffusers.FlowMatchEulerDiscreteScheduler(shift=3.0)
    return diffusers.StableDiffusion3Pipeline(
        transformer, scheduler, _build_flow_vae(), first_clip, tokenizer, second_clip, tokenizer, _build_t5(), tokenizer
    )


def build_flux(tokenizer):
    transformer = diffusers.FluxTransformer2DModel(
        in_channels=16,
        num_layers=1,
        num_single_layers=1,
        attention_head_dim=16,
        num_attention_heads=2,
        joint_attention_dim=32,
        pooled_projection_dim=16,
        guidance_embeds=True,
        axes_dims_rope=(4, 4, 8),
    )
    scheduler = diffusers.FlowMatchEulerDiscreteScheduler(shift=3.0, use_dynamic_shifting=True)
    return diffusers.FluxPipeline(
        scheduler, _build_flow_vae(), _build_clip(CLIPTextModel), tokenizer, _build_t5(), tokenizer, transformer
    )


def write_pipeline(build, directory):
    """Save the pipeline that `build` creates from a tokenizer, and return it."""
    torch.manual_seed(0)
    write_letter_tokenizer(directory / "tokenizer")
    pipeline = build(AutoTokenizer.from_pretrained(directory / "tokenizer"))
    for component in pipeline.components.values():
        if isinstance(component, torch.nn.Module):
            component.eval()
    pipeline.save_pretrained(directory)
    return pipeline
