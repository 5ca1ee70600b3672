"""What an album job caches between runs, and where its lock and its review pages are."""

import hashlib
import os
from collections.abc import Callable
from pathlib import Path

from pydantic import BaseModel

from ..runtime.errors import wrap_errors
from ..runtime.filesystem import compute_file_sha256, get_file_fingerprints
from .cache_key import compute_cache_key
from .records import Record, read_record, write_record
from .registry import ALBUMS

REVIEWS_DIRECTORY_NAME = "reviews"
FACES_DIRECTORY_NAME = "faces"
PICTURES_DIRECTORY_NAME = "pictures"
OUTPUT_KEY_LENGTH = 16


class CacheEntry(Record):
    """A record that can be recomputed, so it needs no migration: its format version is part of its key."""


class StoredFace(BaseModel):
    """One detected face, in pixels: `box` is (left, top, right, bottom), and each landmark is (x, y)."""

    box: tuple[float, float, float, float]
    confidence: float
    landmarks: tuple[tuple[float, float], ...]


class DetectionEntry(CacheEntry):
    """The properties of a `Photo` that a job plans with, and its faces, largest first."""

    FORMAT_VERSION = 2

    pixel_count: int
    pixel_digest: str
    omitted_pages: tuple[int, ...]
    padding: tuple[int, int, int, int]
    faces: list[StoredFace]


class EmbeddingEntry(CacheEntry):
    """One recogniser's embedding of each face of a photo."""

    embeddings: list[list[float]]


class ReviewImagesEntry(CacheEntry):
    """A photo's images for the review page, as data URIs: all of it, and each face before and after.

    `photo_size` is the width and height of the photo itself, in pixels.
    """

    FORMAT_VERSION = 2

    overview: str
    photo_size: tuple[int, int]
    face_crops: list[tuple[str, str]]


class PixelDigestEntry(CacheEntry):
    """The digest of the pixels of a file in an output directory."""

    pixel_digest: str


class _FileDigestEntry(CacheEntry):
    sha256: str


# The directory and the key namespace of each type of entry.
_CACHES: dict[type[CacheEntry], tuple[str, str]] = {
    DetectionEntry: (FACES_DIRECTORY_NAME, "face_detection"),
    EmbeddingEntry: (FACES_DIRECTORY_NAME, "face_embedding"),
    ReviewImagesEntry: (PICTURES_DIRECTORY_NAME, "review_images"),
    PixelDigestEntry: (PICTURES_DIRECTORY_NAME, "pixel_digest"),
    _FileDigestEntry: ("models", "model_digest"),
}


def load_or_compute[E: CacheEntry](
    entry_type: type[E], compute_entry: Callable[[], E], photo_sha256: str = "", /, **inputs: object
) -> E:
    """Return the cached entry for `inputs`; compute and store it if it is absent or unreadable.

    Args:
        entry_type: Selects the cache.
        compute_entry: Called on a cache miss.
        photo_sha256: The SHA-256 of the photo's file, if the entry is about a photo. It names the entry's
            subdirectory, so that the entries of one album can be deleted.
        **inputs: Everything else that the entry depends on, as for `compute_cache_key`.

    Raises:
        FileAccessError: The entry cannot be written.
    """
    directory_name, namespace = _CACHES[entry_type]
    key = compute_cache_key(namespace, entry_type.FORMAT_VERSION, **inputs)
    path = ALBUMS.create_directory() / directory_name / photo_sha256 / key
    entry = read_record(path, entry_type)
    if entry is None:
        entry = compute_entry()
        write_record(path, entry)
    return entry


def load_or_compute_file_sha256(path: Path) -> str:
    """Return the SHA-256 of a model file, reading it only if its path, size or modification time is new.

    Raises:
        FileAccessError: The file cannot be read, or the cache cannot be written.
    """
    with wrap_errors(f"Cannot read {path}"):
        entry = load_or_compute(
            _FileDigestEntry,
            lambda: _FileDigestEntry(sha256=compute_file_sha256(path)),
            fingerprints=get_file_fingerprints([path.absolute()]),
        )
    return entry.sha256


def compute_output_key(output_directory: Path) -> str:
    """Return the identifier of an output directory in the names of its lock and its review pages.

    This is release 0.5.0's formula, so that a job replaces the review pages of that release and respects its lock.
    """
    normalized_path = os.path.normcase(output_directory.resolve())
    return hashlib.sha256(ascii(normalized_path).encode()).hexdigest()[:OUTPUT_KEY_LENGTH]


def get_default_review_directory(output_directory: Path) -> Path:
    """Return the directory for the review pages and previews of an output, unless the user chooses one."""
    return ALBUMS.get_directory() / REVIEWS_DIRECTORY_NAME / compute_output_key(output_directory)


def get_lock_path(output_directory: Path) -> Path:
    """Return the file that a job locks while it writes to an output directory."""
    return ALBUMS.get_directory() / f"{compute_output_key(output_directory)}.lock"
