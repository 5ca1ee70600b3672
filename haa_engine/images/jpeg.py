"""A differentiable JPEG round trip with 4:2:0 chroma subsampling.

It is hand-written because kornia's codec approximates the rounding in the forward pass too, which lets a perturbation
survive that a real encoder removes, and because it cannot shift the block grid.
"""

import io
import math
from functools import cache
from typing import NamedTuple

import torch
from PIL import Image
from PIL.JpegImagePlugin import JpegImageFile
from torch import Tensor
from torch.nn.functional import avg_pool2d, interpolate, pad, pixel_shuffle, pixel_unshuffle

from ..runtime.device import copy_to_device_async

BLOCK_SIZE = 8
MACROBLOCK_SIZE = 16
# This fraction of the gradient passes straight through the rounding. The rest passes only near the edge of a
# quantization bin, where a small change alters the result.
STRAIGHT_THROUGH_FRACTION = 0.5
RGB_TO_YCBCR = ((0.299, 0.587, 0.114), (-0.168736, -0.331264, 0.5), (0.5, -0.418688, -0.081312))


class _Bases(NamedTuple):
    to_ycbcr: Tensor  # [3, 3]
    to_rgb: Tensor  # [3, 3]
    dct: Tensor  # [coefficient, pixel of a block]


def simulate_jpeg(image: Tensor, quality: int, grid_offset: tuple[int, int] = (0, 0)) -> Tensor:
    """Compress and decompress an image with libjpeg's quantization tables.

    Args:
        image: fp32 `[3, height, width]` in [0, 1].
        quality: From 1 to 100.
        grid_offset: The (x, y) position of the image's first pixel within a macroblock.

    Returns:
        The decoded image, in the shape and range of `image`.
    """
    bases = _Bases(*(copy_to_device_async(matrix, image.device) for matrix in _compute_bases()))
    luma_table, chroma_table = copy_to_device_async(_get_quantization_tables(quality), image.device)
    height, width = image.shape[1:]
    left, top = grid_offset
    padding = left, -(left + width) % MACROBLOCK_SIZE, top, -(top + height) % MACROBLOCK_SIZE
    levels = pad(image * 255 - 128, padding, mode="replicate")
    planes = torch.einsum("pc,chw->phw", bases.to_ycbcr, levels)[:, None]
    luma = _quantize_blocks(planes[:1], luma_table, bases.dct)
    chroma = _quantize_blocks(avg_pool2d(planes[1:], 2), chroma_table, bases.dct)
    planes = torch.cat([luma, interpolate(chroma, scale_factor=2, mode="bilinear")])
    levels = torch.einsum("cp,phw->chw", bases.to_rgb, planes[:, 0, top : top + height, left : left + width])
    return ((levels + 128) / 255).clamp(0, 1)


def _quantize_blocks(planes: Tensor, table: Tensor, dct: Tensor) -> Tensor:
    """Quantize the DCT coefficients of `[plane, 1, height, width]` with a table of 64 step sizes."""
    blocks = pixel_unshuffle(planes, BLOCK_SIZE)
    coefficients = torch.einsum("kp,nphw->nkhw", dct / table[:, None], blocks)
    rounded = coefficients.detach().round()
    if coefficients.requires_grad:
        residuals = coefficients - rounded
        # The cubic's slope averages 1 over a bin.
        surrogate = torch.lerp(4 * residuals**3, residuals, STRAIGHT_THROUGH_FRACTION)
        rounded = rounded + (surrogate - surrogate.detach())
    return pixel_shuffle(torch.einsum("kp,nkhw->nphw", dct * table[:, None], rounded), BLOCK_SIZE)


@cache
def _get_quantization_tables(quality: int) -> Tensor:
    """Return the luma and the chroma table, `[2, 64]` in row-major order."""
    file = io.BytesIO()
    Image.new("RGB", (1, 1)).save(file, "JPEG", quality=quality)
    with JpegImageFile(io.BytesIO(file.getvalue())) as image:
        return torch.tensor([image.quantization[0], image.quantization[1]], dtype=torch.float32)


@cache
def _compute_bases() -> _Bases:
    indices = torch.arange(BLOCK_SIZE)
    dct = torch.cos((2 * indices + 1) * indices[:, None] * math.pi / (2 * BLOCK_SIZE)) / 2
    dct[0] /= math.sqrt(2)
    to_ycbcr = torch.tensor(RGB_TO_YCBCR)
    return _Bases(to_ycbcr, to_ycbcr.inverse(), torch.kron(dct, dct))
