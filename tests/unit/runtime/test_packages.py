import pytest
from packaging.requirements import Requirement

from haa_engine.runtime import packages
from haa_engine.runtime.packages import ConflictKind

from support.paths import PROJECT_ROOT

REQUIREMENTS_FILE = PROJECT_ROOT / "requirements.txt"


@pytest.fixture
def mock_environment(monkeypatch):
    def install_mocks(versions, missing_modules=()):
        def get_installed_versions(names):
            return {name: versions[name] for name in names if name in versions}

        monkeypatch.setattr(packages, "get_installed_versions", get_installed_versions)
        monkeypatch.setattr(packages, "ONNXRUNTIME_BUILD_INFO_FILE", "absent")
        monkeypatch.setattr(packages, "find_unmet_requirements", lambda requirements: [])
        monkeypatch.setattr(packages.util, "find_spec", lambda name: None if name in missing_modules else name)

    return install_mocks


@pytest.mark.parametrize(
    ("missing_modules", "expected_installs"),
    [
        ([], []),
        (["insightface"], [["--no-deps", "insightface"]]),
        (["cv2"], [["opencv-python-headless", "numpy==1.26.4"]]),
    ],
)
def test_plan_installs_lists_only_missing_packages(mock_environment, missing_modules, expected_installs):
    mock_environment({"numpy": "1.26.4"}, missing_modules)
    assert packages.plan_installs(REQUIREMENTS_FILE) == expected_installs


def test_plan_installs_pins_numpy_for_numpy_dependent_requirements(mock_environment, monkeypatch):
    def find_onnx_requirements(requirements):
        return [requirement for requirement in requirements if requirement.startswith("onnx")]

    mock_environment({"numpy": "1.26.4"})
    monkeypatch.setattr(packages, "find_unmet_requirements", find_onnx_requirements)
    (arguments,) = packages.plan_installs(REQUIREMENTS_FILE)
    assert {"onnx>=1.13", "numpy==1.26.4"} <= set(arguments)


def test_find_unmet_requirements_ignores_satisfied_and_conditional_ones():
    requirements = ["pytest>=1", "pytest<1", "no-such-package", "other; extra == 'x'"]
    assert packages.find_unmet_requirements(requirements) == ["pytest<1", "no-such-package"]


@pytest.mark.parametrize(
    ("versions", "torch_cuda", "expected_kind", "expected_requirement"),
    [
        (
            {"onnxruntime": "1.32.0", "onnxruntime-gpu": "1.22.0"},
            "12.8",
            ConflictKind.DUPLICATE_BUILDS,
            "onnxruntime-gpu==1.22.0",
        ),
        (
            {"opencv-python": "4.9", "opencv-contrib-python": "4.8"},
            None,
            ConflictKind.DUPLICATE_BUILDS,
            "opencv-contrib-python==4.8",
        ),
        ({"onnxruntime-gpu": "1.32.0"}, "12.8", ConflictKind.CUDA_MISMATCH, "'onnxruntime-gpu<1.27'"),
        ({"onnxruntime-gpu": "1.22.0"}, "13.0", ConflictKind.CUDA_MISMATCH, "'onnxruntime-gpu>=1.27'"),
    ],
)
def test_find_conflicts_reports_kind_and_fix(
    mock_environment, versions, torch_cuda, expected_kind, expected_requirement
):
    mock_environment(versions)
    (conflict,) = packages.find_conflicts(torch_cuda)
    assert conflict.kind is expected_kind
    assert conflict.fix_command.endswith(expected_requirement)
    assert str(conflict).endswith(conflict.fix_command)


def test_find_conflicts_accepts_compatible_builds(mock_environment):
    mock_environment({"onnxruntime-gpu": "1.22.0", "opencv-python": "4.9"})
    assert packages.find_conflicts("12.8") == []


@pytest.mark.parametrize("torch_cuda", ["12.8", "13.0"])
@pytest.mark.parametrize("version", ["1.19.0", "1.26.0", "1.27.0", "1.31.0", "1.32.0"])
def test_cuda_fix_admits_exactly_releases_without_conflict(mock_environment, version, torch_cuda):
    mock_environment({"onnxruntime-gpu": version})
    fix = Requirement(packages.ONNXRUNTIME_GPU_BY_CUDA_MAJOR[torch_cuda[:2]])
    assert fix.specifier.contains(version) == (packages.find_conflicts(torch_cuda) == [])


@pytest.mark.parametrize(("torch_cuda", "expected"), [("12.8", False), ("13.0", True)])
def test_find_conflicts_prefers_cuda_version_of_installed_build(tmp_path, monkeypatch, torch_cuda, expected):
    contents = {
        "onnxruntime_gpu-1.28.0.dist-info/METADATA": "Name: onnxruntime-gpu\nVersion: 1.28.0\n",
        packages.ONNXRUNTIME_BUILD_INFO_FILE: "package_name = 'onnxruntime-gpu'\ncuda_version = '12.8'\n",
    }
    for name, content in contents.items():
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text(content)
    monkeypatch.syspath_prepend(tmp_path)
    kinds = [conflict.kind for conflict in packages.find_conflicts(torch_cuda)]
    assert (ConflictKind.CUDA_MISMATCH in kinds) == expected
