"""The paths behind the random tokens that workflows contain instead, because a full path reveals the user's name.

They are stored inside ComfyUI's uploads directory, so `haa forget` deletes them with the uploads.
"""

from pathlib import Path
from typing import Any

from .records import Record, read_record, write_record

DIRECTORY_NAME = ".paths"


class PathAliasRecord(Record):
    """A path as the user typed it."""

    path: str

    @classmethod
    def migrate_unversioned(cls, content: bytes) -> dict[str, Any]:
        return {"path": content.decode()}


def save_path_alias(uploads_directory: Path, token: str, path: str) -> None:
    """Store the path for a token. The caller must have validated the token, which becomes a file name.

    Raises:
        FileAccessError: The record cannot be written.
    """
    write_record(uploads_directory / DIRECTORY_NAME / token, PathAliasRecord(path=path))


def load_path_alias(uploads_directory: Path, token: str) -> str | None:
    """Return the path for a validated token, or None if this installation has no readable record of it."""
    record = read_record(uploads_directory / DIRECTORY_NAME / token, PathAliasRecord)
    return record.path if record else None
