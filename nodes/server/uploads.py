"""Photos uploaded from the browser.

A node's uploads go into a directory with a random name among its owner's, and a workflow stores only that name. The
uploads directory is registered in the engine's storage, so `haa forget` empties it.
"""

import hashlib
import io
import os
import re
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from PIL import Image

from ...haa_engine.images.io.discovery import PHOTO_SUFFIXES, SUPPORTED_FORMAT_NAMES
from ...haa_engine.images.photo import Photo
from ...haa_engine.runtime.errors import HaaError, wrap_errors
from ...haa_engine.runtime.filesystem import replace_file, truncate_stem, write_new_file
from ..errors import UploadExtensionError, replace_message
from ..host.private_storage import KEY_PATTERN, THUMBNAILS_DIRECTORY

THUMBNAIL_SIZE = 160
THUMBNAIL_QUALITY = 85
MAX_SUFFIX_LENGTH = 10
RESERVED_CHARACTERS = re.compile(r'[\x00-\x1f\x7f/\\:*?"<>|]')
WINDOWS_DEVICE_NAME = re.compile(r"(con|prn|aux|nul|com\d|lpt\d) *(\.|$)", re.IGNORECASE)


@dataclass(frozen=True)
class UploadBatch:
    """The uploads of one node.

    Attributes:
        uploads_directory: The parent directory of its owner's batches.
        key: The batch's random key, which is its directory's name.
    """

    uploads_directory: Path
    key: str

    @property
    def photo_directory(self) -> Path:
        return self.uploads_directory / self.key

    @property
    def thumbnail_directory(self) -> Path:
        return self.uploads_directory / THUMBNAILS_DIRECTORY / self.key

    def list_photos(self) -> dict[str, Path]:
        """Return the files by photo key, which a request sends instead of a file name."""
        paths = sorted(self.photo_directory.glob("[!.]*"))
        return {_compute_photo_key(path): path for path in paths if path.is_file()}

    def get_modification_time(self) -> float:
        """Return when a photo was last added or removed, in seconds since the epoch."""
        return self.photo_directory.stat().st_mtime

    def get_thumbnail_path(self, photo_key: str) -> Path:
        return self.thumbnail_directory / f"{photo_key}.jpg"

    def add_photo(self, name: str, content: bytes) -> None:
        """Store `content` byte for byte under a sanitised `name`, with a thumbnail.

        An identical file under that name is not stored twice; a different one gets a numbered name.

        Raises:
            HaaError: `content` cannot be decoded or stored.
            UploadExtensionError: Load Photos would skip a file with this extension.
        """
        stem, suffix = _sanitize_file_name(name)
        photo = self._decode_photo(name, stem + suffix, content)
        existing_path = self.photo_directory / (stem + suffix)
        if existing_path.suffix.lower() not in PHOTO_SUFFIXES:
            raise UploadExtensionError(
                f"{name} has the extension '{suffix}'; expected that of a {SUPPORTED_FORMAT_NAMES} file.", value=name
            )
        if existing_path.is_file() and existing_path.read_bytes() == content:
            return
        path = write_new_file(self.photo_directory, stem, suffix, content)
        replace_file(self.get_thumbnail_path(_compute_photo_key(path)), _encode_thumbnail(photo))

    def remove_photo(self, photo_key: str) -> None:
        """Delete a photo and its thumbnail. An unknown key is ignored."""
        if path := self.list_photos().get(photo_key):
            path.unlink()
            self.get_thumbnail_path(photo_key).unlink(missing_ok=True)

    def remove_all_photos(self) -> None:
        for directory in (self.photo_directory, self.thumbnail_directory):
            if directory.is_dir():
                shutil.rmtree(directory)

    def _decode_photo(self, original_name: str, file_name: str, content: bytes) -> Photo:
        """Read `content` from a temporary file, exactly as Load Photos will read it."""
        from ...haa_engine.images.io.reader import read_photo

        with (
            wrap_errors(f"{original_name} cannot be stored"),
            tempfile.TemporaryDirectory(prefix=".", dir=self.uploads_directory) as temporary_directory,
        ):
            path = Path(temporary_directory, file_name)
            path.write_bytes(content)
            try:
                return read_photo(path)
            except HaaError as error:
                raise replace_message(error, str(error).replace(str(path), original_name)) from None


def list_batches(uploads_directory: Path) -> list[UploadBatch]:
    """Return the batches in an owner's directory that have a photo, the most recently modified first."""
    keys = [path.name for path in uploads_directory.glob("*") if re.fullmatch(KEY_PATTERN, path.name)]
    batches = [batch for key in keys if (batch := UploadBatch(uploads_directory, key)).list_photos()]
    return sorted(batches, key=UploadBatch.get_modification_time, reverse=True)


def _sanitize_file_name(name: str) -> tuple[str, str]:
    """Return a stem and a suffix that name one non-hidden file on every operating system."""
    path = PurePosixPath(RESERVED_CHARACTERS.sub("_", name).lstrip(". ") or "photo")
    stem = truncate_stem(path.stem)
    if WINDOWS_DEVICE_NAME.match(path.name):
        stem = f"_{stem}"
    return stem, path.suffix[:MAX_SUFFIX_LENGTH]


def _compute_photo_key(path: Path) -> str:
    """Stored thumbnails are named by this key. It includes the size, so a replaced file gets a new thumbnail URL."""
    return hashlib.sha256(os.fsencode(f"{path.name} {path.stat().st_size}")).hexdigest()[:32]


def _encode_thumbnail(photo: Photo) -> bytes:
    image = photo.to_pil()
    image.thumbnail((THUMBNAIL_SIZE, THUMBNAIL_SIZE), Image.Resampling.BILINEAR)
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=THUMBNAIL_QUALITY)
    return buffer.getvalue()
