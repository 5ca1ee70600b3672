"""The owners of uploads, path aliases and summaries.

A workflow is shared, so nothing in it may grant access to them. Each browser instead holds a random secret, which it
sends beside the workflow. The server stores only the owner id, a hash of that secret. A request without a secret,
such as a script's, has the owner id None.
"""

import hashlib
from collections.abc import Mapping
from typing import Any

META_KEY = "haa_owner"
OWNER_ID_LENGTH = 32


def compute_owner_id(secret: object) -> str | None:
    """Return the owner id for a browser's `secret`, or None if it is missing or empty. It is a valid file name."""
    if not secret:
        return None
    return hashlib.sha256(ascii(secret).encode()).hexdigest()[:OWNER_ID_LENGTH]


def extract_owner_id(prompt: Mapping[str, Any]) -> str | None:
    """Remove the secret from every node of `prompt`, in place, and return its owner id."""
    secrets = [node.get("_meta", {}).pop(META_KEY, None) for node in prompt.values()]
    return compute_owner_id(next(filter(None, secrets), None))
