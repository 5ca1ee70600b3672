"""Inspection of the installed packages, above all of onnxruntime and OpenCV, whose builds overwrite one another.

install.py imports this module before any dependency is installed, so at module level it may import only the
standard library.
"""

import os
import re
import sys
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from enum import StrEnum
from importlib import metadata, util
from pathlib import Path

from .commands import (
    PACK_DIRECTORY,
    build_pip_arguments,
    build_python_arguments,
    format_pip_command,
    format_shell_command,
)

# In order of preference: of several installed builds, the first is kept.
ONNXRUNTIME_BUILDS = (
    "onnxruntime-gpu",
    "onnxruntime-directml",
    "onnxruntime-rocm",
    "onnxruntime-openvino",
    "onnxruntime",
)
OPENCV_BUILDS = ("opencv-contrib-python-headless", "opencv-contrib-python", "opencv-python-headless", "opencv-python")
# Not in requirements.txt, because without a pin on numpy their latest releases would upgrade the host's numpy.
NUMPY_DEPENDENT_REQUIREMENTS = ("onnx>=1.13", "scikit-image>=0.21", "scipy>=1.10")
# The distribution to install for each module, if no build provides that module yet.
DEFAULT_BUILDS = {"onnxruntime": "onnxruntime", "cv2": "opencv-python-headless"}
ONNXRUNTIME_GPU_BY_CUDA_MAJOR = {"12": "onnxruntime-gpu<1.27", "13": "onnxruntime-gpu>=1.27"}
ONNXRUNTIME_BUILD_INFO_FILE = "onnxruntime/capi/build_and_package_info.py"


class ConflictKind(StrEnum):
    UNMET_DEPENDENCY = "unmet_dependency"
    DUPLICATE_BUILDS = "duplicate_builds"
    CUDA_MISMATCH = "cuda_mismatch"


@dataclass(frozen=True)
class PackageConflict:
    """A conflict among installed packages, and the shell command that resolves it."""

    kind: ConflictKind
    description: str
    fix_command: str

    def __str__(self) -> str:
        return f"{self.description}. To fix it, run: {self.fix_command}"


def get_installed_versions(names: tuple[str, ...]) -> dict[str, str]:
    """Return the version of each installed distribution among `names`, in that order."""
    return {name: distribution.version for name in names for distribution in metadata.distributions(name=name)}


def find_unmet_requirements(requirements: Iterable[str]) -> list[str]:
    """Return the PEP 508 `requirements` that no installed version satisfies. Those with a marker are ignored."""
    from packaging.requirements import Requirement

    unconditional = [requirement for requirement in map(Requirement, requirements) if requirement.marker is None]
    versions = get_installed_versions(tuple(requirement.name for requirement in unconditional))
    unmet = []
    for requirement in unconditional:
        version = versions.get(requirement.name)
        if version is None or not requirement.specifier.contains(version, prereleases=True):
            unmet.append(str(requirement))
    return unmet


def plan_installs(requirements_file: Path) -> list[list[str]]:
    """Return the arguments of each `pip install` that is needed. None of them replaces numpy, onnxruntime or OpenCV."""
    lines = [line for line in requirements_file.read_text().splitlines() if line and not line.startswith("#")]
    arguments = [build for module, build in DEFAULT_BUILDS.items() if util.find_spec(module) is None]
    if (
        util.find_spec("packaging") is None
        or find_unmet_requirements([*lines, *NUMPY_DEPENDENT_REQUIREMENTS])
        or _find_unmet_hugging_face_requirements()
    ):
        arguments += ["-r", str(requirements_file), *NUMPY_DEPENDENT_REQUIREMENTS]
    installs = []
    if arguments:
        numpy_pins = [f"numpy=={version}" for version in get_installed_versions(("numpy",)).values()]
        installs.append(arguments + numpy_pins)
    if util.find_spec("insightface") is None:
        installs.append(["--no-deps", "insightface"])
    return installs


def find_conflicts(torch_cuda: str | None = None) -> list[PackageConflict]:
    """Return the conflicts among the installed packages.

    Args:
        torch_cuda: `torch.version.cuda`, or None to skip the comparison with onnxruntime-gpu's CUDA version.
    """
    conflicts = []
    if unmet := _find_unmet_hugging_face_requirements():
        description = f"diffusers or transformers requires {', '.join(unmet)}"
        fix_command = format_pip_command("install", "diffusers", "transformers")
        conflicts.append(PackageConflict(ConflictKind.UNMET_DEPENDENCY, description, fix_command))
    onnxruntime_versions = get_installed_versions(ONNXRUNTIME_BUILDS)
    for versions in (onnxruntime_versions, get_installed_versions(OPENCV_BUILDS)):
        if len(versions) > 1:
            builds = list(versions)
            description = f"{' and '.join(builds)} overwrite each other"
            fix_command = _format_reinstall_command(builds, f"{builds[0]}=={versions[builds[0]]}")
            conflicts.append(PackageConflict(ConflictKind.DUPLICATE_BUILDS, description, fix_command))
    if torch_cuda and (mismatch := _find_cuda_mismatch(onnxruntime_versions, torch_cuda)):
        conflicts.append(mismatch)
    return conflicts


def diagnose_insightface_import() -> str | None:
    """Import insightface. Return None on success, or else a message with the cause and the command that fixes it."""
    # insightface 0.7 imports albumentations, which would otherwise query PyPI for a newer version.
    os.environ.setdefault("NO_ALBUMENTATIONS_UPDATE", "1")
    try:
        import insightface  # noqa: F401
    except ImportError as error:
        installer = PACK_DIRECTORY / "install.py"
        if ".so" in str(error) and "cv2" not in sys.modules and "onnxruntime" in sys.modules:
            # OpenCV's desktop build links against system libraries that servers lack.
            builds = list(get_installed_versions(OPENCV_BUILDS))
            fix_command = _format_reinstall_command(builds, "opencv-python-headless")
        elif installer.is_file():
            fix_command = format_shell_command(build_python_arguments(str(installer)))
        else:
            fix_command = format_pip_command("install", "insightface")
        return f"The face packages cannot be imported ({str(error).splitlines()[0]}). To fix it, run: {fix_command}"
    return None


def _find_unmet_hugging_face_requirements() -> list[str]:
    """Installing diffusers and transformers separately can leave either one's dependencies unmet."""
    unmet = []
    for name in get_installed_versions(("diffusers", "transformers")):
        unmet += find_unmet_requirements(metadata.requires(name) or [])
    return unmet


def _find_cuda_mismatch(onnxruntime_versions: dict[str, str], torch_cuda: str) -> PackageConflict | None:
    version = onnxruntime_versions.get("onnxruntime-gpu")
    if version is None:
        return None
    required_major = _read_built_cuda_major() or _get_required_cuda_major(version)
    torch_major = torch_cuda.partition(".")[0]
    if required_major is None or required_major == torch_major:
        return None
    replacement = ONNXRUNTIME_GPU_BY_CUDA_MAJOR.get(torch_major, "onnxruntime")
    return PackageConflict(
        ConflictKind.CUDA_MISMATCH,
        f"onnxruntime-gpu {version} requires CUDA {required_major}, but torch has {torch_cuda}",
        _format_reinstall_command(list(onnxruntime_versions), replacement),
    )


def _read_built_cuda_major() -> str | None:
    """Read the installed build's own record, because other indexes than PyPI build each release for another CUDA."""
    with suppress(metadata.PackageNotFoundError, OSError):
        build_info = metadata.distribution("onnxruntime-gpu").locate_file(ONNXRUNTIME_BUILD_INFO_FILE).read_text()
        if match := re.search(r"^cuda_version = .(\d+)", build_info, re.MULTILINE):
            return match[1]
    return None


def _get_required_cuda_major(onnxruntime_gpu_version: str) -> str | None:
    """Return the CUDA version of PyPI's build, or None if it is unknown."""
    release = tuple(int(part) for part in onnxruntime_gpu_version.split(".")[:2])
    if release >= (1, 27):
        return "13"
    if release >= (1, 19):
        return "12"
    return None


def _format_reinstall_command(builds: list[str], replacement: str) -> str:
    """The builds share one directory, so uninstalling one damages the rest: remove all, then install one."""
    return format_shell_command(
        build_pip_arguments("uninstall", *builds), build_pip_arguments("install", "--no-deps", replacement)
    )
