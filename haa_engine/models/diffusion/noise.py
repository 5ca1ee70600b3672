"""The random inputs of a denoising pass."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import torch
from torch import Tensor


class NoiseSample(NamedTuple):
    """All random inputs of one denoising pass. The noise is standard normal, `[batch, channel, height, width]`."""

    timesteps: Tensor  # `[batch]`
    posterior_noise: Tensor  # Samples the VAE's posterior.
    diffusion_noise: Tensor  # The noise of the forward process.

    @classmethod
    def sample(cls, latent_shape: Sequence[int], timesteps: Sequence[float], generator: torch.Generator) -> Self:
        """Sample a batch of one, with a timestep chosen uniformly from `timesteps`.

        Sampling per image and on the CPU makes the result independent of the device and the micro-batch size.
        """
        index = int(torch.randint(len(timesteps), (), generator=generator))
        posterior_noise, diffusion_noise = torch.randn((2, 1, *latent_shape), generator=generator)
        return cls(torch.tensor([timesteps[index]]), posterior_noise, diffusion_noise)

    def negate(self) -> Self:
        """Return the antithetic sample, which has the same timesteps and the opposite noise."""
        return self._replace(posterior_noise=-self.posterior_noise, diffusion_noise=-self.diffusion_noise)

    @classmethod
    def concatenate(cls, samples: Sequence["NoiseSample"]) -> Self:
        """Concatenate `samples` along the batch axis."""
        return cls(*(torch.cat(tensors) for tensors in zip(*samples, strict=True)))
