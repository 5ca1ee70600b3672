"""The update rule of PGD: a sign step with momentum, or a proportional step with lazy projection."""

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d

from .config import Budget, StepRule
from .perturbation import Region

LOCAL_WINDOW_CELLS = 21
# The weight decay is this factor times `concentration`.
CONCENTRATION_DECAY = 0.4


class MomentumOptimizer:
    """Sign gradient ascent for one perturbation.

        velocity = momentum * velocity + gradient
        delta = delta + step_levels * sign(velocity)

    `colour_masking` attenuates the velocity's chroma before the sign, and `softness` replaces the sign by a soft one.
    With a `concentration` c, the sign becomes

        tanh(velocity / (c * m)) - 0.4 * c * delta / budget_levels,    m = sum(velocity^2) / sum(|velocity|)

    where m is a typical magnitude that does not depend on how many cells have no gradient.

    With an `overshoot` o, the projection is lazy, as in dual averaging. The sign becomes the velocity over its local
    mean magnitude, unless `softness` or `concentration` replaces it, and what exceeds the budget is kept:

        total = clamp(delta + excess + step_levels * direction, (1 + o) * budget_levels)
        delta = clamp(total, budget_levels),    excess = total - delta

    Args:
        shape: The perturbation's shape, `[channel, row, column]`.
        step_rule: Its `momentum` and `overshoot` determine which state is allocated.
        budget: Provides `budget_levels` and `colour_masking`.
    """

    def __init__(self, shape: torch.Size, step_rule: StepRule, budget: Budget) -> None:
        self._budget = budget
        self._velocity = torch.zeros(shape) if step_rule.momentum else None
        self._excess = torch.zeros(shape) if step_rule.overshoot else None

    def step(self, delta: Tensor, gradient: Tensor, region: Region, step_rule: StepRule, step_levels: float) -> Tensor:
        """Update the state, and return the new `delta` before projection.

        Args:
            delta: The perturbation in `region`, in 8-bit levels.
            gradient: The gradient in `region`. It may be overwritten.
            region: The cells to update.
            step_rule: That of the current run; a round of extra steps has its own.
            step_levels: The step size in 8-bit levels.
        """
        gradient = self._accumulate_momentum(gradient, region, step_rule.momentum)
        chroma_fraction = 1 - self._budget.colour_masking
        if chroma_fraction < 1:
            gradient = gradient.mean(0).lerp(gradient, chroma_fraction)
        if concentration := step_rule.concentration:
            direction = _compute_concentrated_direction(gradient, delta / self._budget.budget_levels, concentration)
        elif softness := step_rule.softness:
            direction = _compute_soft_direction(gradient, delta / self._budget.budget_levels, softness)
        elif step_rule.overshoot:
            direction = gradient / _compute_local_magnitude(gradient).clamp(min=torch.finfo().tiny)
        else:
            direction = gradient.sign_()
        return self._accumulate_excess(direction.mul_(step_levels).add_(delta), region, step_rule.overshoot)

    @property
    def nbytes(self) -> int:
        return sum(state.nbytes for state in (self._velocity, self._excess) if state is not None)

    def move_to(self, storage_device: torch.device) -> None:
        if self._velocity is not None:
            self._velocity = self._velocity.to(storage_device)
        if self._excess is not None:
            self._excess = self._excess.to(storage_device)

    def _accumulate_momentum(self, gradient: Tensor, region: Region, momentum: float) -> Tensor:
        """Cells outside this step's views keep their velocity, and do not move."""
        if self._velocity is None:
            return gradient
        is_in_view = gradient != 0
        velocity = self._velocity[region].to(gradient.device)
        velocity = torch.where(is_in_view, momentum * velocity + gradient, velocity)
        self._velocity[region] = velocity.to(self._velocity.device)
        return velocity * is_in_view

    def _accumulate_excess(self, delta: Tensor, region: Region, overshoot: float) -> Tensor:
        if self._excess is None:
            return delta
        budget_levels = self._budget.budget_levels
        limit = (1 + overshoot) * budget_levels
        total = delta.add_(self._excess[region].to(delta.device)).clamp_(-limit, limit)
        delta = total.clamp(-budget_levels, budget_levels)
        self._excess[region] = total.sub_(delta).to(self._excess.device)
        return delta


def _compute_concentrated_direction(gradient: Tensor, relative_delta: Tensor, concentration: float) -> Tensor:
    tiny = torch.finfo().tiny
    gradient = gradient / gradient.abs().max().clamp(min=tiny)  # Keeps the squares within the range of fp32.
    typical_magnitude = gradient.square().sum() / gradient.abs().sum().clamp(min=tiny)
    direction = (gradient / (concentration * typical_magnitude).clamp(min=tiny)).tanh_()
    return direction.sub_(CONCENTRATION_DECAY * concentration * relative_delta * (gradient != 0))


def _compute_soft_direction(gradient: Tensor, relative_delta: Tensor, softness: float) -> Tensor:
    """Return a soft sign, which saturates only where the gradient is locally large, minus a decay of the delta."""
    scale = (softness * _compute_local_magnitude(gradient)).clamp(min=torch.finfo().tiny)
    return (gradient / scale).clamp_(-1, 1).sub_(softness * relative_delta * (gradient != 0))


def _compute_local_magnitude(gradient: Tensor) -> Tensor:
    """Return the mean of `|gradient|` over the channels and a square window around each cell."""
    magnitude = gradient.abs().mean(0, keepdim=True)
    for window in ((1, LOCAL_WINDOW_CELLS), (LOCAL_WINDOW_CELLS, 1)):
        padding = window[0] // 2, window[1] // 2
        magnitude = avg_pool2d(magnitude, window, 1, padding, count_include_pad=False)
    return magnitude
