"""The pixel-wise distance between two photos."""

import math
from dataclasses import dataclass

import numpy as np

from .photo import Photo

ROWS_PER_CHUNK = 128  # Bounds the size of the int32 temporaries.


@dataclass(frozen=True)
class PixelDifference:
    """Two measures of the difference between photos.

    Attributes:
        largest_change_levels: The L-infinity distance in 8-bit levels.
        psnr_db: The peak signal-to-noise ratio, which is infinite for identical photos.
    """

    largest_change_levels: int
    psnr_db: float

    def __str__(self) -> str:
        return f"largest change {self.largest_change_levels} levels, PSNR {self.psnr_db:.1f} dB"


def measure_difference(first: Photo, second: Photo) -> PixelDifference:
    """Compare the RGB pixels of two photos of the same size."""
    largest_change_levels = 0
    squared_error_sum = 0
    for top in range(0, first.height, ROWS_PER_CHUNK):
        rows = slice(top, top + ROWS_PER_CHUNK)
        absolute_errors = np.abs(first.pixels[rows].astype(np.int32) - second.pixels[rows])
        largest_change_levels = max(largest_change_levels, int(absolute_errors.max()))
        squared_error_sum += int(np.square(absolute_errors).sum(dtype=np.int64))
    if squared_error_sum == 0:
        return PixelDifference(0, math.inf)
    return PixelDifference(largest_change_levels, 10 * math.log10(255**2 * first.pixels.size / squared_error_sum))
