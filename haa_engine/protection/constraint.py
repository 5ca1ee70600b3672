"""The feasible set of PGD: an L-infinity ball with a radius for each cell."""

from collections.abc import Sequence

import torch
from torch import Tensor

from ..images.geometry import Box
from .config import Budget
from .masking import compute_face_mask, compute_texture_mask
from .perturbation import Perturbation, Region


class LinfConstraint:
    """Bounds a perturbation, in 8-bit levels.

        |delta| <= radius
        |delta - mean over channels of delta| <= (1 - colour_masking) * radius
        0 <= clean + delta <= 255

    The radius is `budget_levels`, reduced by `masking` and `faces_only`, and 0 in transparent or padded cells and in
    every cell that touches an untouched box.

    Args:
        perturbation: Provides the grid and the clean photo.
        budget: The settings.
        face_boxes: The photo's faces, in photo pixels.
        untouched_boxes: The regions that must not change, in photo pixels.
    """

    def __init__(
        self,
        perturbation: Perturbation,
        budget: Budget,
        face_boxes: Sequence[Box] = (),
        untouched_boxes: Sequence[Box] = (),
    ) -> None:
        self.budget = budget
        self._perturbation = perturbation
        row_centers, column_centers = perturbation.compute_cell_centers()
        radius = budget.budget_levels * compute_texture_mask(
            perturbation.clean_levels, row_centers, column_centers, face_boxes, budget.masking
        )
        if budget.faces_only:
            radius = radius * compute_face_mask(row_centers, column_centers, face_boxes)
        if (alpha := perturbation.photo.compute_opacity()) is not None:
            radius = radius * (perturbation.compute_cell_means(alpha[..., None]) > 0)
        for box in untouched_boxes:
            radius[perturbation.find_region(box)] = 0
        self._radius = radius

    def project(self, delta: Tensor, region: Region) -> Tensor:
        """Clamp the cells of `region` to each bound in turn, in place, and return them."""
        radius = self._radius[region].to(delta.device)
        clean_levels = self._perturbation.clean_levels[region].to(delta.device)
        delta.clamp_(-radius, radius)
        chroma_fraction = 1 - self.budget.colour_masking
        if chroma_fraction < 1:
            brightness = delta.mean(0)
            delta.clamp_(brightness - chroma_fraction * radius, brightness + chroma_fraction * radius)
        return delta.clamp_(-clean_levels.float(), 255 - clean_levels.float())

    def sample_uniform(self, scale: float, generator: torch.Generator) -> Tensor:
        """Sample a random start from uniform noise of `scale` budgets, clamped to the radius and the pixel range.

        A large `scale` gives random signs.
        """
        clean_levels = self._perturbation.clean_levels
        noise = (torch.rand(clean_levels.shape, generator=generator) * 2 - 1).to(clean_levels.device)
        delta = (noise * scale * self.budget.budget_levels).clamp(-self._radius, self._radius)
        return delta.clamp(-clean_levels.float(), 255 - clean_levels.float())

    @property
    def nbytes(self) -> int:
        return self._radius.nbytes

    def move_to(self, storage_device: torch.device) -> None:
        self._radius = self._radius.to(storage_device)
