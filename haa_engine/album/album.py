"""An album and its output directory, validated as far as is possible without a model."""

import os
import shutil
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from ..images.io.reader import read_image_size
from ..models.facade import Models
from ..models.resolver import ModelFile
from ..protection.method import Method
from ..runtime.errors import HaaError, translate_out_of_ram, wrap_errors
from ..runtime.filesystem import generate_numbered_names, is_inside
from ..storage.album_cache import compute_output_key, get_default_review_directory
from ..storage.registry import ALBUMS, get_data_directory
from .config import SaveOptions
from .discovery import AlbumInventory, SourceFile, discover_photos
from .errors import AlbumErrorCode, AlbumPathError, InsufficientDiskSpaceError, NoUsablePhotosError
from .photo_io import load_source_photo
from .references import References, list_grouping_recognizers

AlbumPaths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]

MAX_REPORTED_ERRORS = 5


@dataclass(frozen=True)
class Album:
    """The inputs and the destinations of an album job.

    Attributes:
        roots: The photos and directories that the user named.
        inventory: What they contain.
        output_directory: The directory that the user will share.
        save_options: How the photos are saved.
        review_directory: The private directory for review pages, previews and held-back photos.
        references: Selects the people to protect; None means everyone.
    """

    roots: list[Path]
    inventory: AlbumInventory
    output_directory: Path
    save_options: SaveOptions
    review_directory: Path
    references: References | None

    @classmethod
    def open(
        cls,
        paths: AlbumPaths,
        output_directory: str | os.PathLike[str],
        save_options: SaveOptions,
        review_directory: str | os.PathLike[str] | None = None,
        *,
        only: AlbumPaths = (),
        except_: AlbumPaths = (),
    ) -> Self:
        """Discover the photos and validate the directories. Nothing is written.

        Args:
            paths: One or more photos or directories.
            output_directory: The root under which the album's subdirectories are mirrored.
            save_options: How the photos are saved.
            review_directory: Defaults to a directory in the album store.
            only: Reference photos, or directories of them, of the only people to protect.
            except_: Reference photos, or directories of them, of the people to leave untouched.

        Raises:
            AlbumPathError: A path does not exist, or the directories overlap so that private files could be shared.
            SelectionError: `only` and `except_` are both given.
            NoUsablePhotosError: No photo can be loaded.
            FileAccessError: The output directory is not writable.
            InsufficientDiskSpaceError: Its disk is too full.
        """
        roots = _expand_paths(paths)
        output = Path(output_directory).expanduser()
        review = Path(review_directory).expanduser() if review_directory else get_default_review_directory(output)
        _validate_directories(roots, output, review)
        references = References.discover(_expand_paths(only), _expand_paths(except_))
        album = cls(roots, discover_photos(roots, excluded_directory=output), output, save_options, review, references)
        album._check_any_photo_loads()
        album._check_disk_space()
        return album

    def list_model_files(self, method: Method, models: Models) -> list[ModelFile]:
        """List the files that a job needs: the method's, and a recogniser if people are selected."""
        files = models.protection_files(method)
        if self.references:
            files = [*files, list_grouping_recognizers(method, models)[0]]
        return files

    def get_private_name(self, purpose: str) -> str:
        """Return a name in the review directory that identifies the output, for `haa forget --album`."""
        return f"{purpose}-{compute_output_key(self.output_directory)}"

    def get_output_subdirectory(self, source: SourceFile) -> Path:
        """Return the directory that a photo is saved in."""
        return self.output_directory.joinpath(*source.relative_path.parent.parts)

    def list_output_directories(self) -> list[Path]:
        """Return the output directory, then each subdirectory that a photo is saved in."""
        subdirectories = map(self.get_output_subdirectory, self.inventory.sources)
        return list(dict.fromkeys([self.output_directory, *subdirectories]))

    def _check_any_photo_loads(self) -> None:
        messages = []
        for source in self.inventory.sources:
            try:
                with translate_out_of_ram():
                    load_source_photo(source, self.save_options)
                return
            except HaaError as error:
                messages.append(str(error))
        message = "  ".join(messages[:MAX_REPORTED_ERRORS])
        if len(messages) > MAX_REPORTED_ERRORS:
            message += f" And {len(messages) - MAX_REPORTED_ERRORS} more cannot be used."
        raise NoUsablePhotosError(message)

    def _check_disk_space(self) -> None:
        required_bytes = self._estimate_output_bytes()
        output = self.output_directory
        with wrap_errors(f"Cannot write to {output}"):
            existing_ancestor = next(path for path in (output, *output.absolute().parents) if path.exists())
            tempfile.TemporaryFile(dir=existing_ancestor).close()
            free_bytes = shutil.disk_usage(existing_ancestor).free
        if required_bytes > free_bytes:
            raise InsufficientDiskSpaceError(
                f"Not enough disk space for {output}: the photos need about {required_bytes / 1e6:,.1f} MB, and "
                f"{free_bytes / 1e6:,.1f} MB are free. Free some space, or choose another directory or the format jpeg."
            )

    def _estimate_output_bytes(self) -> float:
        """Count only the photos whose default output name does not exist yet."""
        total_bytes = 0.0
        for source in self.inventory.sources:
            name = next(generate_numbered_names(source.relative_path.stem, self.save_options.file_format.suffix))
            if not os.path.lexists(self.get_output_subdirectory(source) / name):
                with suppress(HaaError):  # An unreadable photo is reported when it is scanned.
                    total_bytes += self.save_options.estimate_file_bytes(*read_image_size(source.path))
        return total_bytes


def _expand_paths(paths: AlbumPaths) -> list[Path]:
    return [Path(path).expanduser() for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)]


def _validate_directories(roots: list[Path], output_directory: Path, review_directory: Path) -> None:
    if output_directory.is_dir() and any(root.is_dir() and root.samefile(output_directory) for root in roots):
        raise AlbumPathError(
            f"The output directory {output_directory} is the album itself. Choose a separate directory.",
            code=AlbumErrorCode.OUTPUT_IS_ALBUM,
        )
    if is_inside(ALBUMS.get_directory(), output_directory):
        raise AlbumPathError(
            f"The output directory {output_directory} contains the private records in {get_data_directory()}. "
            "Choose another directory.",
            code=AlbumErrorCode.OUTPUT_CONTAINS_RECORDS,
        )
    if is_inside(review_directory, output_directory):
        raise AlbumPathError(
            f"The review page shows your unprotected photos, so its directory {review_directory} must be outside the "
            f"output directory {output_directory}.",
            code=AlbumErrorCode.REVIEW_INSIDE_OUTPUT,
        )
