"""The path from a protected photo to a forger's training image: a site's downscale and JPEG, a crop, and a resize."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from ..images.geometry import Box, crop_and_resize
from ..images.jpeg import MACROBLOCK_SIZE, simulate_jpeg
from ..images.photo import Photo, Pixels
from ..images.resample import ResizeKernel, resample_window
from ..images.sites import SITES, Site
from ..images.transforms import compress_jpeg
from .perturbation import CELLS_PER_VIEW_PIXEL

SAMPLED_SITES = tuple(SITES.values())
JPEG_QUALITIES = range(68, 89)
# A face that a site shrinks below this is of use to a forger only in a larger copy.
MIN_POSTED_SIZE = 128
# A recognizer still matches a face at a fraction of the size that a trainer needs.
MIN_RECOGNIZED_POSTED_SIZE = 16

CHECK_SITE = SITES["instagram"]
CHECK_JPEG_QUALITY = 75


@dataclass(frozen=True)
class Posting:
    """One sample of the path, for one window. Cropping after JPEG equals compressing the crop on a shifted grid.

    Attributes:
        posted_size: The window's side in the pixels of the posted photo.
        jpeg_quality: The site's quality.
        grid_offset: The (x, y) position of the window's first pixel within a JPEG macroblock.
        kernel: The filter of the forger's resize.
        view_size: The side of the training image.
    """

    posted_size: int
    jpeg_quality: int
    grid_offset: tuple[int, int]
    kernel: ResizeKernel
    view_size: int

    @classmethod
    def sample(
        cls, photo: Photo, window: Box, view_size: int, generator: torch.Generator, min_size: int = MIN_POSTED_SIZE
    ) -> Self:
        """Sample a site, a JPEG quality and grid, and a resize kernel. No site shrinks `window` below `min_size`."""

        def sample_element[T](elements: Sequence[T]) -> T:
            return elements[int(torch.randint(len(elements), (), generator=generator))]

        posted_size = _compute_posted_size(photo, window, sample_element(SAMPLED_SITES), min_size)
        return cls(
            # The perturbation has no finer detail than this.
            posted_size=min(posted_size, CELLS_PER_VIEW_PIXEL * view_size),
            jpeg_quality=sample_element(JPEG_QUALITIES),
            grid_offset=(sample_element(range(MACROBLOCK_SIZE)), sample_element(range(MACROBLOCK_SIZE))),
            kernel=sample_element(list(ResizeKernel)),
            view_size=view_size,
        )

    def apply(self, rendering: Tensor) -> Tensor:
        """Map `[3, posted_size, posted_size]` in [0, 1] to `[3, view_size, view_size]`, differentiably."""
        compressed = simulate_jpeg(rendering, self.jpeg_quality, self.grid_offset)
        whole_window = Box(0, 0, self.posted_size, self.posted_size)
        return resample_window(compressed, whole_window, self.view_size, self.kernel).clamp(0, 1)


def post_and_crop(photo: Photo, window: Box, view_size: int) -> Pixels:
    """Take the same path with Pillow's codec and filters, to check a result independently of `Posting`."""
    posted = crop_and_resize(photo.pixels, window, _compute_posted_size(photo, window, CHECK_SITE))
    compressed = Image.fromarray(compress_jpeg(posted, CHECK_JPEG_QUALITY))
    return np.asarray(compressed.resize((view_size, view_size), Image.Resampling.BICUBIC))


def _compute_posted_size(photo: Photo, window: Box, site: Site, min_size: int = MIN_POSTED_SIZE) -> int:
    (posted_width, _), _ = site.compute_sizes(photo.width, photo.height)
    posted_size = window.width * posted_width / photo.width
    return max(1, round(max(posted_size, min(window.width, min_size))))
