"""Installs the layers that `Runtime.speedups` selects. It modifies networks in place, so pass a job's own copy."""

from typing import Any

import torch
from diffusers import UNet2DConditionModel
from diffusers.models.resnet import ResnetBlock2D
from diffusers.models.upsampling import Upsample2D
from torch import nn

from ...runtime.device import Runtime
from ...runtime.kernel_check import are_kernels_usable
from .layers import AdaptiveAttentionProcessor, CheckpointedResnetBlock, FoldedUpsample, SingleFrameConv


def apply_denoiser_speedups(network: Any, runtime: Runtime) -> None:
    """Replace the attention processors of a UNet. Diffusion transformers keep their own."""
    if "attention" in runtime.speedups and isinstance(network, UNet2DConditionModel):
        network.set_attn_processor(AdaptiveAttentionProcessor(keep_memory_format=False))


def apply_autoencoder_speedups(vae: Any, runtime: Runtime) -> None:
    """Replace the attention processors, residual blocks and upsamplers of an `AutoencoderKL`."""
    if not runtime.speedups:
        return
    use_triton = "triton" in runtime.speedups and are_kernels_usable(runtime.device, runtime.dtype)
    resnet_class = CheckpointedResnetBlock
    if use_triton:
        from .fused_layers import FusedResnetBlock, fuse_output_norms

        resnet_class = FusedResnetBlock
        fuse_output_norms(vae)
    if "attention" in runtime.speedups:
        vae.set_attn_processor(AdaptiveAttentionProcessor(keep_memory_format=use_triton))
    for layers in [module for module in vae.modules() if isinstance(module, nn.ModuleList)]:
        for index, layer in enumerate(layers):
            if isinstance(layer, ResnetBlock2D) and isinstance(layer.nonlinearity, nn.SiLU):
                layers[index] = resnet_class(layer)
            elif isinstance(layer, Upsample2D) and "folding" in runtime.speedups:
                layers[index] = FoldedUpsample(layer)
    if use_triton:
        vae.to(memory_format=torch.channels_last)


def apply_video_encoder_speedups(vae: Any, runtime: Runtime) -> None:
    """Replace the causal convolutions of a Wan encoder, which then accepts only single frames."""
    if "folding" not in runtime.speedups:
        return
    for name, module in list(vae.encoder.named_modules()):
        if isinstance(module, nn.Conv3d) and module.kernel_size == (3, 3, 3):
            vae.encoder.set_submodule(name, SingleFrameConv(module))


def set_norm_checkpointing(vae: nn.Module, enabled: bool) -> None:
    """Turn gradient checkpointing on or off in every `CheckpointedResnetBlock` of `vae`."""
    for module in vae.modules():
        if isinstance(module, CheckpointedResnetBlock):
            module.checkpointing = enabled
