"""Set up an isolated environment and run the tests. Other arguments go to pytest.

It needs only the standard library, and works on a server without libGL. The first run downloads the dependencies.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

PROJECT_DIRECTORY = Path(__file__).absolute().parent
SCRIPTS_DIRECTORY_NAME = "Scripts" if sys.platform == "win32" else "bin"
# insightface requires OpenCV's desktop build, which links against libGL. A marker that is never true removes it.
OPENCV_OVERRIDE = "opencv-python; sys_platform == 'none'"
# A later `--numprocesses` or `-m` replaces these. The excluded tests take minutes each.
DEFAULT_PYTEST_ARGUMENTS = (
    "--numprocesses=2",
    "--dist=loadfile",
    "--no-loadscope-reorder",
    "-m",
    "not full_size and not triton_interpreter",
)
DEFAULT_VARIABLES = {
    # Most tests consist of small operations, which two processes run much faster than two threads.
    "OMP_NUM_THREADS": "1",
    # By default glibc returns each large tensor's memory to the system, which makes CPU steps take 1.5 times as long.
    "MALLOC_MMAP_THRESHOLD_": "1000000000",
    "MALLOC_TRIM_THRESHOLD_": "1000000000",
    "UV_HTTP_TIMEOUT": "180",
}


def parse_options() -> tuple[argparse.Namespace, list[str]]:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument(
        "--environment",
        type=Path,
        default=PROJECT_DIRECTORY / ".venv-tests",
        metavar="DIR",
        help="the virtual environment to create or reuse",
    )
    parser.add_argument("--install-only", action="store_true", help="set up the environment, and run no test")
    return parser.parse_known_args()


def run_command(*arguments: "str | Path") -> None:
    """Run a command in the project directory, and exit with its code if it fails."""
    if exit_code := subprocess.run(arguments, cwd=PROJECT_DIRECTORY, check=False).returncode:
        sys.exit(exit_code)


def find_or_install_uv(scripts_directory: Path, temporary_directory: Path) -> Path:
    """Return the uv of the environment or on PATH; without one, install it under `temporary_directory`."""
    if uv_path := shutil.which("uv", path=scripts_directory) or shutil.which("uv"):
        return Path(uv_path)
    venv.create(temporary_directory / "uv", with_pip=True)
    bootstrap_directory = temporary_directory / "uv" / SCRIPTS_DIRECTORY_NAME
    run_command(bootstrap_directory / "python", "-m", "pip", "install", "--quiet", "uv")
    return bootstrap_directory / "uv"


def install_project(environment_directory: Path) -> None:
    """Create the environment with the Python of .python-version, which uv finds or downloads, and install into it."""
    with tempfile.TemporaryDirectory() as directory_name:
        temporary_directory = Path(directory_name)
        uv_path = find_or_install_uv(environment_directory / SCRIPTS_DIRECTORY_NAME, temporary_directory)
        if not (environment_directory / "pyvenv.cfg").is_file():
            python_version = (PROJECT_DIRECTORY / ".python-version").read_text().strip()
            run_command(uv_path, "venv", "--python", python_version, environment_directory)
        overrides_path = temporary_directory / "overrides.txt"
        overrides_path.write_text(OPENCV_OVERRIDE)
        # uv splits the value of --overrides at spaces, which a file URL does not contain.
        options = ["--python", str(environment_directory), "--overrides", overrides_path.as_uri()]
        run_command(uv_path, "pip", "install", *options, "-e", ".[dev]", "opencv-python-headless", "pip", "uv")


def main() -> None:
    options, pytest_arguments = parse_options()
    environment_directory = options.environment.expanduser().absolute()
    scripts_directory = environment_directory / SCRIPTS_DIRECTORY_NAME
    for name, value in DEFAULT_VARIABLES.items():
        os.environ.setdefault(name, value)
    install_project(environment_directory)
    if not options.install_only:
        os.environ["PATH"] = os.pathsep.join([str(scripts_directory), *os.get_exec_path()])
        run_command(scripts_directory / "python", "-m", "pytest", *DEFAULT_PYTEST_ARGUMENTS, *pytest_arguments)


if __name__ == "__main__":
    main()
