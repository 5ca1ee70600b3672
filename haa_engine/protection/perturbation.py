"""The additive perturbation of one photo, on a grid that is no finer than its views can resolve."""

import math
from collections.abc import Iterable, Sequence
from itertools import pairwise
from types import EllipsisType

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ..images.geometry import Box
from ..images.photo import Photo, Pixels
from ..images.resample import Resampler
from ..runtime.device import copy_to_device_async
from .views import View

CELLS_PER_VIEW_PIXEL = 2

# Indexes a rectangle of cells in a tensor of shape [..., row, column].
Region = tuple[EllipsisType, slice, slice]


class Perturbation:
    """A nonuniform grid of cells over a photo, fine across faces and coarse elsewhere.

    All pixels of a cell receive the same change, so a step costs about the same for 100 megapixels as for 2. Where a
    photo has no more pixels than its views can resolve, a cell is one pixel.

    Args:
        photo: The clean photo.
        views: The views, which determine the resolution of the grid.
        view_size: The side of a rendered view in pixels.
        device: The compute device. The cells are stored in RAM until `move_to` is called.

    Attributes:
        clean_levels: The mean of the clean photo in each cell, uint8 `[channel, row, column]`. A grayscale photo has
            one channel, so that it stays grayscale.
        delta: The perturbation in 8-bit levels, fp32 of the same shape.
    """

    def __init__(self, photo: Photo, views: Sequence[View], view_size: int, device: torch.device) -> None:
        self.photo = photo
        self._view_size = view_size
        self._device = device
        row_spans = [(view.bounds.top, view.bounds.bottom, view.window.height) for view in views]
        column_spans = [(view.bounds.left, view.bounds.right, view.window.width) for view in views]
        self._row_edges = _compute_cell_edges(photo.height, row_spans, view_size)
        self._column_edges = _compute_cell_edges(photo.width, column_spans, view_size)
        pixels = photo.pixels[..., :1] if photo.is_grayscale else photo.pixels
        self.clean_levels = self.compute_cell_means(pixels).round().to(torch.uint8)
        self.delta = torch.zeros(self.clean_levels.shape)

    def render(self, window: Box, perturbed: bool = True, size: int | None = None) -> Tensor:
        """Resample a window, in photo pixels, to `[3, size, size]` in [0, 1] on the compute device.

        `size` defaults to the view size, and may be up to `CELLS_PER_VIEW_PIXEL` times that.
        """
        resampler = self._create_resampler(window, size or self._view_size)
        clean_levels = resampler.select_support(self.clean_levels).to(self._device)
        if perturbed:
            levels = clean_levels + resampler.select_support(self.delta).to(self._device)
        else:
            levels = clean_levels.float()
        return (resampler.apply(levels) / 255).clamp(0, 1).expand(3, -1, -1)

    def backproject(
        self, window_gradients: Iterable[tuple[Box, Tensor]], as_density: bool = False
    ) -> tuple[Region, Tensor]:
        """Map gradients of rendered windows to the cells, by the transpose of the resampling, and sum them.

        Args:
            window_gradients: Pairs of a window and its gradient, `[channel, size, size]`.
            as_density: Divide by the area that each cell has in the view, so that cells and windows of any size are
                comparable.

        Returns:
            The smallest region that contains all windows, and the gradient in it on the compute device. Only that
            region is transferred between devices in a step.
        """
        resampled = [
            (self._create_resampler(window, gradient.shape[-1]), gradient * window.width**2 if as_density else gradient)
            for window, gradient in window_gradients
        ]
        rows = _merge_slices([resampler.rows for resampler, _ in resampled])
        columns = _merge_slices([resampler.columns for resampler, _ in resampled])
        region = ..., rows, columns
        total = torch.zeros(self.delta[region].shape, device=self._device)
        for resampler, gradient in resampled:
            support = total[..., _offset_slice(resampler.rows, rows), _offset_slice(resampler.columns, columns)]
            support.add_(resampler.apply_transpose(self.reduce_channels(gradient)))
        if as_density:
            cell_heights = copy_to_device_async(torch.from_numpy(np.diff(self._row_edges)[rows]), self._device)
            cell_widths = copy_to_device_async(torch.from_numpy(np.diff(self._column_edges)[columns]), self._device)
            total /= cell_heights[:, None] * cell_widths
        return region, total

    def reduce_channels(self, view_gradient: Tensor) -> Tensor:
        """Sum the channels of a view's gradient if the photo is grayscale."""
        return view_gradient.sum(0, keepdim=True) if self.photo.is_grayscale else view_gradient

    def get_delta(self, region: Region) -> Tensor:
        """Return a region of `delta` on the compute device."""
        return self.delta[region].to(self._device)

    def set_delta(self, region: Region, delta: Tensor) -> None:
        self.delta[region] = delta.to(self.delta.device)

    def apply_to_photo(self, budget_levels: float) -> Photo:
        """Return the full-size perturbed photo. Rounding to whole levels never exceeds `budget_levels`."""
        limit = math.floor(budget_levels)
        delta = self.delta.round().clamp(-limit, limit).to(torch.int16).movedim(0, -1).cpu().numpy()
        cell_widths = np.diff(self._column_edges)
        pixels = np.empty_like(self.photo.pixels)
        for (top, bottom), row in zip(pairwise(self._row_edges), delta, strict=True):
            pixels[top:bottom] = (self.photo.pixels[top:bottom] + row.repeat(cell_widths, axis=0)).clip(0, 255)
        return self.photo.with_pixels(pixels)

    def find_region(self, box: Box) -> Region:
        """Return the cells that intersect `box`, in photo pixels."""
        return (
            ...,
            _find_cells(self._row_edges, box.top, box.bottom),
            _find_cells(self._column_edges, box.left, box.right),
        )

    def compute_cell_centers(self) -> tuple[Tensor, Tensor]:
        """Return the y coordinate of each row and the x coordinate of each column, in photo pixels."""
        row_centers = torch.from_numpy(self._row_edges[1:] + self._row_edges[:-1]) / 2
        column_centers = torch.from_numpy(self._column_edges[1:] + self._column_edges[:-1]) / 2
        return row_centers, column_centers

    def compute_cell_means(self, pixels: Pixels) -> Tensor:
        """Average `[height, width, channel]` pixels in each cell, to fp32 `[channel, row, column]`."""
        row_means = (pixels[top:bottom].mean(0, dtype=np.float32) for top, bottom in pairwise(self._row_edges))
        sums = np.stack([np.add.reduceat(row_mean, self._column_edges[:-1]) for row_mean in row_means])
        cell_widths = np.diff(self._column_edges).astype(np.float32)
        return torch.from_numpy(sums / cell_widths[:, None]).movedim(-1, 0).contiguous()

    @property
    def nbytes(self) -> int:
        return self.clean_levels.nbytes + self.delta.nbytes

    def move_to(self, storage_device: torch.device) -> None:
        self.clean_levels = self.clean_levels.to(storage_device)
        self.delta = self.delta.to(storage_device)

    def _create_resampler(self, window: Box, size: int) -> Resampler:
        row_edges = torch.from_numpy(self._row_edges).float()
        column_edges = torch.from_numpy(self._column_edges).float()
        return Resampler.from_edges(row_edges, column_edges, window, size, self._device)


def _find_cells(edges: NDArray[np.intp], start: float, stop: float) -> slice:
    return slice(int(np.searchsorted(edges[1:], start, "right")), int(np.searchsorted(edges[:-1], stop, "left")))


def _merge_slices(slices: Sequence[slice]) -> slice:
    return slice(min(span.start for span in slices), max(span.stop for span in slices))


def _offset_slice(inner: slice, outer: slice) -> slice:
    return slice(inner.start - outer.start, inner.stop - outer.start)


def _compute_cell_edges(length: int, spans: Iterable[tuple[float, float, float]], view_size: int) -> NDArray[np.intp]:
    """Return the cell edges along one axis, given each view's start, stop and window side in photo pixels."""
    cells_per_pixel = np.zeros(length)
    for start, stop, side in spans:
        covered = cells_per_pixel[max(0, math.floor(start)) : math.ceil(stop)]
        np.maximum(covered, min(1.0, CELLS_PER_VIEW_PIXEL * view_size / side), out=covered)
    cell_indices = np.ceil(np.cumsum(cells_per_pixel))
    return np.concatenate([[0], np.flatnonzero(np.diff(cell_indices)) + 1, [length]])
