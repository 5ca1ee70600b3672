"""The three networks of a checkpoint, for the work that needs all of them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor

from ...runtime.device import Runtime
from ...runtime.memory import MemoryPlan
from .autoencoder import Autoencoder
from .denoiser import Denoiser
from .noise import NoiseSample
from .text_encoder import TextEncoder

# Fine-tuned parameters, by network ("denoiser" or "text_encoder") and then by parameter name.
WeightOverrides = Mapping[str, Mapping[str, Tensor]]


@dataclass(frozen=True, eq=False)
class DiffusionModel:
    """A text-to-image latent diffusion model. The `with_*` methods return a model that shares its networks."""

    denoiser: Denoiser
    autoencoder: Autoencoder
    text_encoder: TextEncoder

    @property
    def runtime(self) -> Runtime:
        """The device and precision of the denoiser."""
        return self.denoiser.runtime

    @property
    def image_size(self) -> int:
        """The side of its images, in pixels."""
        return self.autoencoder.image_size

    @property
    def equivalent_image_size(self) -> int:
        """The image size at which Stable Diffusion needs as much activation memory, for the memory planner."""
        return round(self.image_size * self.denoiser.relative_memory_cost**0.5)

    def copy_to_device(self, runtime: Runtime) -> "DiffusionModel":
        """Return a frozen copy on the runtime's device."""
        return DiffusionModel(
            self.denoiser.copy_to_device(runtime),
            self.autoencoder.copy_to_device(runtime),
            self.text_encoder.copy_to_device(runtime),
        )

    def with_memory_plan(self, plan: MemoryPlan) -> Self:
        """Return the model with the gradient checkpointing of `plan`."""
        return replace(
            self, denoiser=self.denoiser.with_memory_plan(plan), autoencoder=self.autoencoder.with_memory_plan(plan)
        )

    def with_weights(self, weights: WeightOverrides, placeholder_word: str | None = None) -> Self:
        """Return the model with fine-tuned `weights`, and the word whose token embeddings they add, if any."""
        text_weights = weights.get("text_encoder", {})
        return replace(
            self,
            denoiser=replace(self.denoiser, weights=weights.get("denoiser", {})),
            text_encoder=replace(self.text_encoder, weights=text_weights, placeholder_word=placeholder_word),
        )

    def with_image_size(self, image_size: int) -> Self:
        """Return the model at another resolution, in pixels."""
        return replace(self, autoencoder=replace(self.autoencoder, image_size=image_size))

    def sample_noise(self, generator: torch.Generator, timesteps: Sequence[float] | None = None) -> NoiseSample:
        """Sample the noise for one image, and one of `timesteps`; by default, of the schedule's training timesteps."""
        timesteps = timesteps or self.denoiser.schedule.training_timesteps
        return NoiseSample.sample(self.autoencoder.latent_shape, timesteps, generator)
