"""The reward standardization of Eqs. 4 and 9."""

import torch
from torch import Tensor
from torch.nn.functional import softplus

MIN_STANDARD_DEVIATION = 0.1
MOMENT_DECAY = 0.9


class RunningStatistics:
    """Exponential moving averages of the first two moments of a reward, over earlier steps.

    The paper uses the statistics of the current batch. Those are undefined for one photo, depend on the micro-batch,
    and, if differentiated, cancel the gradient component that all photos share. These are constants instead.
    """

    def __init__(self) -> None:
        self._moments: Tensor | None = None

    def update(self, rewards: Tensor) -> None:
        """Add the detached rewards of one step, of shape `[count]`."""
        if not len(rewards):
            return
        moments = torch.stack([rewards.mean(), rewards.square().mean()])
        self._moments = moments if self._moments is None else moments.lerp(self._moments, MOMENT_DECAY)

    def compute_anti_aesthetic_loss(self, rewards: Tensor) -> Tensor:
        """Return `-softplus(standardized rewards)` elementwise, which increases as the rewards decrease."""
        if self._moments is None:
            return -softplus(rewards)
        mean, mean_square = self._moments
        return -softplus((rewards - mean) / (mean_square - mean**2).clamp(min=MIN_STANDARD_DEVIATION**2).sqrt())
