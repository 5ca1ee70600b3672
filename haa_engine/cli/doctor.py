"""`haa doctor`."""

import platform
import sys
from importlib import import_module
from typing import TYPE_CHECKING, Annotated

import typer

from ..models.catalog.entries import CatalogEntry, load_catalog
from ..models.catalog.store import ModelStore, format_download_command
from ..models.catalog.summary import summarize_downloads
from ..models.facade import Models
from ..protection.presets import DEFAULT_PRESET, preset
from ..runtime import packages
from ..runtime.errors import DependencyError, HaaError, wrap_errors
from ..runtime.version import VERSION
from .consent import format_rough_duration
from .console import print_line
from .exit_codes import ExitCode

if TYPE_CHECKING:
    from ..runtime.device import Runtime

REPORTED_PACKAGES = ("torch", "diffusers", "transformers", "insightface")
# diffusers and transformers import their networks lazily, so importing the package alone proves little.
REQUIRED_MODULES = ("torch", "diffusers.models.unets.unet_2d_condition", "transformers.models.clip.modeling_clip")


SelfTestOption = Annotated[
    bool,
    typer.Option(
        "--self-test",
        help="Instead, check each speed-up, precision and memory plan on this device, and time a step. "
        "The report has nothing private in it.",
    ),
]


def run_doctor(self_test: SelfTestOption = False) -> None:
    """Report the device, the models and any package conflict, with the fix. Exit with 1 if the default cannot run."""
    models = Models()
    _print_versions()
    if self_test:
        _run_self_test(models)
        return
    problems = _diagnose_imports()
    if not problems:
        problems = _diagnose_device(models) + _diagnose_face_packages()
    problems += _diagnose_conflicts() + _diagnose_models(models)
    for problem in problems:
        print_line(f"PROBLEM: {problem}")
    if problems:
        raise typer.Exit(ExitCode.FAILURE)
    print_line("The default job can run.")


def _run_self_test(models: Models) -> None:
    from ..runtime.device import Runtime
    from .self_test import run_self_test

    runtime = Runtime.select()
    _print_device(runtime)
    if not run_self_test(runtime, models):
        print_line("The self-test FAILED. Do not rely on photos that were protected on this device.")
        raise typer.Exit(ExitCode.FAILURE)
    print_line("The self-test passed.")


def _print_versions() -> None:
    names = REPORTED_PACKAGES + packages.ONNXRUNTIME_BUILDS + packages.OPENCV_BUILDS
    versions = {"haa": VERSION, "Python": platform.python_version(), **packages.get_installed_versions(names)}
    print_line(", ".join(f"{name} {version}" for name, version in versions.items()))


def _diagnose_imports() -> list[str]:
    """Return the first import failure, since the later modules depend on the earlier ones."""
    try:
        for module_name in REQUIRED_MODULES:
            with wrap_errors(f"Reinstall {module_name.partition('.')[0]}, which cannot be imported", DependencyError):
                import_module(module_name)
    except DependencyError as error:
        return [str(error)]
    return []


def _diagnose_device(models: Models) -> list[str]:
    """Print the device and its time for one photo, and return what prevents the default job on it."""
    from ..runtime.device import Runtime
    from .job_cost import count_protection_flop, describe_memory_shortage, measure_throughput

    try:
        runtime = Runtime.select()
        throughput = measure_throughput(runtime)
    except HaaError as error:
        return [str(error)]
    _print_device(runtime)
    for preset_name in (DEFAULT_PRESET, "quick"):
        duration = format_rough_duration(count_protection_flop(preset(preset_name), models) / throughput)
        print_line(f"  The preset {preset_name} takes {duration} for each photo.")
    if memory_shortage := describe_memory_shortage(runtime):
        return [f"{memory_shortage} Close other programs, or use --preset quick."]
    return []


def _print_device(runtime: "Runtime") -> None:
    import torch

    from ..runtime.hardware import get_free_bytes
    from ..runtime.memory import GIB

    print_line(f"Device: {runtime.device}, weights in {str(runtime.dtype).removeprefix('torch.')}")
    if runtime.device.type in ("cuda", "xpu"):
        properties = torch.get_device_module(runtime.device).get_device_properties(runtime.device)
        free_gib = get_free_bytes(runtime.device) / GIB
        print_line(f"  {properties.name}, {free_gib:.1f} of {properties.total_memory / GIB:.1f} GiB usable")
    elif runtime.device.type == "cpu":
        print_line("  No GPU is in use. If you have one, install torch for it: https://pytorch.org")


def _diagnose_face_packages() -> list[str]:
    """Print onnxruntime's execution providers, or return the failure to import insightface."""
    if import_problem := packages.diagnose_insightface_import():
        return [import_problem]
    import onnxruntime

    print_line(f"onnxruntime providers: {', '.join(onnxruntime.get_available_providers())}")
    return []


def _diagnose_conflicts() -> list[str]:
    torch = sys.modules.get("torch")  # It is absent if its import failed.
    return [str(conflict) for conflict in packages.find_conflicts(torch.version.cuda if torch else None)]


def _diagnose_models(models: Models) -> list[str]:
    """Print the status of each catalog entry, and return the damaged files and those that the default job lacks."""
    print_line(f"Models (downloads go to {models.store.download_directory}):")
    problems = [problem for entry in load_catalog().values() if (problem := _diagnose_entry(entry, models.store))]
    for directory in models.store.find_incomplete_insightface_packs():
        print_line(
            f"Note: {directory} is an incomplete insightface pack, which breaks other node packs. "
            f"Move it to {directory.parents[1]}; its files are still found there."
        )
    downloads = summarize_downloads(models.protection_files(preset()))
    if names := [entry.name for entry in downloads.entries]:
        problems.append(
            f"The default job lacks {downloads.format_total()} of models. Run: {format_download_command(*names)}"
        )
    return problems


def _diagnose_entry(entry: CatalogEntry, store: ModelStore) -> str | None:
    path = store.find_file(entry)
    download_command = format_download_command(entry.name)
    if path is None:
        status = "missing" if entry.default else "optional"
        print_line(f"  {entry.name}: {status}; download {entry.label} with: {download_command}")
        return None
    print_line(f"  {entry.name}: {path}")
    if path.name == entry.file and entry.size is not None and (size := path.stat().st_size) != entry.size:
        return f"{path} has {size} bytes, expected {entry.size}. Delete it and run: {download_command}"
    return None
