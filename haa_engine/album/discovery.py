"""Recursive discovery of an album's photos."""

import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from ..images.io.discovery import (
    HIDDEN_PATH_DESCRIPTION,
    SUPPORTED_FORMAT_NAMES,
    detect_unsupported_format,
    is_hidden_path,
    is_photo_file,
)
from ..runtime.errors import HaaError, wrap_errors
from ..storage.private_files import PrivatePathMatcher
from .errors import AlbumErrorCode, AlbumPathError, NoUsablePhotosError


@dataclass(frozen=True)
class SourceFile:
    """A file of an album: `path` is on disk, and `relative_path` is within the album and therefore the output."""

    path: Path
    relative_path: PurePosixPath

    @property
    def name(self) -> str:
        """The name by which messages refer to the file."""
        return str(self.relative_path)


@dataclass
class AlbumInventory:
    """The result of traversing an album.

    Attributes:
        sources: The photos, including those in an unsupported format, which fail individually later.
        passed_over: One message for each hidden or private file or directory, and each file that is not a photo.
        unreadable: The directories and links that cannot be read, each with its error.
    """

    sources: list[SourceFile] = field(default_factory=list)
    passed_over: list[str] = field(default_factory=list)
    unreadable: list[tuple[SourceFile, HaaError]] = field(default_factory=list)


def discover_photos(paths: Iterable[str | os.PathLike[str]], excluded_directory: Path | None = None) -> AlbumInventory:
    """List each photo under `paths` once, however many links lead to it, in the same order on every system.

    Args:
        paths: Files and directories. A file that is named here is taken as a photo, whatever its suffix.
        excluded_directory: A subdirectory to omit, such as the output.

    Raises:
        AlbumPathError: One of `paths` does not exist.
        FileAccessError: One of `paths` cannot be read.
        NoUsablePhotosError: They contain no photo.
    """
    roots = [Path(path).expanduser() for path in paths]
    traversal = _Traversal(excluded_directory)
    for root in roots:
        traversal.visit_path(SourceFile(root, PurePosixPath(root.name)), is_root=True)
    if not traversal.inventory.sources:
        raise NoUsablePhotosError(f"There is no {SUPPORTED_FORMAT_NAMES} photo in {', '.join(map(str, roots))}.")
    return traversal.inventory


def list_all_photos(directory: Path) -> list[SourceFile]:
    """List every readable photo that sharing `directory` would share, including hidden and private ones."""
    traversal = _Traversal(None, include_hidden=True)
    with suppress(HaaError):  # The directory has been removed.
        traversal.visit_path(SourceFile(directory, PurePosixPath(directory.name)), is_root=True)
    return traversal.inventory.sources


def is_image_file(path: Path) -> bool:
    """Return whether a path is a photo, in a supported format or in a known unsupported one such as camera raw."""
    return is_photo_file(path) or (detect_unsupported_format(path) is not None and path.is_file())


class _Traversal:
    """A depth-first traversal in sorted order that follows each link once."""

    def __init__(self, excluded_directory: Path | None, include_hidden: bool = False) -> None:
        self.inventory = AlbumInventory()
        self._excluded_directory = excluded_directory
        self._include_hidden = include_hidden
        self._private_paths = PrivatePathMatcher()
        self._visited: set[Path] = set()

    def visit_path(self, source: SourceFile, is_root: bool = False) -> None:
        path = source.path
        with wrap_errors(f"Cannot read {path}"):
            if not is_root and self._is_excluded(path):
                return
            if not is_root and (reason := self._find_reason_to_omit(path)):
                self.inventory.passed_over.append(f"Passed over {source.name}: {reason}.")
                return
            if not path.exists():
                raise AlbumPathError(
                    f"There is no file or directory {path}.", code=AlbumErrorCode.SOURCE_NOT_FOUND, path=path
                )
            if path.resolve() in self._visited:
                return
            if path.is_dir():
                self._visit_directory(source, is_root)
            elif is_image_file(path) or (is_root and path.is_file()):
                self._visited.add(path.resolve())
                self.inventory.sources.append(source)
            else:
                self.inventory.passed_over.append(f"Passed over {source.name}: not a photo.")

    def _visit_directory(self, source: SourceFile, is_root: bool) -> None:
        directory = source.path
        self._visited.add(directory.resolve())
        parent = PurePosixPath() if is_root else source.relative_path
        for name in sorted(path.name for path in directory.iterdir()):
            child = SourceFile(directory / name, parent / name)
            try:
                self.visit_path(child)
            except HaaError as error:
                self.inventory.unreadable.append((child, error))

    def _is_excluded(self, path: Path) -> bool:
        excluded = self._excluded_directory
        return excluded is not None and path.is_dir() and excluded.exists() and path.samefile(excluded)

    def _find_reason_to_omit(self, path: Path) -> str | None:
        if self._include_hidden:
            return None
        if is_hidden_path(path):
            return HIDDEN_PATH_DESCRIPTION
        if path.exists() and self._private_paths.matches(path):
            return "a private preview, report or held-back photo"
        return None
