"""Keeping a benchmark out of the user's history, records and caches.

For scripts that time the command, the nodes or an older checkout, and so cannot call `compute_protection`.
This module does not import the engine.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

# The variables from which platformdirs derives the data and cache directories on Linux, macOS and Windows.
STORAGE_VARIABLES = ("HOME", "XDG_DATA_HOME", "XDG_CACHE_HOME", "WIN_PD_OVERRIDE_LOCAL_APPDATA")


@contextmanager
def redirect_storage(directory: Path) -> Iterator[None]:
    """Make this process and its children keep the engine's storage in `directory`."""
    with patch.dict(os.environ, dict.fromkeys(STORAGE_VARIABLES, str(directory))):
        yield
