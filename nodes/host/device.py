"""Running engine code on ComfyUI's device, at ComfyUI's precision."""

import gc
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import comfy.model_management
import torch
from comfy.cli_args import args as host_options

from ...haa_engine.runtime.device import PRECISIONS, Runtime, enable_autograd
from ...haa_engine.runtime.errors import translate_out_of_ram
from ...haa_engine.runtime.hardware import reserve_vram
from .model_cache import retain_model_cache
from .preflight import validate_running_job


def run_on_device[T](function: Callable[[Runtime], T]) -> T:
    """Validate the running job, then call `function` with exclusive use of the device and with autograd enabled.

    This takes a function instead of being a context manager, so that the caller's device tensors are out of scope
    by the time the device's cache is emptied.
    """
    validate_running_job()
    with (
        translate_out_of_ram(),
        retain_model_cache(),
        _acquire_device() as device,
        reserve_vram(_get_reserved_vram_bytes()),
        _suspend_fast_options(),
        enable_autograd(),
    ):
        return function(Runtime.select(device, select_precision(device)))


def select_precision(device: torch.device) -> str:
    """Return the key of `PRECISIONS` in which ComfyUI would compute a diffusion model, given its rules and flags.

    Devices other than CUDA and XPU always use fp32. A device with bf16 uses fp16 only if a flag forces it: --fast
    merely prefers fp16, in which gradients can overflow.
    """
    if device.type not in ("cuda", "xpu"):
        return "fp32"
    supported_dtypes = list(PRECISIONS.values())
    if comfy.model_management.should_use_bf16(device):
        supported_dtypes.remove(torch.float16)
    weight_dtype = comfy.model_management.unet_dtype(device, supported_dtypes=supported_dtypes)
    compute_dtype = comfy.model_management.unet_manual_cast(weight_dtype, device, supported_dtypes) or weight_dtype
    return next((name for name, dtype in PRECISIONS.items() if dtype == compute_dtype), "fp32")


def _get_reserved_vram_bytes() -> float:
    """Return --reserve-vram or its default, plus --vram-headroom, which early releases lack."""
    return comfy.model_management.extra_reserved_memory() + getattr(host_options, "vram_headroom", 0) * 2**30


@contextmanager
def _suspend_fast_options() -> Iterator[None]:
    """Turn off the torch flags that --fast sets, and restore them on exit.

    fp16 accumulation can make gradients NaN. cuDNN's autotuner runs again for every new input size, with workspaces
    that no memory plan counts.
    """
    flags = [(torch.backends.cuda.matmul, "allow_fp16_accumulation"), (torch.backends.cudnn, "benchmark")]
    enabled_flags = [(backend, name) for backend, name in flags if getattr(backend, name, False)]
    for backend, name in enabled_flags:
        setattr(backend, name, False)
    try:
        yield
    finally:
        for backend, name in enabled_flags:
            setattr(backend, name, True)


@contextmanager
def _acquire_device() -> Iterator[torch.device]:
    """Unload ComfyUI's models on entry, and free this pack's device memory on exit."""
    device = comfy.model_management.get_torch_device()
    if device.type != "cpu":
        comfy.model_management.unload_all_models()
        comfy.model_management.soft_empty_cache()
    try:
        yield device
    except BaseException as error:  # In recent ComfyUI versions the interrupt is not an Exception.
        _clear_traceback_frames(error)
        raise
    finally:
        gc.collect()
        comfy.model_management.soft_empty_cache()


def _clear_traceback_frames(error: BaseException | None) -> None:
    """The frames of an exception chain hold references to the models on the device."""
    while error is not None:
        traceback.clear_frames(error.__traceback__)
        error = error.__cause__ or error.__context__
