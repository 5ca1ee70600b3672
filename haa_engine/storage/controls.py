"""A least-recently-used cache of the images that a verification's controls generate.

A control's images are forgeries, so only their owner can read them. The caller encodes them, and puts the version of
that encoding in the key.
"""

import logging
import os
from contextlib import suppress
from pathlib import Path

from ..runtime.errors import HaaError
from ..runtime.filesystem import replace_file
from .registry import CONTROLS

logger = logging.getLogger(__name__)

MAX_CONTROL_COUNT = 24
SUFFIX = ".npz"


def get_control_path(key: str) -> Path:
    """Return the path of the entry for a key from `compute_cache_key`. The file may not exist."""
    return CONTROLS.get_directory() / f"{key}{SUFFIX}"


def load_control(key: str) -> bytes | None:
    """Return the content of an entry, or None if it is absent. An unreadable entry is logged and also gives None."""
    try:
        return get_control_path(key).read_bytes()
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        logger.warning("Cannot read the cached control %s: %s", get_control_path(key), error)
        return None


def mark_control_used(key: str) -> None:
    """Make an entry the last to be evicted."""
    with suppress(OSError):  # Another process may have evicted it.
        os.utime(get_control_path(key))


def save_control(key: str, content: bytes) -> None:
    """Store an entry, and evict all but the MAX_CONTROL_COUNT most recently used.

    A failure is logged, so that it does not lose a finished fine-tuning.
    """
    try:
        directory = CONTROLS.create_directory()
        replace_file(get_control_path(key), content, owner_only=True)
        oldest_first = sorted(directory.glob(f"*{SUFFIX}"), key=lambda path: path.stat().st_mtime_ns)
        for path in oldest_first[:-MAX_CONTROL_COUNT]:
            path.unlink()
    except (HaaError, OSError) as error:
        logger.warning("Cannot cache the control's images: %s", error)
