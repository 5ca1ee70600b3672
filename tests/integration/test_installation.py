"""install.py, and the packaging rules of ComfyUI and its Registry."""

import ast
import os
import re
import runpy
import shutil
import subprocess
import sys
import tomllib
import venv
import zipfile

import pytest

from haa_engine.runtime.packages import NUMPY_DEPENDENT_REQUIREMENTS

from support.paths import PROJECT_ROOT

PYPROJECT_TEXT = (PROJECT_ROOT / "pyproject.toml").read_text()
PYPROJECT = tomllib.loads(PYPROJECT_TEXT)


def write_probe_wheel(directory):
    path = directory / "probe-1-py3-none-any.whl"
    with zipfile.ZipFile(path, "w") as wheel:
        wheel.writestr("probe.py", "")
        wheel.writestr("probe-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: probe\nVersion: 1\n")
        wheel.writestr("probe-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr("probe-1.dist-info/RECORD", "")
    return path


@pytest.mark.skipif(sys.platform == "win32" or not shutil.which("uv"), reason="needs uv and a POSIX layout")
def test_installer_uses_uv_when_portable_python_has_no_pip(tmp_path):
    """Runs the unmodified script. `plan_installs` returns one local wheel, and only after the restart with -s."""
    environment_directory = tmp_path / "python_embeded"
    venv.create(environment_directory, symlinks=True)
    wheel_path = write_probe_wheel(tmp_path)
    runtime_directory = tmp_path / "pack" / "haa_engine" / "runtime"
    shutil.copytree(PROJECT_ROOT / "haa_engine" / "runtime", runtime_directory)
    with (runtime_directory / "packages.py").open("a") as file:
        file.write(f"plan_installs = lambda file: [[{str(wheel_path)!r}]] if sys.flags.no_user_site else []\n")
    python = environment_directory / "bin" / "python"
    installer = shutil.copy(PROJECT_ROOT / "install.py", tmp_path / "pack")

    subprocess.run([python, installer], check=True, env=os.environ | {"UV_OFFLINE": "1"})

    subprocess.run([python, "-c", "import probe"], check=True, cwd=environment_directory)


def test_requirements_exclude_host_builds_and_match_pyproject():
    lines = (PROJECT_ROOT / "requirements.txt").read_text().splitlines()
    requirements = [line for line in lines if not line.startswith("#")]
    assert not [line for line in requirements if re.match("torch|numpy|insightface|onnx|opencv|sci", line)]
    assert {*requirements, *NUMPY_DEPENDENT_REQUIREMENTS} <= set(PYPROJECT["project"]["dependencies"])


def test_pyproject_requires_only_one_onnxruntime_build():
    assert set(re.findall(r"onnxruntime[\w-]*", PYPROJECT_TEXT)) == {"onnxruntime"}


def test_node_pack_uses_no_name_banned_by_registry():
    paths = [
        PROJECT_ROOT / "__init__.py",
        *PROJECT_ROOT.glob("nodes/**/*.py"),
        *PROJECT_ROOT.glob("haa_engine/**/*.py"),
    ]
    for path in paths:
        names = {node.id for node in ast.walk(ast.parse(path.read_bytes())) if isinstance(node, ast.Name)}
        assert not names & {"eval", "exec", "subprocess"}, path


def test_pyproject_has_metadata_required_by_registry():
    project = PYPROJECT["project"]
    assert re.fullmatch(r"[a-z]+(-[a-z]+)*", project["name"])
    assert "comfy" not in project["name"]
    assert re.fullmatch(r"\d+\.\d+\.\d+", project["version"])
    assert (PROJECT_ROOT / project["license"]["file"]).is_file()
    assert {"PublisherId", "DisplayName", "requires-comfyui"} <= set(PYPROJECT["tool"]["comfy"])


def test_import_rejects_python_below_minimum_version(monkeypatch):
    minimum_version = PYPROJECT["project"]["requires-python"].removeprefix(">=")
    major, minor = map(int, minimum_version.split("."))
    entry_point = PROJECT_ROOT / "haa_engine" / "__init__.py"
    ast.parse(entry_point.read_text(), feature_version=(3, 9))  # An old Python must reach the version check.
    monkeypatch.setattr("sys.version_info", (major, minor, 0))
    runpy.run_path(entry_point)
    monkeypatch.setattr("sys.version_info", (major, minor - 1, 9))
    with pytest.raises(ImportError, match=re.escape(minimum_version)):
        runpy.run_path(entry_point)


def test_registry_archive_omits_tests_and_keeps_runtime_files():
    lines = (PROJECT_ROOT / ".comfyignore").read_text().splitlines()
    ignored_names = {line.strip("/") for line in lines if not line.startswith("#")}
    assert ignored_names >= {"tests", "benchmarks"}
    assert ignored_names.isdisjoint(
        {"__init__.py", "install.py", "models.json", "haa_engine", "nodes", "web", "workflows"}
    )
