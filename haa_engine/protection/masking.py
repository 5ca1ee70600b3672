"""Masks that scale the budget of each cell. Perceptual masking: a perturbation is least visible on texture."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d

from ..images.geometry import Box

TEXTURE_WINDOW_CELLS = 5
# A cell gets the full budget from this local standard deviation of brightness, in 8-bit levels.
FULL_TEXTURE_LEVELS = 12.0
# Identity lies in the face, so skin is masked with only this fraction of the strength for a wall or the sky.
FACE_MASKING_FRACTION = 0.3
# In radii of the ellipse inscribed in a face's box. The fade hides the ellipse's outline.
FACE_FADE_START = 1.0
FACE_FADE_END = 1.4
# `faces_only` uses a superellipse with this exponent, which fades from this fraction of its radius.
SUPERELLIPSE_EXPONENT = 5
SUPERELLIPSE_FADE_START = 0.92


def compute_texture_mask(
    clean_levels: Tensor, row_centers: Tensor, column_centers: Tensor, face_boxes: Sequence[Box], strength: float
) -> Tensor:
    """Return the fraction of the budget that each cell may use, `[1, row, column]`.

    Args:
        clean_levels: The cells' 8-bit values, `[channel, row, column]`.
        row_centers: The y coordinate of each row, in photo pixels.
        column_centers: The x coordinate of each column.
        face_boxes: The faces, in photo pixels.
        strength: The fraction withheld from a perfectly smooth cell outside the faces.
    """
    if not strength:
        return torch.ones(1, len(row_centers), len(column_centers))
    brightness = clean_levels.float().mean(0, keepdim=True)
    variance = _compute_local_mean(brightness.square()) - _compute_local_mean(brightness).square()
    smoothness = 1 - (variance.clamp(min=0).sqrt() / FULL_TEXTURE_LEVELS).clamp(max=1)
    face_weight = torch.zeros(len(row_centers), len(column_centers))
    for box in face_boxes:
        x, y = box.center
        radius = torch.hypot((row_centers[:, None] - y) / (box.height / 2), (column_centers - x) / (box.width / 2))
        face_weight = face_weight.maximum((FACE_FADE_END - radius) / (FACE_FADE_END - FACE_FADE_START)).clamp(max=1)
    return 1 - strength * smoothness * (1 - (1 - FACE_MASKING_FRACTION) * face_weight)


def compute_face_mask(row_centers: Tensor, column_centers: Tensor, face_boxes: Sequence[Box]) -> Tensor:
    """Return a `[row, column]` mask that is 1 inside a face and falls to 0 at the edge of its box."""
    mask = torch.zeros(len(row_centers), len(column_centers))
    for box in face_boxes:
        x, y = box.center
        y_distance = (row_centers[:, None] - y).abs() / (box.height / 2)
        x_distance = (column_centers - x).abs() / (box.width / 2)
        radius = (y_distance**SUPERELLIPSE_EXPONENT + x_distance**SUPERELLIPSE_EXPONENT) ** (1 / SUPERELLIPSE_EXPONENT)
        mask = mask.maximum((1 - radius) / (1 - SUPERELLIPSE_FADE_START)).clamp(max=1)
    return mask


def _compute_local_mean(values: Tensor) -> Tensor:
    return avg_pool2d(values, TEXTURE_WINDOW_CELLS, 1, TEXTURE_WINDOW_CELLS // 2, count_include_pad=False)
