"""Differentiable crop-and-resize as two matrix products, with Pillow's antialiased filters.

Unlike `torch.nn.functional.interpolate`, it accepts fractional windows and non-uniform input grids, and its backward
pass consists of matrix products only, which every device supports.
"""

from dataclasses import dataclass
from enum import Enum, auto
from typing import Self

import torch
from torch import Tensor

from ..runtime.device import copy_to_device_async
from .geometry import Box


class ResizeKernel(Enum):
    """The filters that trainers resize with."""

    BICUBIC = auto()
    BILINEAR = auto()
    AREA = auto()
    LANCZOS = auto()


# In pixels of the coarser grid.
KERNEL_RADII = {ResizeKernel.BICUBIC: 2, ResizeKernel.BILINEAR: 1, ResizeKernel.AREA: 1, ResizeKernel.LANCZOS: 3}


@dataclass(frozen=True)
class Resampler:
    """A separable linear map from a grid of cells, such as pixels, to a square view.

    Attributes:
        rows: The rows of the grid that contribute to the view. With `columns`, they are its support.
        columns: The columns of the grid that contribute to the view.
        row_weights: `[size, support rows]`.
        column_weights: `[size, support columns]`.
    """

    rows: slice
    columns: slice
    row_weights: Tensor
    column_weights: Tensor

    @classmethod
    def from_edges(
        cls,
        row_edges: Tensor,
        column_edges: Tensor,
        window: Box,
        size: int,
        device: torch.device,
        kernel: ResizeKernel = ResizeKernel.BICUBIC,
    ) -> Self:
        """Build the resampler for one window.

        Args:
            row_edges: `[rows + 1]` increasing cell boundaries in pixels, on the CPU.
            column_edges: `[columns + 1]`, likewise.
            window: The region to sample, in pixels. Outside the grid, the border is replicated.
            size: The side of the view in pixels.
            device: The device of the weights.
            kernel: The filter.
        """
        rows, row_weights = _compute_axis_weights(row_edges, window.top, window.bottom, size, device, kernel)
        columns, column_weights = _compute_axis_weights(column_edges, window.left, window.right, size, device, kernel)
        return cls(rows, columns, row_weights, column_weights)

    def select_support(self, image: Tensor) -> Tensor:
        """Return the support of a `[..., rows, columns]` grid. It shares memory with `image`."""
        return image[..., self.rows, self.columns]

    def apply(self, cells: Tensor) -> Tensor:
        """Map the support `cells` to the view `[..., size, size]`."""
        return self.row_weights @ cells @ self.column_weights.T

    def apply_transpose(self, view_gradient: Tensor) -> Tensor:
        """Map a gradient with respect to the view to the gradient with respect to the support."""
        return self.row_weights.T @ view_gradient @ self.column_weights


def resample_window(image: Tensor, window: Box, size: int, kernel: ResizeKernel = ResizeKernel.BICUBIC) -> Tensor:
    """Return `window` of an fp32 `[..., height, width]` image, resized to `[..., size, size]`."""
    height, width = image.shape[-2:]
    resampler = Resampler.from_edges(
        torch.arange(height + 1.0), torch.arange(width + 1.0), window, size, image.device, kernel
    )
    return resampler.apply(resampler.select_support(image))


def _compute_axis_weights(
    edges: Tensor, start: float, stop: float, size: int, device: torch.device, kernel: ResizeKernel
) -> tuple[slice, Tensor]:
    """Return the support of [`start`, `stop`] along one axis, and its `[size, support]` weights."""
    scale = (stop - start) / size
    kernel_scale = max(scale, 1.0)  # Downsampling widens the kernel, for antialiasing.
    cell_centers = (edges[1:] + edges[:-1]) / 2
    cell_widths = edges.diff()
    radius = KERNEL_RADII[kernel]
    bounds = torch.tensor([start - radius * kernel_scale, stop + radius * kernel_scale])
    support = slice(*torch.searchsorted(cell_centers, bounds).tolist())
    # The clamp replicates the border where the window extends beyond the image.
    sample_positions = (start + (torch.arange(size, device=device) + 0.5) * scale).clamp(0, float(edges[-1]))
    centers, widths = copy_to_device_async(torch.stack([cell_centers[support], cell_widths[support]]), device)
    distances = ((centers - sample_positions[:, None]) / kernel_scale).abs().clamp(max=radius)
    weights = _evaluate_kernel(kernel, distances, scale) * widths
    return support, weights / weights.sum(1, keepdim=True)


def _evaluate_kernel(kernel: ResizeKernel, distances: Tensor, scale: float) -> Tensor:
    """Return unnormalized weights for distances up to the kernel's radius. `scale` is input over output size."""
    match kernel:
        case ResizeKernel.BICUBIC:  # Keys' cubic convolution with a = -0.5.
            inner = (1.5 * distances - 2.5) * distances**2 + 1
            outer = ((-0.5 * distances + 2.5) * distances - 4) * distances + 2
            return torch.where(distances < 1, inner, outer)
        case ResizeKernel.BILINEAR:
            return 1 - distances
        case ResizeKernel.AREA:  # The overlap of an input and an output pixel.
            finer_width = min(scale, 1 / scale)
            return ((1 + finer_width) / 2 - distances).clamp(0, finer_width)
        case ResizeKernel.LANCZOS:
            return distances.sinc() * (distances / KERNEL_RADII[kernel]).sinc()
