import os
import subprocess
import sys

import pytest

from support.paths import PROJECT_ROOT


@pytest.mark.triton_interpreter
def test_kernels_pass_in_triton_interpreter():
    """Uses a subprocess, because Triton reads TRITON_INTERPRET at import."""
    pytest.importorskip("triton")
    selection = [PROJECT_ROOT / "tests/unit/runtime/test_kernels.py", "-k", "not compile", "-m", "not full_size"]
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", *selection]
    environment = os.environ | {"TRITON_INTERPRET": "1", "PYTEST_ADDOPTS": ""}
    process = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert process.returncode == 0, process.stdout
    assert "skipped" not in process.stdout
