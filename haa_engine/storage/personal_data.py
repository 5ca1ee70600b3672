"""Listing and deleting everything that the engine and the nodes keep about people, for `haa forget`."""

import shutil
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from ..runtime.errors import FileAccessError, wrap_errors
from .private_files import PathState, get_registration_path, list_private_paths, load_registrations
from .registry import COMFYUI_STORES, PRIVATE_PATHS, STORES

ALBUM_HELP = "Only what is kept about one album. PATH is the album or its output, and need not exist any more."
ABANDON_HELP = "With --delete: also stop tracking the files whose directory is not there, if you have deleted it."

PRIVATE_FILE_DESCRIPTION = "a report, preview, held-back photo, forgery or LoRA"


@dataclass(frozen=True)
class PersonalData:
    """A file, or the content of a directory, that belongs to this application.

    Attributes:
        path: The file or directory.
        description: What it holds.
        members: The files and directories below `path` that are meant; None means all of them.
    """

    path: Path
    description: str
    members: tuple[Path, ...] | None = None

    def list_files(self) -> list[Path]:
        """Return the existing files that `delete` would delete."""
        roots = [self.path] if self.members is None else self.members
        candidates = (path for root in roots for path in (root.rglob("*") if root.is_dir() else [root]))
        return [candidate for candidate in candidates if candidate.is_file()]

    def format_summary(self) -> str:
        """Return one line with the path, the description, the number of files and their size."""
        sizes = [file.stat().st_size for file in self.list_files()]
        noun = "file" if len(sizes) == 1 else "files"
        return f"{self.path}: {self.description} ({len(sizes)} {noun}, {sum(sizes) / 1e6:,.1f} MB)"

    def delete(self) -> None:
        """Delete the data and its registration. A directory, which may be a link to another disk, itself stays.

        Raises:
            FileAccessError: Something cannot be deleted.
        """
        with wrap_errors(f"Cannot delete {self.path}"):
            if self.members is not None:
                _remove_paths(self.members)
            elif self.path.is_dir():
                registrations = load_registrations()
                _remove_paths(list(self.path.iterdir()))
                _remove_paths(key for key, entry in registrations.items() if Path(entry.path).is_relative_to(self.path))
            else:
                _remove_paths([self.path, get_registration_path(self.path)])


class UnreachableData(PersonalData):
    """A registered path whose directory is not there. It stays registered until it can be deleted."""

    def format_summary(self) -> str:
        return f"{self.path}: {self.description} (its directory is not there: an unplugged disk, or moved or deleted)"

    def delete(self) -> None:
        raise FileAccessError(
            f"Cannot delete {self.path}: its directory is not there. Connect its disk and run this again. "
            "If you have deleted it yourself, add --abandon-unreachable.",
            path=self.path,
        )

    def abandon(self) -> None:
        """Delete only the registration, raising FileAccessError if that fails."""
        with wrap_errors(f"Cannot stop tracking {self.path}"):
            _remove_paths([get_registration_path(self.path)])


class _Registrations(PersonalData):
    """The list of private paths. A path that may still hold data stays in it, so that it is listed again."""

    def delete(self) -> None:
        live_paths = {
            key
            for key, entry in load_registrations().items()
            if entry.get_state() is PathState.UNREACHABLE
            or (entry.get_state() is PathState.PRESENT and PersonalData(Path(entry.path), "").list_files())
        }
        with wrap_errors(f"Cannot delete {self.path}"):
            _remove_paths(path for path in self.members or () if path not in live_paths)


@dataclass(frozen=True)
class Deletion:
    """The result of `delete_personal_data`: one line for each item that is gone, and for each that is not."""

    deleted: list[str] = field(default_factory=list)
    remaining: list[str] = field(default_factory=list)


def list_personal_data(comfyui_directory: Path | None = None) -> list[PersonalData]:
    """Return every non-empty store and every registered private path, in the order in which to delete them.

    The result never includes a photo in an output directory, a model, or an original outside ComfyUI's uploads.

    Args:
        comfyui_directory: A ComfyUI installation to include even if this account has not registered its stores.
    """
    descriptions = {store.get_directory(): store.description for store in STORES if store is not PRIVATE_PATHS}
    external_paths = set(list_private_paths())
    if comfyui_directory:
        external_paths |= {comfyui_directory.absolute() / store.default_parent / store.name for store in COMFYUI_STORES}
    for path in sorted(external_paths):
        if descriptions.keys().isdisjoint(path.parents):
            descriptions[path] = describe_private_path(path)
    items = [PersonalData(path, description) for path, description in descriptions.items()]

    unreachable_paths = list_private_paths(PathState.UNREACHABLE)
    directory = PRIVATE_PATHS.get_directory()
    registration_paths = set(directory.glob("*")) - set(map(get_registration_path, unreachable_paths))
    items.append(_Registrations(directory, PRIVATE_PATHS.description, tuple(registration_paths)))
    unreachable_items = [UnreachableData(path, describe_private_path(path)) for path in unreachable_paths]
    return [*unreachable_items, *(item for item in items if item.list_files())]


def delete_personal_data(items: Iterable[PersonalData], abandon_unreachable: bool = False) -> Deletion:
    """Delete each item, and continue after one that cannot be deleted.

    Args:
        items: From `list_personal_data` or `list_album_data`.
        abandon_unreachable: Whether to stop tracking the paths whose directory is not there.
    """
    deletion = Deletion()
    # A summary counts files, so all of them precede the first deletion.
    for item, summary in [(item, item.format_summary()) for item in items]:
        try:
            if abandon_unreachable and isinstance(item, UnreachableData):
                item.abandon()
                deletion.deleted.append(f"No longer tracking {item.path}")
            else:
                item.delete()
                deletion.deleted.append(f"Deleted {summary}")
        except FileAccessError as error:
            deletion.remaining.append(str(error))
    return deletion


def describe_private_path(path: Path) -> str:
    """Return what `haa forget` shows for a registered path."""
    return next((store.description for store in COMFYUI_STORES if store.name == path.name), PRIVATE_FILE_DESCRIPTION)


def _remove_paths(paths: Iterable[Path]) -> None:
    for path in paths:
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)
