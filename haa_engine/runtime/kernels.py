"""Fused Triton kernels for the operations between the VAE's convolutions. Importing this module requires Triton.

Activations are channels-last, and are treated as `[batch, pixel_count, channel_count]`. The launch grid is
(tiles of pixels, tiles of channels, batch). GroupNorm and SiLU are fused, and each direction has three kernels:

1. `_sum_channels` computes two moments per channel.
2. `_reduce_groups_forward` or `_reduce_groups_backward` reduces them per group into the table `factors`.
3. `_normalize_tile` writes the output or the input gradient.

The weights are frozen, so only activations receive gradients.
"""

# mypy: disable-error-code="no-untyped-def"
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

# The tile size is the same for every layer, so each kernel is compiled only once.
TILE_ROWS = tl.constexpr(32)
TILE_COLUMNS = tl.constexpr(128)
TILES_PER_PROGRAM = tl.constexpr(8)
# The row indices of `factors`, an fp32 table of shape [batch, FACTOR_COUNT, channel_count].
CENTER, SCALE, BIAS, INVERSE_STD, GRADIENT_MEAN, GRADIENT_SLOPE, FACTOR_COUNT = map(tl.constexpr, range(7))
COMPILE_OPTIONS = {"enable_fp_fusion": True}  # Triton is changing this default, and warns unless it is explicit.


@triton.jit
def _get_columns():
    return tl.program_id(1) * TILE_COLUMNS + tl.arange(0, TILE_COLUMNS)[None, :]


@triton.jit
def _get_tile_offsets(tile, pixel_count, channel_count):
    row = tile * TILE_ROWS + tl.arange(0, TILE_ROWS)[:, None]
    column = _get_columns()
    offsets = (tl.program_id(2).to(tl.int64) * pixel_count + row) * channel_count + column
    return offsets, (row < pixel_count) & (column < channel_count)


@triton.jit
def _get_row_pointer(table, row_count, row, column, channel_count):
    return table + (tl.program_id(2).to(tl.int64) * row_count + row) * channel_count + column


@triton.jit
def _load_factor(factors, row: tl.constexpr, channel_count):
    return tl.load(
        _get_row_pointer(factors, FACTOR_COUNT, row, _get_columns(), channel_count), _get_columns() < channel_count, 0.0
    )


@triton.jit
def _load_pivot(x, column, mask, pixel_count, channel_count):
    """Load one sample per channel. Moments about it avoid catastrophic cancellation when the mean is large."""
    return tl.load(_get_row_pointer(x, pixel_count, pixel_count // 3, column, channel_count), mask, 0.0).to(tl.float32)


@triton.jit
def _backpropagate_silu(gradient, normalized):
    gate = tl.sigmoid(normalized)
    return gradient * gate * (1 + normalized * (1 - gate))


@triton.jit
def _sum_channels(x, gradient, factors, out, pixel_count, channel_count, BACKWARD: tl.constexpr):
    """Sum v and v * (x - center), where v is x - center or, if BACKWARD, the gradient at the SiLU's input."""
    column = _get_columns()
    if BACKWARD:
        center = _load_factor(factors, CENTER, channel_count)
        scale = _load_factor(factors, SCALE, channel_count)
        bias = _load_factor(factors, BIAS, channel_count)
    else:
        center = _load_pivot(x, column, column < channel_count, pixel_count, channel_count)
    first_moment = tl.zeros((TILE_ROWS, TILE_COLUMNS), tl.float32)
    second_moment = tl.zeros((TILE_ROWS, TILE_COLUMNS), tl.float32)
    for tile in range(TILES_PER_PROGRAM):
        offsets, mask = _get_tile_offsets(tl.program_id(0) * TILES_PER_PROGRAM + tile, pixel_count, channel_count)
        centered = tl.where(mask, tl.load(x + offsets, mask, 0.0).to(tl.float32) - center, 0.0)
        value = centered
        if BACKWARD:
            value = _backpropagate_silu(tl.load(gradient + offsets, mask, 0.0).to(tl.float32), centered * scale + bias)
        first_moment += value
        second_moment += value * centered
    moments = _get_row_pointer(out, 2 * tl.num_programs(0), 2 * tl.program_id(0), column, channel_count)
    tl.store(moments, tl.sum(first_moment, 0)[None, :], column < channel_count)
    tl.store(moments + channel_count, tl.sum(second_moment, 0)[None, :], column < channel_count)


@triton.jit
def _load_group_moments(means, channel_count, GROUP_BLOCK: tl.constexpr):
    """Return this group's channel indices, their mask, the group size, and the two moments of each channel."""
    group_size = channel_count // tl.num_programs(0)
    column = tl.program_id(0) * group_size + tl.arange(0, GROUP_BLOCK)
    mask = tl.arange(0, GROUP_BLOCK) < group_size
    moments = _get_row_pointer(means, 2, 0, column, channel_count)
    return column, mask, group_size, tl.load(moments, mask, 0.0), tl.load(moments + channel_count, mask, 0.0)


@triton.jit
def _reduce_groups_forward(
    means, factors, x, shift, weight, bias, epsilon, pixel_count, channel_count, GROUP_BLOCK: tl.constexpr
):
    column, mask, group_size, offset, mean_square = _load_group_moments(means, channel_count, GROUP_BLOCK)
    channel_shift = tl.load(shift + column, mask, 0.0).to(tl.float32)
    channel_mean = _load_pivot(x, column, mask, pixel_count, channel_count) + offset + channel_shift
    mean = tl.sum(channel_mean) / group_size
    deviation = tl.where(mask, channel_mean - mean, 0.0)
    inverse_std = tl.rsqrt(
        tl.sum(tl.maximum(mean_square - offset * offset, 0.0) + deviation * deviation) / group_size + epsilon
    )
    out = _get_row_pointer(factors, FACTOR_COUNT, 0, column, channel_count)
    tl.store(out + CENTER * channel_count, mean - channel_shift, mask)
    tl.store(out + SCALE * channel_count, inverse_std * tl.load(weight + column, mask).to(tl.float32), mask)
    tl.store(out + BIAS * channel_count, tl.load(bias + column, mask).to(tl.float32), mask)
    tl.store(out + INVERSE_STD * channel_count, inverse_std, mask)


@triton.jit
def _reduce_groups_backward(means, factors, channel_count, GROUP_BLOCK: tl.constexpr):
    column, mask, group_size, first_moment, second_moment = _load_group_moments(means, channel_count, GROUP_BLOCK)
    out = _get_row_pointer(factors, FACTOR_COUNT, 0, column, channel_count)
    scale = tl.load(out + SCALE * channel_count, mask, 0.0)
    inverse_std = tl.load(out + INVERSE_STD * channel_count, mask, 0.0)
    tl.store(out + GRADIENT_MEAN * channel_count, tl.sum(first_moment * scale) / group_size, mask)
    tl.store(
        out + GRADIENT_SLOPE * channel_count,
        tl.sum(second_moment * scale) / group_size * inverse_std * inverse_std,
        mask,
    )


@triton.jit
def _normalize_tile(x, gradient, factors, out, pixel_count, channel_count, BACKWARD: tl.constexpr):
    offsets, mask = _get_tile_offsets(tl.program_id(0), pixel_count, channel_count)
    centered = tl.load(x + offsets, mask, 0.0).to(tl.float32) - _load_factor(factors, CENTER, channel_count)
    scale = _load_factor(factors, SCALE, channel_count)
    normalized = centered * scale + _load_factor(factors, BIAS, channel_count)
    if BACKWARD:
        norm_gradient = _backpropagate_silu(tl.load(gradient + offsets, mask, 0.0).to(tl.float32), normalized)
        result = (
            norm_gradient * scale
            - _load_factor(factors, GRADIENT_MEAN, channel_count)
            - centered * _load_factor(factors, GRADIENT_SLOPE, channel_count)
        )
    else:
        result = normalized * tl.sigmoid(normalized)
    tl.store(out + offsets, result.to(out.dtype.element_ty), mask)


@triton.jit
def _add_tile(x, residual, shift, out, pixel_count, channel_count):
    offsets, mask = _get_tile_offsets(tl.program_id(0), pixel_count, channel_count)
    total = tl.load(x + offsets, mask).to(tl.float32) + tl.load(residual + offsets, mask).to(tl.float32)
    total += tl.load(shift + _get_columns(), _get_columns() < channel_count).to(tl.float32)
    tl.store(out + offsets, total.to(out.dtype.element_ty), mask)


def _to_channels_last(x: Tensor) -> Tensor:
    return x.contiguous(memory_format=torch.channels_last)


def _get_sizes(x: Tensor) -> tuple[int, int]:
    return x.shape[2] * x.shape[3], x.shape[1]


def _compute_grid(x: Tensor, tiles_per_program: int = 1) -> tuple[int, int, int]:
    pixel_count, channel_count = _get_sizes(x)
    return -(-pixel_count // (TILE_ROWS.value * tiles_per_program)), -(-channel_count // TILE_COLUMNS.value), len(x)


def _compute_channel_means(x: Tensor, gradient: Tensor, factors: Tensor, backward: bool) -> Tensor:
    grid = _compute_grid(x, TILES_PER_PROGRAM.value)
    pixel_count, channel_count = _get_sizes(x)
    sums = factors.new_empty((len(x), grid[0], 2, channel_count))
    _sum_channels[grid](x, gradient, factors, sums, pixel_count, channel_count, backward, **COMPILE_OPTIONS)
    return sums.sum(1).div_(pixel_count)


def _launch_normalization(x: Tensor, gradient: Tensor, factors: Tensor, backward: bool) -> Tensor:
    result = torch.empty_like(x)
    _normalize_tile[_compute_grid(x)](x, gradient, factors, result, *_get_sizes(x), backward, **COMPILE_OPTIONS)
    return result


class FusedGroupNormSiLU(torch.autograd.Function):
    """`silu(group_norm(x + shift, group_count, weight, bias, epsilon))`.

    `x` is `[batch, channels, height, width]`; `shift`, `weight` and `bias` are `[channels]`. `shift` is the bias of
    the preceding convolution, which saves a pass over memory when it is added here.
    """

    @staticmethod
    def forward(
        context: Any, x: Tensor, shift: Tensor, weight: Tensor, bias: Tensor, group_count: int, epsilon: float
    ) -> Tensor:
        x = _to_channels_last(x)
        factors = x.new_empty((len(x), FACTOR_COUNT.value, x.shape[1]), dtype=torch.float32)
        context.grid = (group_count, 1, len(x))
        context.group_block = max(32, 1 << (x.shape[1] // group_count - 1).bit_length())
        means = _compute_channel_means(x, x, factors, backward=False)
        _reduce_groups_forward[context.grid](
            means, factors, x, shift, weight, bias, epsilon, *_get_sizes(x), context.group_block, **COMPILE_OPTIONS
        )
        context.save_for_backward(x, factors)
        return _launch_normalization(x, x, factors, backward=False)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        x, factors = context.saved_tensors
        x, gradient = _to_channels_last(x), _to_channels_last(gradient)
        means = _compute_channel_means(x, gradient, factors, backward=True)
        _reduce_groups_backward[context.grid](means, factors, x.shape[1], context.group_block, **COMPILE_OPTIONS)
        return _launch_normalization(x, gradient, factors, backward=True), None, None, None, None, None


class FusedResidualAdd(torch.autograd.Function):
    """`x + residual + shift` in one pass, for `[batch, channels, height, width]` inputs and a `[channels]` shift."""

    @staticmethod
    def forward(context: Any, x: Tensor, residual: Tensor, shift: Tensor) -> Tensor:
        x = _to_channels_last(x)
        result = torch.empty_like(x)
        _add_tile[_compute_grid(x)](x, _to_channels_last(residual), shift, result, *_get_sizes(x), **COMPILE_OPTIONS)
        return result

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        return gradient, gradient, None
