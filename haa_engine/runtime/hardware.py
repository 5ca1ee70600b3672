"""Hardware capabilities: the fastest usable precision of a device, and its free memory."""

import math
import platform
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar

import psutil
import torch

from .cgroups import get_cgroup_available_bytes
from .commands import IS_WINDOWS

# On Windows and WSL, the driver backs allocations beyond VRAM with system RAM. No error is raised, and the job
# becomes very slow.
HAS_SYSMEM_FALLBACK = IS_WINDOWS or "microsoft" in platform.release().lower()
# The VRAM that ComfyUI reserves on those systems for the desktop and other programs.
SYSMEM_FALLBACK_MARGIN_BYTES = 700 * 2**20

# These patterns select the same precision as ComfyUI; a test compares them with its source.
AMD_ARCHITECTURES_WITHOUT_BF16 = re.compile("gfx(803|900|906|10[13])")
NVIDIA_GPUS_WITH_BROKEN_FP16 = re.compile("16[356]0|T(500|550|600|1000|1200|2000)|MX[45]50|CMP 30HX")
PASCAL_GPUS_WITH_FP16 = re.compile("10[5-8]0|titan x|p(3[02]00|5[02]00|100|4|6)", re.IGNORECASE)

_reserved_vram_bytes: ContextVar[float | None] = ContextVar("reserved_vram_bytes", default=None)


def select_dtype(device: torch.device) -> torch.dtype:
    """Return the dtype for frozen weights: native bf16 (it cannot overflow), else a working fp16, else fp32."""
    if device.type == "cuda":
        return _select_cuda_dtype(device)
    if device.type == "xpu":
        if torch.xpu.is_bf16_supported():
            return torch.bfloat16
        return torch.float16 if torch.xpu.get_device_properties(device).has_fp16 else torch.float32
    if device.type == "cpu" and cpu_has_bf16():
        return torch.bfloat16
    return torch.float32


def cpu_has_bf16() -> bool:
    """Return whether the CPU has native bf16 instructions. Emulated bf16 is slower than fp32."""
    return torch.backends.mkldnn.is_available() and torch.cpu._is_avx512_bf16_supported()


def get_free_bytes(device: torch.device) -> float:
    """Return the VRAM that this process can still allocate, or infinity for a device without dedicated memory."""
    free_bytes: float
    if device.type == "xpu":
        # Many Intel drivers cannot report free memory, so the allocations of other processes are not counted.
        free_bytes = torch.xpu.get_device_properties(device).total_memory - torch.xpu.memory_allocated(device)
    elif device.type == "cuda":
        free_bytes = _get_free_cuda_bytes(device)
    else:
        return math.inf
    reserved_bytes = _reserved_vram_bytes.get()
    if reserved_bytes is None:
        reserved_bytes = SYSMEM_FALLBACK_MARGIN_BYTES if HAS_SYSMEM_FALLBACK else 0
    return free_bytes - reserved_bytes


@contextmanager
def reserve_vram(byte_count: float) -> Iterator[None]:
    """Make `get_free_bytes`, and so every memory plan, leave `byte_count` unused instead of the default margin."""
    token = _reserved_vram_bytes.set(byte_count)
    try:
        yield
    finally:
        _reserved_vram_bytes.reset(token)


def get_available_ram_bytes(include_swap: bool = False) -> float:
    """Return the RAM that this process can still allocate, within a container's limit.

    Args:
        include_swap: Whether free swap space counts. It never raises the result above a container's limit.
    """
    available_bytes = psutil.virtual_memory().available + (psutil.swap_memory().free if include_swap else 0)
    return min(available_bytes, get_cgroup_available_bytes())


def check_fits_in_vram(required_bytes: float, available_bytes: float) -> None:
    """Fail before an allocation that the driver would silently move to system RAM.

    Raises:
        torch.OutOfMemoryError: If `required_bytes` > `available_bytes` on a system with that fallback. Other
            systems raise the same error on allocation.
    """
    if HAS_SYSMEM_FALLBACK and required_bytes > available_bytes:
        raise torch.OutOfMemoryError(
            f"The GPU is out of memory: {required_bytes / 2**30:.1f} GiB more are required, "
            f"and {max(0, available_bytes) / 2**30:.1f} GiB are available."
        )


def empty_device_cache() -> None:
    """Release the allocators' cached blocks. A backend that is not initialized ignores the call."""
    torch.cuda.empty_cache()
    torch.xpu.empty_cache()


def _select_cuda_dtype(device: torch.device) -> torch.dtype:
    properties = torch.cuda.get_device_properties(device)
    if torch.version.hip:
        # torch reports bf16 support for every AMD GPU, so the architecture decides.
        return torch.float16 if AMD_ARCHITECTURES_WITHOUT_BF16.match(properties.gcnArchName) else torch.bfloat16
    if properties.major >= 8:
        return torch.bfloat16
    if properties.major == 7 and not NVIDIA_GPUS_WITH_BROKEN_FP16.search(properties.name):
        return torch.float16
    if properties.major == 6 and IS_WINDOWS and PASCAL_GPUS_WITH_FP16.search(properties.name):
        return torch.float16
    return torch.float32


def _get_free_cuda_bytes(device: torch.device) -> float:
    unreserved_bytes, total_bytes = torch.cuda.mem_get_info(device)
    if HAS_SYSMEM_FALLBACK:
        # There, mem_get_info can omit the allocations of other processes, which NVML counts.
        with suppress(Exception):  # nvidia-ml-py is optional, and its errors derive only from Exception.
            unreserved_bytes = min(unreserved_bytes, total_bytes - torch.cuda.device_memory_used(device))
    allocated_bytes = torch.cuda.memory_allocated(device)
    cached_bytes = max(0, torch.cuda.memory_reserved(device) - allocated_bytes)
    device_index = torch.cuda.current_device() if device.index is None else device.index
    process_limit_bytes = torch.cuda.get_per_process_memory_fraction(device_index) * total_bytes
    return min(unreserved_bytes + cached_bytes, process_limit_bytes - allocated_bytes)
