"""Which images this computer has protected, and from which originals, so that none is protected twice.

A saved file carries no marker, which would help a forger. It is identified by the digest of its pixels, so renaming it
changes nothing.
"""

import logging
from enum import StrEnum
from pathlib import Path
from typing import Any

from ..runtime.errors import HaaError
from .errors import AlreadyProtectedError
from .records import Record, read_record, write_record
from .registry import LINEAGE

logger = logging.getLogger(__name__)

UNKNOWN_LOCATION = "(its location is unknown)"


class ProtectionStrength(StrEnum):
    """The result of the final check on exactly these pixels. The values are stored."""

    SOUND = "sound"
    WEAK = "weak"
    UNMEASURED = "unmeasured"


class LineageRecord(Record):
    """Where the original of a protected image is, and whether the image passed the final check."""

    FORMAT_VERSION = 2

    original_location: str
    strength: ProtectionStrength = ProtectionStrength.UNMEASURED

    @classmethod
    def migrate_unversioned(cls, content: bytes) -> dict[str, Any]:
        return {"original_location": content.decode()}


def format_original_location(path: Path | None, name: str) -> str:
    """Return the absolute path of an original, or its name if it was not read from a file."""
    return str(path.absolute()) if path else name


def record_lineage(
    protected_digest: str, original_location: str, strength: ProtectionStrength = ProtectionStrength.UNMEASURED
) -> None:
    """Record that the image with this pixel digest is protected. A failure is logged, so that it loses no result."""
    if strength is ProtectionStrength.UNMEASURED:
        strength = find_protection_strength(protected_digest) or strength
    record = LineageRecord(original_location=original_location, strength=strength)
    try:
        write_record(LINEAGE.create_directory() / protected_digest, record)
    except HaaError as error:
        logger.warning("Cannot record that a photo is protected: %s", error)


def find_original_location(pixel_digest: str) -> str | None:
    """Return the location of a protected image's original, or None if the image is not known to be protected."""
    path = LINEAGE.get_directory() / pixel_digest
    if not path.is_file():
        return None
    # The file's existence shows that the image is protected, even if its content is unreadable.
    record = read_record(path, LineageRecord)
    return record.original_location if record and record.original_location else UNKNOWN_LOCATION


def find_protection_strength(pixel_digest: str) -> ProtectionStrength | None:
    """Return the strength of a protected image, or None if it has no readable record."""
    record = read_record(LINEAGE.get_directory() / pixel_digest, LineageRecord)
    return record.strength if record else None


def check_unprotected(pixel_digest: str, name: str) -> None:
    """Raise AlreadyProtectedError if the image with this pixel digest is protected. `name` is for the message."""
    if original_location := find_original_location(pixel_digest):
        raise AlreadyProtectedError(
            f"{name} is already protected, and protecting it again would double the perturbation. "
            f"Use its original: {original_location}",
            original_location=original_location,
        )
