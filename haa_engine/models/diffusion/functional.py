"""Runs a frozen network with some of its parameters overridden."""

from collections.abc import Mapping
from typing import Any

from torch import Tensor, nn
from torch.func import functional_call


def call_with_weights(network: nn.Module, weights: Mapping[str, Tensor], *args: Tensor, **kwargs: Any) -> Tensor:
    """Return the first output of `network`, with `weights` in place of the parameters of the same names."""
    outputs = functional_call(network, dict(weights), args, kwargs) if weights else network(*args, **kwargs)
    return outputs[0]
