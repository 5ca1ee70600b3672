"""The device, precision and speed-ups of a job, and copying modules and tensors to that device."""

import copy
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch import Tensor, nn

from .errors import DeviceError, UnknownChoiceError, wrap_errors
from .hardware import check_fits_in_vram, get_free_bytes, select_dtype

PRECISIONS = {"bf16": torch.bfloat16, "fp16": torch.float16, "fp32": torch.float32}
SPEEDUPS = frozenset({"attention", "detector", "eviction", "folding", "triton"})
# Enabled on NVIDIA GPUs and CPUs. The others are opt-in through HAA_SPEEDUPS until their tests pass on a GPU.
DEFAULT_SPEEDUPS = frozenset({"attention", "folding"})


@dataclass(frozen=True)
class Runtime:
    """The execution environment of a job.

    Attributes:
        device: The device that runs the networks.
        dtype: The dtype of frozen weights. Pixels, losses and trainable parameters are always fp32.
        speedups: A subset of `SPEEDUPS`. If it is empty, the networks run unmodified.
    """

    device: torch.device
    dtype: torch.dtype
    speedups: frozenset[str] = field(default=frozenset(), repr=False)

    @classmethod
    def select(cls, device: "str | torch.device | Runtime | None" = None, precision: str = "auto") -> "Runtime":
        """Resolve a user's choice of device and precision.

        Args:
            device: A torch device or its name, an existing `Runtime`, or None or "auto" for the first available of
                cuda, xpu, mps and cpu.
            precision: A key of `PRECISIONS`, or "auto" for the device's fastest (or an existing `Runtime`'s own).

        Raises:
            UnknownChoiceError: If `precision`, or an entry of the variable HAA_SPEEDUPS, is unknown.
            DeviceError: If a tensor cannot be allocated on `device`.
        """
        if precision != "auto" and precision not in PRECISIONS:
            raise UnknownChoiceError.from_choices("precision", precision, ["auto", *PRECISIONS])
        if isinstance(device, Runtime):
            return replace(device, dtype=PRECISIONS.get(precision, device.dtype))
        if device is None or device == "auto":
            device = _detect_device_type()
        with wrap_errors(f"The device '{device}' cannot be used", DeviceError):
            torch_device = torch.device(device)
            torch.ones(1, device=torch_device).item()
        dtype = select_dtype(torch_device) if precision == "auto" else PRECISIONS[precision]
        return cls(torch_device, dtype, select_speedups(torch_device))

    def copy_to_device[M: nn.Module](self, module: M) -> M:
        """Return a frozen copy of `module` in eval mode, on this device and in this dtype.

        The original stays in RAM, so deleting the copy frees its VRAM.

        Raises:
            torch.OutOfMemoryError: If the weights do not fit in VRAM.
        """
        weight_bytes = sum(parameter.numel() for parameter in module.parameters()) * self.dtype.itemsize
        check_fits_in_vram(weight_bytes, get_free_bytes(self.device))
        # A prefilled memo makes deepcopy use the converted tensors instead of duplicating the originals in RAM.
        memo: dict[int, Any] = {}
        for parameter in module.parameters():
            memo[id(parameter)] = nn.Parameter(self.cast(parameter.detach()), requires_grad=False)
        for buffer in module.buffers():
            memo[id(buffer)] = self.cast(buffer)
        return copy.deepcopy(module, memo).eval()

    def cast(self, tensor: Tensor) -> Tensor:
        """Return `tensor` on this device, and in this dtype if it is a floating-point tensor."""
        return tensor.to(self.device, self.dtype if tensor.is_floating_point() else None)


def copy_to_device_async(tensor: Tensor, device: torch.device) -> Tensor:
    """Copy a small tensor to `device` through pinned memory, since a pageable copy synchronizes the CUDA stream."""
    if tensor.is_cpu and device.type == "cuda":
        return tensor.contiguous().pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


@contextmanager
def enable_autograd() -> Iterator[None]:
    """Enable gradients even inside `torch.inference_mode`, under which ComfyUI runs every node."""
    with torch.inference_mode(False), torch.enable_grad():
        yield


def select_speedups(device: torch.device) -> frozenset[str]:
    """Return the default speed-ups of `device`, plus those that the variable HAA_SPEEDUPS lists.

    Raises:
        UnknownChoiceError: If HAA_SPEEDUPS has an entry that is not in `SPEEDUPS`.
    """
    requested = frozenset(os.environ.get("HAA_SPEEDUPS", "").replace(",", " ").split())
    if unknown := requested - SPEEDUPS:
        raise UnknownChoiceError.from_choices("HAA_SPEEDUPS", ", ".join(sorted(unknown)), sorted(SPEEDUPS))
    if device.type != "cuda":
        requested -= {"triton"}
    is_tested_backend = device.type == "cpu" or (device.type == "cuda" and not torch.version.hip)
    return requested | (DEFAULT_SPEEDUPS if is_tested_backend else {"attention"})


def _detect_device_type() -> str:
    for device_type in ("cuda", "xpu", "mps"):
        if getattr(torch, device_type).is_available():
            return device_type
    return "cpu"
