"""File fingerprints that reveal nothing.

ComfyUI writes the result of `fingerprint_inputs` into the prompt as `is_changed`, and its stock nodes embed the prompt
in every PNG that they save.
"""

import hmac
import secrets
from collections.abc import Iterable
from pathlib import Path

from ...haa_engine.runtime.filesystem import get_file_fingerprints

# With a plain hash, a reader of the PNG could confirm a guessed path. ComfyUI's cache also lasts for one process.
_PROCESS_KEY = secrets.token_bytes(32)


def compute_opaque_fingerprint(paths: Iterable[Path], depth: int = 2) -> str:
    """Return a keyed hash of `get_file_fingerprints(paths, depth)`, which is stable for the life of the process."""
    return hmac.digest(_PROCESS_KEY, ascii(get_file_fingerprints(paths, depth)).encode(), "sha256").hex()
