"""Noise schedules: the only code that depends on whether a denoiser predicts noise, velocity or a flow.

Latents, noise and predictions are `[batch, channel, height, width]`, and timesteps are `[batch]` or `[1]`.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from diffusers import DDIMScheduler, FlowMatchEulerDiscreteScheduler
from torch import Tensor

from ...runtime.device import copy_to_device_async
from ..errors import UnsupportedModelError


class NoiseSchedule:
    """The schedule `noisy = alpha * latents + sigma * noise`, for epsilon and v-prediction models.

    Args:
        config: A diffusers scheduler config.

    Attributes:
        predicts_velocity: True for v-prediction.
        timestep_count: The length of the schedule.
        training_timesteps: Training samples its timesteps uniformly from these.

    Raises:
        UnsupportedModelError: `prediction_type` is neither "epsilon" nor "v_prediction".
    """

    def __init__(self, config: Mapping[str, Any]) -> None:
        self._config = {**config, "clip_sample": False, "steps_offset": 1}  # diffusers' pipeline forces both.
        scheduler = DDIMScheduler.from_config(self._config)
        prediction_type = scheduler.config.prediction_type
        if prediction_type not in ("epsilon", "v_prediction"):
            raise UnsupportedModelError(
                f"prediction_type must be 'epsilon' or 'v_prediction', got '{prediction_type}'."
            )
        self.predicts_velocity: bool = prediction_type == "v_prediction"
        self.timestep_count = len(scheduler.alphas_cumprod)
        self.training_timesteps: Sequence[float] = range(self.timestep_count)
        self._alphas_cumprod: Tensor = scheduler.alphas_cumprod

    def create_sampler(self, step_count: int) -> Any:
        """Return a new diffusers scheduler for `step_count` steps. It is stateful, so it serves one sampling run."""
        sampler = DDIMScheduler.from_config(self._config)
        sampler.set_timesteps(step_count)
        return sampler

    def add_noise(self, latents: Tensor, noise: Tensor, timesteps: Tensor) -> Tensor:
        """Return the noisy latents of the forward process."""
        alpha, sigma = self._get_coefficients(timesteps, latents.device)
        return alpha * latents + sigma * noise

    def compute_target(self, latents: Tensor, noise: Tensor, timesteps: Tensor) -> Tensor:
        """Return what the denoiser is trained to predict."""
        if not self.predicts_velocity:
            return noise
        alpha, sigma = self._get_coefficients(timesteps, latents.device)
        return alpha * noise - sigma * latents

    def estimate_clean_latents(self, noisy_latents: Tensor, prediction: Tensor, timesteps: Tensor) -> Tensor:
        """Return the one-step estimate of the clean latents (Eq. 2)."""
        alpha, sigma = self._get_coefficients(timesteps, noisy_latents.device)
        if self.predicts_velocity:
            return alpha * noisy_latents - sigma * prediction
        return (noisy_latents - sigma * prediction) / alpha

    def _get_coefficients(self, timesteps: Tensor, device: torch.device) -> tuple[Tensor, Tensor]:
        """Return alpha and sigma, each `[batch, 1, 1, 1]`."""
        alpha_squared = copy_to_device_async(self._alphas_cumprod[timesteps.cpu()], device).view(-1, 1, 1, 1)
        return alpha_squared.sqrt(), (1 - alpha_squared).sqrt()


class FlowSchedule(NoiseSchedule):
    """Rectified flow: `sigma = timestep / timestep_count` and `alpha = 1 - sigma`.

    Args:
        config: A diffusers scheduler config.
        token_count: The sequence length of one image.
        logit_normal: Whether training timesteps are logit-normal instead of uniform.
        linear_sigmas: Whether sampling spaces the sigmas linearly, as FLUX's pipeline does and SD 3's does not.
    """

    def __init__(self, config: Mapping[str, Any], token_count: int, logit_normal: bool, linear_sigmas: bool) -> None:
        self._config = dict(config)
        self._token_count = token_count
        self._linear_sigmas = linear_sigmas
        timesteps = FlowMatchEulerDiscreteScheduler.from_config(self._config).timesteps
        self.predicts_velocity = False
        self.timestep_count = len(timesteps)
        quantiles = (torch.arange(self.timestep_count) + 0.5) / self.timestep_count
        fractions = torch.special.ndtri(quantiles).sigmoid() if logit_normal else quantiles
        self.training_timesteps = timesteps[(fractions * self.timestep_count).long()].tolist()

    def create_sampler(self, step_count: int) -> Any:
        sampler = FlowMatchEulerDiscreteScheduler.from_config(self._config)
        config = sampler.config
        # The shift grows linearly with the sequence length, so larger images get more steps at high noise.
        shift_range = config.max_shift - config.base_shift
        length_range = config.max_image_seq_len - config.base_image_seq_len
        shift = config.base_shift + shift_range * (self._token_count - config.base_image_seq_len) / length_range
        sigmas = np.linspace(1, 1 / step_count, step_count) if self._linear_sigmas else None
        sampler.set_timesteps(step_count, sigmas=sigmas, mu=shift)
        return sampler

    def compute_target(self, latents: Tensor, noise: Tensor, timesteps: Tensor) -> Tensor:
        return noise - latents

    def estimate_clean_latents(self, noisy_latents: Tensor, prediction: Tensor, timesteps: Tensor) -> Tensor:
        _, sigma = self._get_coefficients(timesteps, noisy_latents.device)
        return noisy_latents - sigma * prediction

    def _get_coefficients(self, timesteps: Tensor, device: torch.device) -> tuple[Tensor, Tensor]:
        sigma = copy_to_device_async(timesteps, device).view(-1, 1, 1, 1) / self.timestep_count
        return 1 - sigma, sigma
