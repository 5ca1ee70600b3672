"""The visibility of a perturbation: its L-infinity norm, PSNR, SSIM and LPIPS."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np
import torch
from skimage.metrics import structural_similarity

from ..images.difference import measure_difference
from ..images.photo import Photo, Pixels
from ..models import perceptual
from ..models.catalog.store import ModelStore
from ..runtime.progress import ProgressCallback, track_progress
from .measurement import NOT_MEASURED

# SSIM and LPIPS are computed at full resolution, in tiles of at most this many pixels a side to bound memory.
TILE_SIZE = 1024


@dataclass(frozen=True)
class Visibility:
    """A protected photo compared with its original. A metric is None if it was not measured.

    Reports store the fields by name. `psnr_db` is infinite for identical photos.
    """

    name: str
    largest_change_levels: int | None = None
    psnr_db: float | None = None
    ssim: float | None = None
    lpips: float | None = None

    def format_cells(self) -> dict[str, str]:
        """Return each metric as text, by its column heading."""
        return {
            "Largest change": _format_metric("{} levels", self.largest_change_levels),
            "PSNR": _format_metric("{:.1f} dB", self.psnr_db),
            "SSIM": _format_metric("{:.3f}", self.ssim),
            "LPIPS": _format_metric("{:.3f}", self.lpips),
        }

    def __str__(self) -> str:
        return f"{self.name}: " + ", ".join(f"{heading} {cell}" for heading, cell in self.format_cells().items())


def measure_visibility(
    clean: Sequence[Photo],
    protected: Sequence[Photo],
    store: ModelStore,
    device: torch.device,
    on_progress: ProgressCallback,
) -> tuple[list[Visibility], list[str]]:
    """Compare each protected photo with the clean photo at the same index.

    Returns:
        A row for each pair, and notes on what was not measured: LPIPS if `store` or the environment lacks it, and
        every metric of a pair whose sizes differ.
    """
    notes = []
    lpips_model = None
    if requirements := perceptual.describe_missing_requirements("lpips", store):
        notes.append(f"LPIPS was not measured; {requirements}")
    else:
        lpips_model = perceptual.Lpips(store, device)
    rows = []
    pairs = list(zip(clean, protected, strict=True))
    for original, photo in track_progress("Measuring visibility", pairs, on_progress):
        if original.pixels.shape != photo.pixels.shape:
            rows.append(Visibility(photo.name))
            notes.append(f"{photo.name} differs in size from {original.name}, so its visibility was not measured.")
            continue
        difference = measure_difference(original, photo)
        lpips = _average_over_tiles(lpips_model, original, photo) if lpips_model else None
        ssim = compute_ssim(original, photo)
        rows.append(Visibility(photo.name, difference.largest_change_levels, difference.psnr_db, ssim, lpips))
    return rows, notes


def compute_ssim(first: Photo, second: Photo) -> float:
    """Return the mean SSIM over the tiles of two photos of equal size."""
    return _average_over_tiles(_compute_tile_ssim, first, second)


def _compute_tile_ssim(first: Pixels, second: Pixels) -> float:
    return float(
        structural_similarity(first.astype(np.float32), second.astype(np.float32), channel_axis=2, data_range=255)
    )


def _average_over_tiles(metric: Callable[[Pixels, Pixels], float], first: Photo, second: Photo) -> float:
    return fmean(map(metric, _split_into_tiles(first), _split_into_tiles(second)))


def _split_into_tiles(photo: Photo) -> Iterator[Pixels]:
    for row in np.array_split(photo.pixels, math.ceil(photo.height / TILE_SIZE)):
        yield from np.array_split(row, math.ceil(photo.width / TILE_SIZE), axis=1)


def _format_metric(template: str, value: float | None) -> str:
    return NOT_MEASURED if value is None else template.format(value)
