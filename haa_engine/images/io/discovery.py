"""Expansion of user-supplied paths into photo files. Only names are inspected, never content."""

import os
import stat
from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum
from pathlib import Path

from ...runtime.errors import wrap_errors
from ..errors import ImageError, ImageErrorCode

SUPPORTED_FORMAT_NAMES = "JPEG, PNG, WebP, HEIC, AVIF, TIFF, BMP, GIF, JPEG 2000 or PNM"
PHOTO_SUFFIXES = {
    *(".jpg", ".jpeg", ".jpe", ".jif", ".jfif", ".pjp", ".pjpeg", ".mpo", ".png", ".apng", ".webp", ".gif"),
    *(".heic", ".heics", ".heif", ".hif", ".avif", ".tif", ".tiff", ".bmp", ".dib"),
    *(".jp2", ".j2k", ".jpf", ".jpx", ".pnm", ".ppm", ".pgm", ".pbm"),
}
RAW_SUFFIXES = {
    *(".dng", ".cr2", ".cr3", ".crw", ".nef", ".nrw", ".arw", ".sr2", ".srf", ".raf", ".orf", ".rw2", ".raw"),
    *(".rwl", ".pef", ".srw", ".x3f", ".3fr", ".fff", ".iiq", ".erf", ".kdc", ".dcr", ".mrw", ".mos", ".gpr"),
}
# Recycle bins, snapshots and thumbnails that are not hidden by a leading dot, in lower case.
SYSTEM_DIRECTORY_NAMES = {
    *("@eadir", "@sharesnap", "#recycle", "#snapshot", "~snapshot", "@recycle", "@recently-snapshot"),
    *("$recycle.bin", "recycler", "system volume information", "lost+found", "lost.dir"),
    *("network trash folder", "network recycle bin", "recycle bin", "recently deleted", "trashbox"),
}
HIDDEN_PATH_DESCRIPTION = "hidden or deleted"


class UnsupportedFormat(Enum):
    """A photo format that is recognized by its suffix, but cannot be decoded."""

    RAW = (ImageErrorCode.RAW_FILE, "a raw file; export it as a JPEG or TIFF first")
    JPEG_XL = (ImageErrorCode.JPEG_XL, "a JPEG XL file; export it as a JPEG or PNG first")

    def __init__(self, error_code: ImageErrorCode, description: str) -> None:
        self.error_code = error_code
        self.description = description


@dataclass(frozen=True)
class PhotoListing:
    """The result of `find_photos`.

    Attributes:
        files: The photo files, without duplicates.
        passed_over: All other files and subdirectories. Show them to the user, because they remain unprotected.
    """

    files: list[Path]
    passed_over: list[Path]

    def describe_passed_over(self) -> list[str]:
        """Return one line for each of `passed_over`, with the reason."""
        return [f"Passed over {path.name}: {_describe_skip_reason(path)}." for path in self.passed_over]


def find_photos(paths: Iterable[str | os.PathLike[str]]) -> PhotoListing:
    """List photo files, without recursion.

    Args:
        paths: Files, which are listed whatever their suffix, and directories, whose photos are listed by name.

    Raises:
        ImageError: If a path does not exist (NOT_FOUND), or no photo is found (NO_PHOTOS).
        FileAccessError: If a directory cannot be listed.
    """
    input_paths = [Path(path).expanduser() for path in paths]
    files_by_real_path: dict[Path, Path] = {}
    passed_over = []
    for path in input_paths:
        with wrap_errors(f"Cannot read {path}"):
            if path.is_dir():
                for entry in sorted(path.iterdir()):
                    if is_photo_file(entry) and not is_hidden_path(entry):
                        files_by_real_path.setdefault(entry.resolve(), entry)
                    else:
                        passed_over.append(entry)
            elif path.is_file():
                files_by_real_path.setdefault(path.resolve(), path)
            else:
                raise ImageError(f"No such file or directory: {path}.", code=ImageErrorCode.NOT_FOUND, path=path)
    if not files_by_real_path:
        message = f"No {SUPPORTED_FORMAT_NAMES} photo was found in {', '.join(map(str, input_paths))}."
        raise ImageError(message, code=ImageErrorCode.NO_PHOTOS)
    return PhotoListing(list(files_by_real_path.values()), passed_over)


def is_photo_file(path: Path) -> bool:
    """Return whether `path` is a file with the suffix of a supported format."""
    # "._name.jpg" is an AppleDouble metadata file, which macOS writes on file systems other than its own.
    return path.suffix.lower() in PHOTO_SUFFIXES and not path.name.startswith("._") and path.is_file()


def detect_unsupported_format(path: Path) -> UnsupportedFormat | None:
    """Return the unsupported photo format that the suffix of `path` indicates, if any."""
    suffix = path.suffix.lower()
    if suffix == ".jxl":
        return UnsupportedFormat.JPEG_XL
    if suffix in RAW_SUFFIXES:
        return UnsupportedFormat.RAW
    return None


def list_subdirectories(directory: Path) -> list[Path]:
    """Return the sorted subdirectories that are not hidden, raising `FileAccessError` if the listing fails."""
    with wrap_errors(f"Cannot read {directory}"):
        return sorted(entry for entry in directory.iterdir() if entry.is_dir() and not is_hidden_path(entry))


def is_hidden_path(path: Path) -> bool:
    """Return whether a file manager hides it, or it holds the deleted files, snapshots or thumbnails of a system.

    A leading dot also covers the deleted and pending files of Android, such as ".trashed-1700000000-a.jpg".
    """
    if path.name.startswith("."):
        return True
    try:
        status = path.lstat()
    except OSError:
        return False
    # Windows and macOS also have a flag.
    if getattr(status, "st_file_attributes", 0) & stat.FILE_ATTRIBUTE_HIDDEN:
        return True
    if getattr(status, "st_flags", 0) & stat.UF_HIDDEN:
        return True
    return path.is_dir() and (path.name.startswith("__") or path.name.lower() in SYSTEM_DIRECTORY_NAMES)


def _describe_skip_reason(path: Path) -> str:
    if path.is_dir():
        return "a subdirectory"
    if is_hidden_path(path):
        return HIDDEN_PATH_DESCRIPTION
    if unsupported_format := detect_unsupported_format(path):
        return unsupported_format.description
    return f"not a {SUPPORTED_FORMAT_NAMES} photo"
