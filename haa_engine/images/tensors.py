"""Conversion between 8-bit pixels and fp32 tensors in [0, 1], and differentiable operations on such tensors."""

import numpy as np
import torch
from torch import Tensor

from ..runtime.device import copy_to_device_async
from .geometry import Box
from .photo import Pixels


def pixels_to_tensor(pixels: Pixels) -> Tensor:
    """Convert uint8 `[..., height, width, channels]` to fp32 `[..., channels, height, width]` in [0, 1]."""
    return torch.from_numpy(pixels.astype(np.float32)).div_(255).movedim(-1, -3)


def tensor_to_pixels(images: Tensor) -> Pixels:
    """Invert `pixels_to_tensor`, rounding to the nearest level and clamping to [0, 255]."""
    levels = images.detach().float().mul(255).round_().clamp_(0, 255).to(torch.uint8)
    return levels.movedim(-3, -1).contiguous().cpu().numpy()


def apply_gaussian_blur(images: Tensor, kernel_size: int, sigma: float) -> Tensor:
    """Blur `[batch, channels, height, width]` images; `kernel_size` (odd) and `sigma` are in pixels.

    This equals kornia's `gaussian_blur2d`, which synchronizes with the device to validate its sigma.
    """
    from kornia.filters import filter2d_separable  # Slow to import, and most users of this module do not blur.

    offsets = torch.arange(kernel_size) - kernel_size // 2
    weights = (-0.5 * (offsets / sigma) ** 2).softmax(0)
    kernel = copy_to_device_async(weights[None], images.device)
    return filter2d_separable(images, kernel, kernel)


def crop_face(image: Tensor, face_box: Box) -> Tensor:
    """Crop a `[channels, height, width]` image as FaceScore does: the detector's box plus one pixel, unaligned."""
    left = max(int(face_box.left) - 1, 0)
    top = max(int(face_box.top) - 1, 0)
    return image[:, top : int(face_box.bottom) + 1, left : int(face_box.right) + 1]
