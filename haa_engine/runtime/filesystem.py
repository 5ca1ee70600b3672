"""Atomic file writes, collision-free file names, and change detection."""

import hashlib
import itertools
import os
import tempfile
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

from .errors import wrap_errors

MAX_STEM_BYTES = 230  # File systems allow 255 bytes, including the counter and the suffix.
PARTIAL_FILE_PATTERN = f".{'[0-9a-f]' * 32}.part"


def prepare_output_directory(directory: Path) -> None:
    """Create `directory` and verify that it is writable, so that a long job fails at its start and not at its end.

    Raises:
        FileAccessError: If it cannot be created or written to.
    """
    with wrap_errors(f"Cannot write to {directory}"):
        directory.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=directory).close()


def write_new_file(directory: Path, stem: str, suffix: str, content: bytes, *, owner_only: bool = False) -> Path:
    """Write `directory/<stem><suffix>`, or `<stem>-2`, `<stem>-3` and so on if it exists, and return the path.

    No file is overwritten. See `write_atomically` for `owner_only` and the errors.
    """
    reserve_path = partial(_reserve_unused_path, directory, stem, suffix)
    return write_atomically(directory / f"{stem}{suffix}", content, reserve_path, owner_only=owner_only)


def replace_file(path: Path, content: bytes, *, owner_only: bool = False) -> Path:
    """Create or overwrite `path`, and return it. Use this only for the engine's own files, never for a user's.

    See `write_atomically` for `owner_only` and the errors.
    """
    return write_atomically(path, content, lambda: path, owner_only=owner_only)


def write_atomically(
    path: Path, content: bytes, resolve_destination: Callable[[], Path], *, owner_only: bool = False
) -> Path:
    """Write a temporary file, flush it to disk and rename it, so that no reader sees partial content.

    Args:
        path: The preferred path. Its parent is created, and holds the temporary file.
        content: The bytes to write.
        resolve_destination: Returns the final path. It is called only once the content is on disk, which minimizes
            the time between choosing a name and taking it.
        owner_only: Whether to create the file with mode 0o600.

    Returns:
        The final path.

    Raises:
        FileAccessError: If the file cannot be written; `DiskFullError` if the disk is full.
    """
    directory = path.parent
    partial_path = directory / f".{uuid.uuid4().hex}.part"
    mode = 0o600 if owner_only else 0o666
    with wrap_errors(f"Cannot write {path.name} to {directory}"):
        directory.mkdir(parents=True, exist_ok=True)
        try:
            with open(partial_path, "xb", opener=partial(os.open, mode=mode)) as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            return partial_path.replace(resolve_destination())
        finally:
            partial_path.unlink(missing_ok=True)


def remove_partial_files(directory: Path) -> None:
    """Delete the temporary files that a process killed in `write_atomically` left in `directory`."""
    for path in directory.glob(PARTIAL_FILE_PATTERN):
        path.unlink(missing_ok=True)


def generate_numbered_names(stem: str, suffix: str) -> Iterator[str]:
    """Yield `<stem><suffix>`, `<stem>-2<suffix>`, `<stem>-3<suffix>` and so on, with the stem truncated."""
    stem = truncate_stem(stem)
    yield f"{stem}{suffix}"
    for number in itertools.count(2):
        yield f"{stem}-{number}{suffix}"


def truncate_stem(stem: str) -> str:
    """Return the longest prefix of `stem` whose file-system encoding fits in `MAX_STEM_BYTES`."""
    while len(os.fsencode(stem)) > MAX_STEM_BYTES:
        stem = stem[:-1]
    return stem


def is_inside(path: Path, directory: Path) -> bool:
    """Return whether `path` is `directory` or lies below it.

    Existing directories are compared by inode, because two different paths can name the same directory.
    """
    path = path.resolve()
    if not directory.exists():
        return path.is_relative_to(directory.resolve())
    return any(ancestor.exists() and ancestor.samefile(directory) for ancestor in (path, *path.parents))


def get_file_fingerprints(paths: Iterable[Path], depth: int = 2) -> tuple[tuple[str, int, int], ...]:
    """Return `(path, modification time in ns, size in bytes)` for each existing file, for use in a cache key.

    Args:
        paths: Files and directories.
        depth: A directory stands for the files exactly this many levels below it.
    """
    candidates: list[Path] = []
    for path in paths:
        if path.is_dir():
            candidates += sorted(path.glob("/".join(["*"] * depth)))
        else:
            candidates.append(path)
    return tuple((str(path), path.stat().st_mtime_ns, path.stat().st_size) for path in candidates if path.is_file())


def compute_file_sha256(path: Path) -> str:
    """Return the SHA-256 of the file's content as a hexadecimal string."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _reserve_unused_path(directory: Path, stem: str, suffix: str) -> Path:
    """Exclusive creation is race-free, and unlike a hard link it also works on FAT and exFAT."""
    names = generate_numbered_names(stem, suffix)
    while True:
        path = directory / next(names)
        with suppress(FileExistsError):
            path.touch(exist_ok=False)
            return path
