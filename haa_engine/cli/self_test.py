"""The report of `haa doctor --self-test`. Importing this module imports torch.

Users post the report, so it has no path and no name. An error appears as its type, since its text may have either.
"""

import platform

import torch

from ..demo.gradient_checks import compute_reference_gradients, list_gradient_checks, measure_gradient_similarity
from ..demo.step_timing import measure_step_seconds
from ..models.catalog.summary import summarize_downloads
from ..models.facade import Models
from ..protection.presets import DEFAULT_PRESET, preset
from ..runtime.device import Runtime
from ..runtime.memory import GIB
from .console import print_line


def run_self_test(runtime: Runtime, models: Models) -> bool:
    """Print the report, and return whether everything that a job on `runtime` can select passed."""
    print_line(f"System: {platform.system()} {platform.machine()}, CUDA {torch.version.cuda}, HIP {torch.version.hip}")
    has_correct_gradients = _check_gradients(runtime)
    has_working_step = _time_step(runtime, models)
    return has_correct_gradients and has_working_step


def _check_gradients(runtime: Runtime) -> bool:
    print_line("Cosine similarity to the plain fp32 gradient on the CPU, on the demo's models:")
    reference_gradients = compute_reference_gradients()
    has_passed = True
    for check in list_gradient_checks(runtime):
        try:
            similarity = measure_gradient_similarity(check, reference_gradients)
            is_correct, reading = similarity >= check.min_similarity, f"{similarity:.4f}"
        except Exception as error:  # A faulty driver raises any type, and the other checks must still run.
            is_correct, reading = False, type(error).__name__
        outcome = "passed" if is_correct else "FAILED"
        print_line(f"  {check.name}: {reading}, {outcome}{'' if check.is_used else ' (not used on this device)'}")
        has_passed &= is_correct or not check.is_used
    return has_passed


def _time_step(runtime: Runtime, models: Models) -> bool:
    preset_name = "quick" if runtime.device.type == "cpu" else DEFAULT_PRESET  # A default step takes a CPU minutes.
    method = preset(preset_name)
    if missing_names := [entry.name for entry in summarize_downloads(models.protection_files(method)).entries]:
        print_line(f"No step was timed. That needs: haa download {' '.join(missing_names)}")
        return True
    try:
        seconds = measure_step_seconds(method, models, runtime)
    except Exception as error:
        print_line(f"A step of {preset_name}: {type(error).__name__}, FAILED")
        return False
    print_line(f"A step of {preset_name} on four photos: {seconds:.2f} s; a job has {method.step_rule.steps} steps")
    if runtime.device.type in ("cuda", "xpu"):
        peak_bytes = torch.get_device_module(runtime.device).max_memory_allocated(runtime.device)
        print_line(f"Peak VRAM: {peak_bytes / GIB:.1f} GiB")
    return True
