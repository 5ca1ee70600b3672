"""The VAE's layers on the Triton kernels. Importing this module requires Triton."""

from typing import Any

import torch
from diffusers.models.resnet import ResnetBlock2D
from torch import Tensor, nn
from torch.nn.functional import conv2d

from ...runtime.kernels import FusedGroupNormSiLU, FusedResidualAdd
from .layers import CheckpointedResnetBlock


class FusedNormSiLU(nn.Module):
    """`silu(norm(x + shift))` in one kernel, with a per-channel `shift`."""

    def __init__(self, norm: nn.GroupNorm, shift: Tensor | None = None) -> None:
        super().__init__()
        self.norm = norm
        self.shift = torch.zeros_like(norm.bias) if shift is None else shift

    def forward(self, x: Tensor) -> Tensor:
        norm = self.norm
        with torch.cuda.device_of(x):
            return FusedGroupNormSiLU.apply(x, self.shift, norm.weight, norm.bias, norm.num_groups, norm.eps)


class FusedResnetBlock(CheckpointedResnetBlock):
    """A residual block that folds each convolution's bias into the next kernel; torch adds it in a separate pass."""

    def __init__(self, block: ResnetBlock2D) -> None:
        super().__init__(block)
        self.norm1 = FusedNormSiLU(block.norm1)
        self.norm2 = FusedNormSiLU(block.norm2, block.conv1.bias)
        self.shift = block.conv2.bias + (0 if block.conv_shortcut is None else block.conv_shortcut.bias)

    def _apply_first_conv(self, x: Tensor) -> Tensor:
        return _convolve_without_bias(self.block.conv1, self.norm1(x))

    def _apply_second_conv(self, hidden_states: Tensor) -> Tensor:
        return _convolve_without_bias(self.block.conv2, self.norm2(hidden_states))

    def _add_shortcut(self, hidden_states: Tensor, x: Tensor) -> Tensor:
        shortcut = x if self.block.conv_shortcut is None else _convolve_without_bias(self.block.conv_shortcut, x)
        with torch.cuda.device_of(x):
            return FusedResidualAdd.apply(hidden_states, shortcut, self.shift)


def fuse_output_norms(vae: Any) -> None:
    """Replace the output norms in place; torch's GroupNorm would copy the largest activation to NCHW and back."""
    for module in (vae.encoder, vae.decoder):
        if module is not None:
            module.conv_norm_out = FusedNormSiLU(module.conv_norm_out)
            module.conv_act = nn.Identity()


def _convolve_without_bias(convolution: nn.Conv2d, x: Tensor) -> Tensor:
    return conv2d(x, convolution.weight, None, convolution.stride, convolution.padding)
