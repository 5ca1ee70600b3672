"""Loss terms on the latents of one or more autoencoders. They use neither a denoiser nor a decoder."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ...models.needs import CHECKPOINT, ModelChoice, Needs
from ...runtime.settings import setting_field
from .base import Score, TargetThreat, Term, sample_seed

if TYPE_CHECKING:
    from torch import Generator, Tensor

    from ..target_faces import TargetFace
    from .context import Batch

TILE_PIXELS = 32
STRIPE_PIXELS = 4
ENCODERS_HELP = "The autoencoders to target."
EDITOR_ENCODERS = ("qwen21", "qwen", "flux2")
# A squared distance has zero gradient at zero, where every job starts, so noise of this scale is added.
SYMMETRY_BREAKING_NOISE = 0.01


@dataclass(frozen=True)
class LatentTarget(Term):
    """Minimizes the distance of the photo's latent from that of a grey image (PhotoGuard) or a tiled one (Mist)."""

    name = "latent"
    score = Score("distance to the target", min_relative_change=0.05)

    tiled_target: bool = setting_field(False, "Use a black and white pattern as the target (Mist), instead of grey.")
    encoders: tuple[ModelChoice, ...] = setting_field((CHECKPOINT,), ENCODERS_HELP)

    @property
    def needs(self) -> Needs:
        return Needs(encoders=self.encoders)

    def __call__(self, batch: Batch) -> Tensor:
        import torch

        create_target = create_tiled_image if self.tiled_target else create_gray_image

        def compute_distance(latents: Tensor, encoder: ModelChoice) -> Tensor:
            return (latents - batch.encode_target(encoder, create_target)).square().mean((1, 2, 3))

        distances = torch.stack(
            [batch.record(compute_distance(batch.latents(encoder), encoder), encoder) for encoder in batch.encoders]
        )
        if len(distances) > 1 and distances.requires_grad:
            initial_distances = torch.stack(
                [compute_distance(batch.clean_latents(encoder), encoder) for encoder in batch.encoders]
            )
            batch.reweight_encoders(distances, initial_distances)
        return -distances.sum(0)


@dataclass(frozen=True)
class LatentDistance(Term):
    """Maximizes the distance of the photo's latent from that of the clean photo."""

    name = "latent_distance"
    score = Score("distance from the clean latent", increases=True, min_change=0.05)

    encoders: tuple[ModelChoice, ...] = setting_field((CHECKPOINT,), ENCODERS_HELP)
    log_variance: bool = setting_field(
        False, "Also maximize the distance of the posterior's log variance (PID).", release=2
    )

    @property
    def needs(self) -> Needs:
        return Needs(encoders=self.encoders)

    def draw(self, generator: Generator, faces: Sequence[TargetFace]) -> int:
        return sample_seed(generator)

    def __call__(self, batch: Batch) -> Tensor:
        total = batch.create_zeros()
        for encoder in batch.encoders:
            displacement = batch.latents(encoder) - batch.clean_latents(encoder)
            noise = SYMMETRY_BREAKING_NOISE * batch.generate_noise(displacement)
            total = total + batch.record((displacement + noise).square().mean((1, 2, 3)), encoder)
            if self.log_variance:
                total = total + (batch.compute_log_variance_change(encoder) + noise).square().mean((1, 2, 3))
        return total


@dataclass(frozen=True)
class EditorDistance(LatentDistance):
    """Maximizes the latent's distance at the scales at which image editors read a reference photo."""

    name = "editor_distance"
    threat = TargetThreat.EDITING

    encoders: tuple[ModelChoice, ...] = setting_field(EDITOR_ENCODERS, ENCODERS_HELP)


def create_gray_image(size: int) -> Tensor:
    """Return a `[size, size]` image of 0.5."""
    import torch

    return torch.full((size, size), 0.5)


def create_tiled_image(size: int) -> Tensor:
    """Return a `[size, size]` image of 0 and 1, tiled with concentric squares."""
    import torch

    center_distance = (torch.arange(size) % TILE_PIXELS - (TILE_PIXELS - 1) / 2).abs()
    return torch.maximum(center_distance[:, None], center_distance) // STRIPE_PIXELS % 2
