"""Differentiable random transforms for EOT. They approximate what an upload or a forger does to a photo."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import torch
from kornia.enhance import jpeg_codec_differentiable
from torch import Tensor

from ..images.geometry import Box
from ..images.resample import resample_window
from ..images.tensors import apply_gaussian_blur


class RandomRange(NamedTuple):
    """A parameter that is uniform in [low, high] with `probability`, and otherwise absent."""

    probability: float
    low: float
    high: float

    def sample(self, generator: torch.Generator) -> float | None:
        if _sample_uniform(generator) >= self.probability:
            return None
        return self.low + (self.high - self.low) * _sample_uniform(generator)


CROP = RandomRange(0.7, 0.86, 1.0)  # The fraction of each side that is kept.
BLUR = RandomRange(0.25, 0.5, 1.3)  # Sigma in view pixels.
RESCALE = RandomRange(0.15, 0.5, 0.9)
JPEG = RandomRange(0.4, 60, 90)
FLIP_PROBABILITY = 0.5
BLUR_KERNEL_SIZE = 9


@dataclass(frozen=True)
class EotTransform:
    """The sampled augmentation of one view. The default is the identity.

    Attributes:
        crop: The part of the window to keep, in fractions of its side.
        flip: Whether to mirror horizontally.
        blur_sigma: The sigma of a Gaussian blur, in view pixels.
        scale: The factor of a downscale that is followed by an upscale to the original size.
        jpeg_quality: The quality of a JPEG round trip.
        quarter_turns: The counterclockwise rotation that makes the view's face upright. It is applied last.
    """

    crop: Box | None = None
    flip: bool = False
    blur_sigma: float | None = None
    scale: float | None = None
    jpeg_quality: float | None = None
    quarter_turns: int = 0

    @classmethod
    def sample(cls, probability: float, generator: torch.Generator) -> Self:
        """Sample a mix of transforms with `probability`, and otherwise return the identity."""
        if not probability or _sample_uniform(generator) >= probability:
            return cls()
        side = CROP.sample(generator) or 1.0
        left = (1 - side) * _sample_uniform(generator)
        top = (1 - side) * _sample_uniform(generator)
        return cls(
            crop=Box(left, top, left + side, top + side),
            flip=_sample_uniform(generator) < FLIP_PROBABILITY,
            blur_sigma=BLUR.sample(generator),
            scale=RESCALE.sample(generator),
            jpeg_quality=JPEG.sample(generator),
        )

    def crop_window(self, window: Box) -> Box:
        """Apply the crop to a window in photo pixels, before it is rendered."""
        if self.crop is None:
            return window
        return Box(
            window.left + self.crop.left * window.width,
            window.top + self.crop.top * window.height,
            window.left + self.crop.right * window.width,
            window.top + self.crop.bottom * window.height,
        )

    def apply(self, view: Tensor) -> Tensor:
        """Apply everything but the crop to a rendered view, `[3, size, size]` in [0, 1]."""
        size = view.shape[-1]
        if self.blur_sigma:
            view = apply_gaussian_blur(view[None], BLUR_KERNEL_SIZE, self.blur_sigma)[0]
        if self.scale:
            reduced_size = round(size * self.scale)
            view = resample_window(view, Box(0, 0, size, size), reduced_size)
            view = resample_window(view, Box(0, 0, reduced_size, reduced_size), size)
        if self.jpeg_quality:
            # On the CPU, because kornia validates the value, which would synchronize with the device.
            quality = torch.tensor([float(self.jpeg_quality)])
            view = jpeg_codec_differentiable(view[None].clamp(0, 1), quality)[0]
        if self.flip:
            view = view.flip(-1)
        return view.rot90(self.quarter_turns, (-2, -1)) if self.quarter_turns else view


def _sample_uniform(generator: torch.Generator) -> float:
    return float(torch.rand((), generator=generator))
