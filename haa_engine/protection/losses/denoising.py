"""Loss terms on the denoiser."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from ...models.needs import CHECKPOINT, Needs
from ...runtime.settings import setting_field
from .base import Score, Term
from .latent import create_tiled_image

if TYPE_CHECKING:
    from torch import Tensor

    from .context import Batch


@dataclass(frozen=True)
class Denoising(Term):
    """Maximizes the diffusion model's training loss: L_co, Eq. 1."""

    name = "denoising"
    reads_decoded = False
    score = Score("denoising error", increases=True, min_relative_change=0.1, min_posted_relative_change=0.15)

    antithetic: bool = setting_field(
        False,
        "Also run the denoiser with the noise negated, which cancels most of the noise in the gradient.",
        release=4,
    )

    @property
    def needs(self) -> Needs:
        return Needs(denoiser=True)

    def __call__(self, batch: Batch) -> Tensor:
        batch.record(batch.denoised.loss)
        return batch.compute_denoising_error(self.antithetic)


@dataclass(frozen=True)
class DenoisingTarget(Term):
    """Minimizes the distance of the denoiser's prediction from the latent of a black and white pattern (ACE)."""

    name = "denoising_target"
    reads_decoded = False
    score = Score("prediction's distance to the target", min_relative_change=0.005)

    @property
    def needs(self) -> Needs:
        return Needs(denoiser=True)

    def __call__(self, batch: Batch) -> Tensor:
        target = batch.encode_target(CHECKPOINT, create_tiled_image)
        return -batch.record((batch.prediction - target).square().mean((1, 2, 3)))


@dataclass(frozen=True)
class ScoreDistillation(Term):
    """Uses the denoising residual as the latent's gradient, which skips the denoiser's backward pass (SDS)."""

    name = "score_distillation"
    reads_decoded = False

    lower_loss: bool = setting_field(False, "Lower the denoising loss, as SDS(-) does, instead of raising it.")

    @property
    def needs(self) -> Needs:
        return Needs(denoiser=True)

    def __call__(self, batch: Batch) -> Tensor:
        alignment = (batch.latents() * batch.miss.detach()).mean((1, 2, 3))
        return alignment if self.lower_loss else -alignment


@dataclass(frozen=True)
class Feature(Term):
    """Maximizes the distance of the denoiser's last features from the clean photo's under the same noise (SimAC)."""

    name = "feature"
    reads_decoded = False

    @property
    def needs(self) -> Needs:
        return Needs(denoiser=True, denoiser_features=True)

    def __call__(self, batch: Batch) -> Tensor:
        feature_pairs = batch.compute_feature_pairs()
        total = batch.create_zeros()
        for features, clean_features in feature_pairs:
            total = total + (features.float() - clean_features.float()).square().mean((1, 2, 3))
        return total
