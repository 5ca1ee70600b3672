"""A runtime self-test of the Triton kernels. Triton is optional, and needs a C compiler and a supported GPU."""

import logging
from functools import cache

import torch
from torch.nn.functional import group_norm, silu

logger = logging.getLogger(__name__)

INPUT_SHAPE = (1, 128, 32, 32)
GROUP_COUNT = 32
EPSILON = 1e-6
MAX_RELATIVE_ERROR = 0.02  # About ten times the rounding error of bf16.


@cache
def are_kernels_usable(device: torch.device, dtype: torch.dtype) -> bool:
    """Return whether the kernels compile and match torch's output and gradient. Logs a warning if they do not."""
    try:
        _compare_with_torch(device, dtype)
    except Exception as error:  # Triton raises many exception types, and the unfused layers are a full substitute.
        logger.warning("The Triton kernels are disabled: %s", error)
        return False
    return True


@torch.inference_mode(False)
@torch.enable_grad()
def _compare_with_torch(device: torch.device, dtype: torch.dtype) -> None:
    from .kernels import FusedGroupNormSiLU, FusedResidualAdd

    generator = torch.Generator().manual_seed(0)
    x, output_gradient = torch.randn(2, *INPUT_SHAPE, generator=generator).requires_grad_()
    parameters = torch.randn(3, INPUT_SHAPE[1], generator=generator)

    shift, weight, bias = parameters
    shift = shift[:, None, None]
    expected = silu(group_norm(x + shift, GROUP_COUNT, weight, bias, EPSILON)) + x + shift

    device_x = x.to(device, dtype)
    shift, weight, bias = parameters.to(device, dtype)
    with torch.cuda.device_of(device_x):
        activated = FusedGroupNormSiLU.apply(device_x, shift, weight, bias, GROUP_COUNT, EPSILON)
        actual = FusedResidualAdd.apply(activated, device_x, shift).to(x)

    (actual_gradient,) = torch.autograd.grad(actual, x, output_gradient)
    (expected_gradient,) = torch.autograd.grad(expected, x, output_gradient)
    _check_close("output", actual, expected)
    _check_close("gradient", actual_gradient, expected_gradient)


def _check_close(name: str, actual: torch.Tensor, expected: torch.Tensor) -> None:
    relative_error = ((actual - expected).norm() / expected.norm()).item()
    if not relative_error < MAX_RELATIVE_ERROR:  # Also true for NaN.
        raise ArithmeticError(f"the relative error of the {name} is {relative_error:.3g}, limit {MAX_RELATIVE_ERROR}")
