"""Loss scaling for fp16, without reading from the device."""

import torch
from torch import Tensor

from ..runtime.device import Runtime

# Most pixel gradients would underflow in fp16. Steps are invariant to the gradient's scale, so it is never undone.
FP16_LOSS_SCALE = 2.0**12
LOSS_SCALE_BACKOFF = 8


class LossScaler:
    """Holds the factor of the loss on the device, and lowers it after each overflow.

    Attributes:
        scale: A scalar tensor with fp16, and otherwise the number 1.
    """

    def __init__(self, runtime: Runtime) -> None:
        self.scale: Tensor | float = 1.0
        if runtime.dtype == torch.float16:
            self.scale = torch.full((), FP16_LOSS_SCALE, device=runtime.device)

    def update_scale(self, gradients: Tensor) -> Tensor | None:
        """Lower the scale if one of `gradients`, `[view, 3, size, size]`, overflowed.

        Returns:
            Which views overflowed, bool `[view, 1, 1, 1]`; None if the precision is not fp16. At a scale of 1 a
            gradient that is not finite is no overflow, so that the step monitor reports it.
        """
        if not isinstance(self.scale, Tensor):
            return None
        has_overflowed = ~gradients.isfinite().flatten(1).all(1) & (self.scale > 1)
        self.scale = torch.where(has_overflowed.any(), self.scale / LOSS_SCALE_BACKOFF, self.scale)
        return has_overflowed[:, None, None, None]
