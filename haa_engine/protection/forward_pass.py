"""The model outputs for one micro-batch of views, shared between loss terms."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import nullcontext
from functools import cached_property
from itertools import compress
from typing import TYPE_CHECKING, NamedTuple

import torch
from torch import Tensor

from ..images.geometry import Box
from ..models.diffusion.noise import NoiseSample
from ..models.needs import CHECKPOINT, ModelChoice
from ..runtime.memory import MemoryPlan
from .gradient_balancing import PassBalancer
from .loaded_models import LoadedModels
from .perturbation import Perturbation
from .view_sample import ViewSample

if TYPE_CHECKING:
    from ..models.diffusion.denoiser import Denoiser, DenoisingOutput
    from ..models.diffusion.text_encoder import TextConditioning


# By photo, window and encoder.
type CleanPosteriorCache = dict[tuple[Perturbation, Box, ModelChoice], Tensor]


class ConditionedDenoiser(NamedTuple):
    """The denoiser of the checkpoint or of its surrogate, with the encoded prompt."""

    denoiser: Denoiser
    conditioning: TextConditioning


class ForwardPass:
    """Computes the posteriors, denoiser predictions and one-step decodes of a micro-batch lazily, and caches them.

    Args:
        views: The augmented views, `[view, 3, size, size]` in [0, 1].
        samples: The sample that produced each view.
        loaded_models: The job's models.
        conditioned_denoiser: None if the job has no denoiser.
        memory_plan: Selects gradient checkpointing.
        balancer: Rescales the gradients at the models' inputs.
        clean_cache: The job's posteriors of recurring clean views, which this pass reads and extends.
    """

    def __init__(
        self,
        views: Tensor,
        samples: Sequence[ViewSample],
        loaded_models: LoadedModels,
        conditioned_denoiser: ConditionedDenoiser | None,
        memory_plan: MemoryPlan,
        balancer: PassBalancer,
        clean_cache: CleanPosteriorCache,
    ) -> None:
        self.views = views
        self.samples = samples
        self.loaded_models = loaded_models
        self.balancer = balancer
        self._conditioned_denoiser = conditioned_denoiser
        self._memory_plan = memory_plan
        self._clean_cache = clean_cache
        self._posteriors: dict[ModelChoice, Tensor] = {}
        self._clean_posteriors: dict[ModelChoice, Tensor] = {}

    def encode_views(self, encoder: ModelChoice) -> Tensor:
        """Return the posterior mean and standard deviation, `[view, 2, channel, height, width]`."""
        if encoder not in self._posteriors:
            autoencoder = self.loaded_models.get_encoder(encoder).with_memory_plan(self._memory_plan)
            self._posteriors[encoder] = autoencoder.encode(self.balancer.wrap_encoder_input(self.views, encoder))
        return self._posteriors[encoder]

    @torch.no_grad()
    def encode_clean_views(self, encoder: ModelChoice) -> Tensor:
        """Return the posteriors of the clean views, in the layout of `encode_views`."""
        if encoder not in self._clean_posteriors:
            keys = [(sample.perturbation, sample.window, encoder) for sample in self.samples if sample.is_recurring]
            if len(keys) == len(self.samples) and all(key in self._clean_cache for key in keys):
                posteriors = torch.stack([self._clean_cache[key] for key in keys])
            else:
                posteriors = self.loaded_models.get_encoder(encoder).encode(self.clean_views)
                is_recurring = [sample.is_recurring for sample in self.samples]
                self._clean_cache.update(zip(keys, compress(posteriors, is_recurring), strict=True))
            self._clean_posteriors[encoder] = posteriors
        return self._clean_posteriors[encoder]

    @cached_property
    def clean_views(self) -> Tensor:
        return torch.stack([sample.render_clean_view() for sample in self.samples])

    @property
    def denoised(self) -> DenoisingOutput:
        output, _ = self._output_and_features
        return output

    @cached_property
    def antithetic_denoised(self) -> DenoisingOutput:
        """A second pass through the denoiser, with the noise of `denoised` negated."""
        output, _ = self._run_denoiser(self.encode_views(CHECKPOINT), self._noise.negate())
        return output

    @cached_property
    def decoded(self) -> Tensor:
        """The one-step decodes of Eq. 2."""
        latents = self.balancer.wrap_decoder_input(self.denoised.predicted_latents)
        return self.loaded_models.get_encoder(CHECKPOINT).decode(latents)

    def compute_feature_pairs(self) -> list[tuple[Tensor, Tensor]]:
        """Return the denoiser's last feature maps, each paired with that of the clean views under the same noise."""
        _, features = self._output_and_features
        with torch.no_grad():
            _, clean_features = self._run_denoiser(self.encode_clean_views(CHECKPOINT), self._noise)
        return list(zip(features, clean_features, strict=True))

    @cached_property
    def _output_and_features(self) -> tuple[DenoisingOutput, list[Tensor]]:
        return self._run_denoiser(self.encode_views(CHECKPOINT), self._noise)

    @cached_property
    def _noise(self) -> NoiseSample:
        return NoiseSample.concatenate([sample.noise for sample in self.samples if sample.noise])

    def _run_denoiser(self, posteriors: Tensor, noise: NoiseSample) -> tuple[DenoisingOutput, list[Tensor]]:
        assert self._conditioned_denoiser is not None, "Batch checks that the term declares the denoiser"
        denoiser = self._conditioned_denoiser.denoiser.with_memory_plan(self._memory_plan)
        captures_features = self.loaded_models.needs.denoiser_features
        with denoiser.capture_last_features() if captures_features else nullcontext(list[Tensor]()) as features:
            return denoiser.denoise(posteriors, noise, self._conditioned_denoiser.conditioning), features
