"""Loss terms that minimize a face's cosine similarity to its own identity. No other identity is ever a target."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ...models.needs import FACE_SWAP_RECOGNIZERS, ModelChoice, Needs
from ...runtime.settings import setting_field
from .base import Score, TargetThreat, Term

if TYPE_CHECKING:
    from torch import Generator, Tensor

    from ..target_faces import TargetFace
    from .context import Batch

RECOGNIZERS_HELP = "The face recognisers to target. They share the weight."
# A face swapper's warp aliases on a full-size photo, and does not once a site has downscaled it, so both are sampled.
ALIASED_WARP_PROBABILITY = 0.25


@dataclass(frozen=True)
class DecodedIdentity(Term):
    """Minimizes each face's similarity to its identity in the diffusion model's one-step decode (Eq. 2)."""

    name = "identity"
    requires_face = True
    score = Score("likeness through the diffusion model", min_change=0.1, min_relative_change=0.25)

    recognizers: tuple[ModelChoice, ...] = setting_field(("recognizer",), RECOGNIZERS_HELP)

    @property
    def needs(self) -> Needs:
        return Needs(denoiser=True, recognizers=self.recognizers)

    def draw(self, generator: Generator, faces: Sequence[TargetFace]) -> list[TargetFace]:
        return [face.sample_alignment_jitter(generator) for face in faces]

    def __call__(self, batch: Batch) -> Tensor:
        return -batch.likeness(batch.decoded)


@dataclass(frozen=True)
class PixelIdentity(Term):
    """Minimizes each face's similarity to its identity in the pixels: against face swaps and identity adapters."""

    name = "pixel_identity"
    threat = TargetThreat.FACE_SWAP
    requires_face = True

    recognizers: tuple[ModelChoice, ...] = setting_field(FACE_SWAP_RECOGNIZERS, RECOGNIZERS_HELP)
    coarse: bool = setting_field(
        False, "Blur and warp each face first, so that the change lies in shapes that a forger learns.", release=1
    )
    target_similarity: float = setting_field(
        -1.0, "A face whose similarity is below this is left to the other terms; -1 never stops.", -1, 1, release=2
    )
    smooth_gradient: bool = setting_field(
        False, "Smooth the recogniser's gradient, as coarse does, which transfers better to others.", release=3
    )

    @property
    def needs(self) -> Needs:
        return Needs(recognizers=self.recognizers)

    def draw(self, generator: Generator, faces: Sequence[TargetFace]) -> list[TargetFace]:
        jittered_faces = [face.sample_alignment_jitter(generator, ALIASED_WARP_PROBABILITY) for face in faces]
        if self.coarse:
            return [face.sample_distortion(generator) for face in jittered_faces]
        return jittered_faces

    def __call__(self, batch: Batch) -> Tensor:
        return -batch.likeness(batch.views, self.coarse or self.smooth_gradient, self.target_similarity)
