"""Directories that the tests read."""

import os
from pathlib import Path

import pytest

PROJECT_ROOT = Path(__file__).parents[2]
SHARED_DIRECTORY = Path(os.environ.get("HAA_SHARED", PROJECT_ROOT.parent / "shared"))


def require_shared(name):
    """Return the subdirectory `name` of SHARED_DIRECTORY, or skip the test if it does not exist."""
    directory = SHARED_DIRECTORY / name
    if not directory.is_dir():
        pytest.skip(f"requires {directory}")
    return directory
