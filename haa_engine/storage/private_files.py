"""Private files outside the stores, such as reports, and the list through which `haa forget` finds them."""

import hashlib
import os
from collections.abc import Sequence
from enum import Enum, auto
from pathlib import Path
from typing import Any

from ..runtime.errors import wrap_errors
from ..runtime.filesystem import replace_file, write_new_file
from .records import Record, list_record_paths, read_record, write_record
from .registry import COMFYUI_PRIVATE_DIRECTORY, COMFYUI_STORES, PRIVATE_PATHS, get_data_directory

DIRECTORY_FINGERPRINT = "folder"


class PathState(Enum):
    """What has become of a registered path."""

    PRESENT = auto()
    # It was deleted from its directory, or a file that is not ours has taken its path.
    GONE = auto()
    # Its directory is missing or is another one, as on an unplugged disk, so the file may still exist.
    UNREACHABLE = auto()


class PrivatePathRecord(Record):
    """A registered path, with the fingerprint that it had at the time.

    `parent_inode` distinguishes its directory from an empty mount point at the same path. `photo_locations` are the
    absolute paths of the photos that a verification's file is about. Format 1 lacks both.
    """

    FORMAT_VERSION = 2

    path: str
    fingerprint: str
    parent_inode: int | None = None
    photo_locations: tuple[str, ...] = ()

    def get_state(self) -> PathState:
        path = Path(self.path)
        try:
            parent_inode = path.parent.stat().st_ino
        except OSError:
            return PathState.UNREACHABLE
        try:
            return PathState.PRESENT if _get_fingerprint(path) == self.fingerprint else PathState.GONE
        except FileNotFoundError:
            return PathState.GONE if self.parent_inode in (None, parent_inode) else PathState.UNREACHABLE
        except OSError:
            return PathState.UNREACHABLE

    @classmethod
    def migrate_unversioned(cls, content: bytes) -> dict[str, Any]:
        fingerprint, _, path = content.partition(b"\n")
        if not path:
            raise ValueError("it contains no path")
        return {"path": os.fsdecode(path), "fingerprint": fingerprint.decode()}


def write_private_file(
    directory: Path, stem: str, suffix: str, content: bytes, photo_paths: Sequence[Path] = ()
) -> Path:
    """Write and register a file that only its owner can read, under a numbered name if `stem + suffix` exists.

    `haa forget --album` deletes it with the album of any of `photo_paths`.

    Raises:
        FileAccessError: The file or its registration cannot be written.
    """
    path = write_new_file(directory, stem, suffix, content, owner_only=True)
    register_private_path(path, photo_paths)
    return path


def replace_private_file(path: Path, content: bytes) -> Path:
    """Like `write_private_file`, but replace an existing file. Use it for the engine's own files only."""
    replace_file(path, content, owner_only=True)
    register_private_path(path)
    return path


def register_private_path(path: Path, photo_paths: Sequence[Path] = ()) -> None:
    """Make a file that this application wrote, or the directory of a ComfyUI store, known to `haa forget`.

    Raises:
        ValueError: `path` is any other directory. `haa forget` would empty it, and it may contain the user's files.
        FileAccessError: The registration cannot be written.
    """
    directory_names = [store.name for store in COMFYUI_STORES]
    if path.is_dir() and path.name not in directory_names:
        raise ValueError(f"A registered directory must be named one of {directory_names}, got {path}.")
    path = path.absolute()
    if path.is_relative_to(get_data_directory()):
        return
    record = PrivatePathRecord(
        path=str(path),
        fingerprint=_get_fingerprint(path),
        parent_inode=path.parent.stat().st_ino,
        photo_locations=tuple(str(photo_path.absolute()) for photo_path in photo_paths),
    )
    PRIVATE_PATHS.create_directory()
    write_record(get_registration_path(path), record)


def delete_private_file(path: Path) -> None:
    """Delete a file that this application wrote, if it exists, and its registration.

    Raises:
        FileAccessError: It cannot be deleted.
    """
    with wrap_errors(f"Cannot delete {path}"):
        path.unlink(missing_ok=True)
        get_registration_path(path.absolute()).unlink(missing_ok=True)


def get_registration_path(path: Path) -> Path:
    """Return the file that registers an absolute path. It may not exist."""
    return PRIVATE_PATHS.get_directory() / hashlib.sha256(os.fsencode(path)).hexdigest()


def load_registrations() -> dict[Path, PrivatePathRecord]:
    """Return every readable registration, by the path of its own file."""
    record_paths = list_record_paths(PRIVATE_PATHS.get_directory())
    return {path: record for path in record_paths if (record := read_record(path, PrivatePathRecord))}


def list_private_paths(state: PathState = PathState.PRESENT) -> list[Path]:
    """Return the registered paths that are in this state; by default those that exist unchanged."""
    return sorted({Path(record.path) for record in load_registrations().values() if record.get_state() is state})


class PrivatePathMatcher:
    """Recognises the private files and directories of this application, also after their directory has moved."""

    def __init__(self) -> None:
        self._data_directory = get_data_directory().resolve()
        records = load_registrations().values()
        self._signatures = {(Path(record.path).name, record.fingerprint) for record in records}

    def matches(self, path: Path) -> bool:
        """Return whether an existing path is private. ComfyUI's uploads are the user's originals, so they are not."""
        if path.is_dir():
            return path.name == COMFYUI_PRIVATE_DIRECTORY or path.resolve() == self._data_directory
        return (path.name, _get_fingerprint(path)) in self._signatures


def _get_fingerprint(path: Path) -> str:
    if path.is_dir():
        return DIRECTORY_FINGERPRINT
    status = path.stat()
    return f"{status.st_size} {status.st_mtime_ns}"
