"""The scales at which image editors read a reference photo, sampled in favor of the least protected one (SRIM)."""

import math
from collections.abc import Hashable
from typing import NamedTuple

import torch
from torch import Tensor

from ..images.geometry import Box, fit_square
from ..images.photo import Photo
from .views import View

# An editor resizes the whole photo to a fixed area. These are the square roots of 0.25 to 2 megapixels; a perturbation
# that is optimized for two scales also works between them if they are at most 1.4x apart.
EDITOR_SIDES = (512, 724, 1024, 1448)
# A view is a tile of this side in the editor's input. Another `view_size` scales all of `EDITOR_SIDES` with it.
REFERENCE_VIEW_SIZE = 512
MAX_SCALE_JITTER = 0.1
# A scale whose score is this fraction of the mean below another's is sampled e times as often.
TEMPERATURE = 0.2
SCORE_DECAY = 0.5


class EditorScale(NamedTuple):
    """One scale of one key of a `ScaleSampler`."""

    key: Hashable
    side: int  # One of `EDITOR_SIDES`.


class ScaleSampler:
    """Tracks a score for each scale of each key, such as a photo with an encoder. A higher score is more protected."""

    def __init__(self) -> None:
        self._scores: dict[EditorScale, float] = {}
        self._pending: list[tuple[EditorScale, Tensor]] = []

    def sample_scale(self, key: Hashable, generator: torch.Generator) -> EditorScale:
        """Sample one of the key's scales. A scale with no score yet counts as unprotected."""
        scales = [EditorScale(key, side) for side in EDITOR_SIDES]
        scores = torch.tensor([self._scores.get(scale, 0.0) for scale in scales])
        logits = -scores / (TEMPERATURE * scores.mean()).clamp(min=torch.finfo().tiny)
        return scales[int(torch.multinomial(logits.softmax(0), 1, generator=generator))]

    def record_score(self, scale: EditorScale, score: Tensor) -> None:
        """Buffer a scalar on the device. It takes effect at the next `synchronize`."""
        self._pending.append((scale, score))

    def synchronize(self) -> None:
        """Read the buffered scores from the device, and update the moving averages."""
        for scale, score_tensor in self._pending:
            score = float(score_tensor)
            previous_score = self._scores.get(scale, score)
            self._scores[scale] = SCORE_DECAY * previous_score + (1 - SCORE_DECAY) * score
        self._pending.clear()


def sample_editor_window(photo: Photo, view: View, scale: EditorScale, generator: torch.Generator) -> Box:
    """Return a tile of the editor's input, in photo pixels, at a random position in `view`."""
    jitter, x_shift, y_shift = (2 * torch.rand(3, generator=generator) - 1).tolist()
    side = _compute_tile_side(photo, scale.side) * (1 + MAX_SCALE_JITTER * jitter)
    max_shift = max(view.window.width - side / 2, side / 4) / 2
    x, y = view.window.center
    return fit_square(x + x_shift * max_shift, y + y_shift * max_shift, side, photo.width, photo.height)


def plan_finest_tiles(photo: Photo) -> list[View]:
    """Cover the photo with tiles of the largest scale, which the perturbation's grid must resolve."""
    side = _compute_tile_side(photo, max(EDITOR_SIDES))
    return [
        View(Box.from_center((column + 0.5) * side, (row + 0.5) * side, side))
        for row in range(math.ceil(photo.height / side))
        for column in range(math.ceil(photo.width / side))
    ]


def _compute_tile_side(photo: Photo, editor_side: int) -> float:
    return math.sqrt(photo.width * photo.height) * REFERENCE_VIEW_SIZE / editor_side
