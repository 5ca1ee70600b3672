"""The provenance of each file that an album job saved.

Records are looked up by the SHA-256 of the saved file. An album or its output can therefore be moved, and a file that
was modified or replaced is no longer treated as ours.
"""

import json
import re
from enum import StrEnum
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, JsonValue

from ..runtime.filesystem import compute_file_sha256
from .cache_key import compute_cache_key
from .lineage import ProtectionStrength, record_lineage
from .records import Record, list_record_paths, read_record, write_record
from .registry import ALBUMS

DIRECTORY_NAME = "files"
FILE_NAME_LENGTH = 16
# Format 1 stored the number of faces only in the text of the summary.
FORMAT_1_FACE_COUNT = re.compile(r"(?:^|, )(\d+) faces?, ")

# (left, top, right, bottom), in the pixels of the saved file.
StoredBox = tuple[float, float, float, float]


class RecordWarningCode(StrEnum):
    """Why a saved file should not be relied on. The values are stored."""

    TOO_WEAK = "too_weak"
    NO_FACE = "no_face"
    CONTROL = "control"
    DEMO = "demo"


class RecordWarning(BaseModel):
    """A warning about a saved file: `code` is for logic, and `message` and `advice` are display text."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    code: RecordWarningCode
    message: str
    advice: str = ""


class AlbumRecord(Record):
    """How one saved file was made.

    Attributes:
        saved_sha256: The SHA-256 of the saved file.
        saved_pixel_digest: The digest of its decoded pixels.
        original_sha256: The SHA-256 of the original file.
        original_location: The absolute path of the original at the time.
        resume_key: Identifies the method, the models, the seed and the save options.
        site: The name of the site that the photo was resized for, if any.
        summary: The result's summary, without the photo's name.
        warnings: The result's warnings.
        face_count: The number of faces that the protection targeted or found to be omitted.
        face_boxes: Those faces, in the order in which the warnings number them. None in format 1.
        untouched_boxes: The faces that were left unchanged on request.
        original_pixel_digest: The digest of the original's pixels, after fitting to the site. None in format 1.
        is_copy: Whether the file is the original's pixels without any protection.
        scores: The measurements of the summary as numbers.
    """

    FORMAT_VERSION = 2

    saved_sha256: str
    saved_pixel_digest: str
    original_sha256: str
    original_location: str
    resume_key: str
    site: str | None
    summary: str
    warnings: tuple[RecordWarning, ...]
    face_count: int = 0
    face_boxes: tuple[StoredBox, ...] | None = None
    untouched_boxes: tuple[StoredBox, ...] = ()
    original_pixel_digest: str | None = None
    is_copy: bool = False
    scores: dict[str, JsonValue] = Field(default_factory=dict)

    @property
    def is_protection(self) -> bool:
        """False for an unchanged copy, and for the output of a control or of the demo's model."""
        return not (self.is_copy or any(map(self.has_warning, (RecordWarningCode.CONTROL, RecordWarningCode.DEMO))))

    @property
    def is_too_weak(self) -> bool:
        return self.has_warning(RecordWarningCode.TOO_WEAK)

    @property
    def is_reliable(self) -> bool:
        """Whether the file is a protection that is not too weak."""
        return self.is_protection and not self.is_too_weak

    def has_warning(self, code: RecordWarningCode) -> bool:
        """Return whether the file has a warning with this code."""
        return any(warning.code is code for warning in self.warnings)

    @classmethod
    def migrate_fields(cls, fields: dict[str, Any]) -> dict[str, Any]:
        match = FORMAT_1_FACE_COUNT.search(str(fields.get("summary")))
        return fields | {"face_count": int(match[1]) if match else 0}

    @classmethod
    def migrate_unversioned(cls, content: bytes) -> dict[str, Any]:
        legacy = _UnversionedAlbumRecord.model_validate(json.loads(content))
        messages = list(legacy.marks)
        if legacy.disclaimer and legacy.disclaimer not in messages:
            messages.append(legacy.disclaimer)
        return {
            "saved_sha256": legacy.saved,
            "saved_pixel_digest": legacy.saved_pixels,
            "original_sha256": legacy.original,
            "original_location": legacy.original_path,
            "resume_key": legacy.job,
            "site": legacy.site,
            "summary": legacy.summary,
            "warnings": [_migrate_warning(message) for message in messages],
        }


def save_album_record(record: AlbumRecord) -> None:
    """Store a record and, for a protection, its lineage.

    Call this before writing the file itself, so that a killed process never leaves a saved file without a record.

    Raises:
        FileAccessError: The record cannot be written.
    """
    key = compute_cache_key(
        "album_record",
        AlbumRecord.FORMAT_VERSION,
        original_sha256=record.original_sha256,
        original_location=record.original_location,
        resume_key=record.resume_key,
    )
    write_record(ALBUMS.create_directory() / DIRECTORY_NAME / record.saved_sha256 / key[:FILE_NAME_LENGTH], record)
    if record.is_protection:
        strength = ProtectionStrength.WEAK if record.is_too_weak else ProtectionStrength.SOUND
        record_lineage(record.saved_pixel_digest, record.original_location, strength)


def load_album_records(saved_sha256: str) -> list[AlbumRecord]:
    """Return the records of the file with this SHA-256: several if different jobs or originals gave the same bytes.

    The record that was written last comes first. An unreadable record is logged and omitted: its file then counts as
    someone else's, so it is never replaced.
    """
    paths = list_record_paths(ALBUMS.get_directory() / DIRECTORY_NAME / saved_sha256)
    paths.sort(key=lambda path: path.stat().st_mtime_ns, reverse=True)
    return [record for path in paths if (record := read_record(path, AlbumRecord))]


def compute_sha256_if_readable(path: Path) -> str | None:
    """Return the digest by which a file's records are looked up, or None if the file cannot be read."""
    try:
        return compute_file_sha256(path)
    except OSError:
        return None


class _UnversionedAlbumRecord(BaseModel):
    """The format of release 0.5.0."""

    model_config = ConfigDict(extra="forbid")

    saved: str
    saved_pixels: str
    original: str
    original_path: str
    job: str
    site: str | None
    summary: str
    marks: list[str]
    disclaimer: str | None


# Release 0.5.0 stored only the text of a warning.
_UNVERSIONED_WARNING_PREFIXES = {
    "TOO WEAK": RecordWarningCode.TOO_WEAK,
    "NO FACE FOUND": RecordWarningCode.NO_FACE,
    "A CONTROL": RecordWarningCode.CONTROL,
    "A DEMO": RecordWarningCode.DEMO,
}


def _migrate_warning(message: str) -> RecordWarning:
    for prefix, code in _UNVERSIONED_WARNING_PREFIXES.items():
        if message.startswith(prefix):
            return RecordWarning(code=code, message=message)
    raise ValueError(f"it has the unknown warning {message!r}")
