"""Faster or smaller replacements for diffusers' layers. Each computes the same function from the same weights."""

from typing import Any

import torch
from diffusers.models.attention_processor import Attention, AttnProcessor, AttnProcessor2_0
from diffusers.models.resnet import ResnetBlock2D
from diffusers.models.upsampling import Upsample2D
from torch import Tensor, nn
from torch.nn.functional import conv2d, conv_transpose2d, silu

from ...runtime.memory import call_with_checkpointing

# Up to this sequence length, the attention scores of one head fit in a CPU's cache.
MAX_UNFUSED_CPU_TOKENS = 256
# Fused attention is slow, especially in the backward pass, for wider heads such as the VAE's single one.
MAX_FUSED_HEAD_WIDTH = 256


class AdaptiveAttentionProcessor:
    """Selects plain matrix products or the fused attention kernel, whichever is faster for the input.

    Args:
        keep_memory_format: Whether to leave the output channels-last, which makes torch's GroupNorm much slower.
    """

    def __init__(self, keep_memory_format: bool) -> None:
        self._unfused = AttnProcessor()
        self._fused = AttnProcessor2_0()
        self._keep_memory_format = keep_memory_format

    def __call__(
        self,
        attention: Attention,
        hidden_states: Tensor,
        encoder_hidden_states: Tensor | None = None,
        attention_mask: Tensor | None = None,
        temb: Any = None,
    ) -> Tensor:
        shape = hidden_states.shape
        token_count = shape[1] if hidden_states.ndim == 3 else shape[2] * shape[3]
        fits_cpu_cache = hidden_states.device.type == "cpu" and token_count <= MAX_UNFUSED_CPU_TOKENS
        has_wide_heads = attention.inner_dim > MAX_FUSED_HEAD_WIDTH * attention.heads
        processor = self._unfused if fits_cpu_cache or has_wide_heads else self._fused
        output = processor(attention, hidden_states, encoder_hidden_states, attention_mask, temb)
        return output if self._keep_memory_format else output.contiguous()


class CheckpointedResnetBlock(nn.Module):
    """A residual block of the VAE, with optional gradient checkpointing of its norms and activations."""

    def __init__(self, block: ResnetBlock2D) -> None:
        super().__init__()
        self.block = block
        self.checkpointing = False

    def forward(self, x: Tensor, temb: None = None) -> Tensor:
        # Recomputation stops once the convolution's input is restored, so no convolution runs twice.
        hidden_states = call_with_checkpointing(self.checkpointing, self._apply_first_conv, x)
        hidden_states = call_with_checkpointing(self.checkpointing, self._apply_second_conv, hidden_states)
        return self._add_shortcut(hidden_states, x)

    def _apply_first_conv(self, x: Tensor) -> Tensor:
        return self.block.conv1(silu(self.block.norm1(x)))

    def _apply_second_conv(self, hidden_states: Tensor) -> Tensor:
        return self.block.conv2(silu(self.block.norm2(hidden_states)))

    def _add_shortcut(self, hidden_states: Tensor, x: Tensor) -> Tensor:
        return hidden_states.add_(x if self.block.conv_shortcut is None else self.block.conv_shortcut(x))


class FoldedUpsample(nn.Module):
    """Nearest-neighbour 2x upsampling and a 3 x 3 convolution as one 4 x 4 transposed convolution: 4/9 of the FLOPs."""

    def __init__(self, upsample: Upsample2D) -> None:
        super().__init__()
        weight = upsample.conv.weight
        self.bias = upsample.conv.bias
        taps = weight.new_tensor([[0, 0, 1], [0, 1, 1], [1, 1, 0], [1, 0, 0]], dtype=torch.float32)
        folded_weight = (taps @ weight.float() @ taps.T).transpose(0, 1)
        self.weight = nn.Parameter(folded_weight.to(weight.dtype).contiguous(), requires_grad=False)

    def forward(self, x: Tensor) -> Tensor:
        return conv_transpose2d(x, self.weight, self.bias, stride=2, padding=1)


class SingleFrameConv(nn.Module):
    """A causal 3 x 3 x 3 convolution of one frame as a 3 x 3 convolution: a third of the FLOPs.

    The frame is preceded by zero padding, so only the last temporal slice of the kernel has an effect.
    """

    def __init__(self, conv: nn.Conv3d) -> None:
        super().__init__()
        self.weight = nn.Parameter(conv.weight[:, :, -1].contiguous(), requires_grad=False)
        self.bias = conv.bias

    def forward(self, x: Tensor) -> Tensor:
        return conv2d(x.squeeze(2), self.weight, self.bias, padding=1).unsqueeze(2)
