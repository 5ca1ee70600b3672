"""Aliases for absolute paths.

An absolute path usually contains the user's name, so web/private_paths.js stores a random alias in the workflow and
sends the path in the node's `_meta`. The path is removed from the prompt before ComfyUI stores the job or embeds it
in a PNG. An alias resolves only for the owner who sent it.
"""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ...haa_engine.storage import path_aliases
from ..errors import UnknownPathAliasError
from .private_storage import KEY_PATTERN, claim_unowned_path, get_uploads_directory, prepare_uploads_directory

ALIAS_PATTERN = re.compile(f"private:(?P<token>{KEY_PATTERN})")
META_KEY = "haa_paths"


def extract_path_aliases(prompt: Mapping[str, Any], owner_id: str | None) -> None:
    """Remove the aliased paths from `prompt`, a graph in ComfyUI's API format, and store them for `owner_id`."""
    # Every path is removed before the first write, so that a write error cannot leave one in the prompt.
    alias_tables = [node.get("_meta", {}).pop(META_KEY, {}) for node in prompt.values()]
    for paths_by_alias in alias_tables:
        for alias, path in paths_by_alias.items():
            if match := ALIAS_PATTERN.fullmatch(alias):
                # Only a browser that knows the path claims an alias of release 0.5.0.
                claim_unowned_path(Path(path_aliases.DIRECTORY_NAME, match["token"]), owner_id)
                path_aliases.save_path_alias(prepare_uploads_directory(owner_id), match["token"], path)


def resolve_path_alias(text: str, owner_id: str | None) -> str:
    """Return the path that `text` is an alias for, or `text` itself if it is not an alias.

    Raises:
        UnknownPathAliasError: The alias is not stored for `owner_id` on this server.
    """
    match = ALIAS_PATTERN.fullmatch(text)
    if match is None:
        return text
    path = path_aliases.load_path_alias(get_uploads_directory(owner_id), match["token"])
    if path is None:
        raise UnknownPathAliasError(
            f"'{text}' refers to a path that only the browser in which this workflow was made knows. "
            "Upload photos, or enter a folder.",
            value=text,
        )
    return path
