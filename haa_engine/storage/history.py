"""Which recognisers and threats a protection on this computer targeted, so that a verification can report that.

Saved photos carry no metadata, which would tell a forger how they were made. This store contains digests only: one
marker file for each fact, at `<protected or originals>/<pixel digest>/<recogniser digest>`, so that concurrent jobs
never modify the same record. A job's threats are one more marker, such as `threats-face_swap+fine_tuning`.
"""

import logging
from collections.abc import Iterable
from typing import Any

from ..runtime.errors import HaaError
from .records import Record, list_record_paths, read_record, write_record
from .registry import HISTORY

logger = logging.getLogger(__name__)

NO_RECOGNIZER = "none"
PROTECTED_DIRECTORY = "protected"
ORIGINALS_DIRECTORY = "originals"
THREATS_PREFIX = "threats-"
THREAT_SEPARATOR = "+"


class HistoryMarker(Record):
    """A record whose data is its path; the file holds only the format version."""

    @classmethod
    def migrate_unversioned(cls, content: bytes) -> dict[str, Any]:
        if content:
            raise ValueError("an unversioned marker must be empty")
        return {}


def record_protection(
    protected_digests: Iterable[str],
    original_digests: Iterable[str],
    recognizer_digests: Iterable[str],
    threats: Iterable[str] | None = None,
) -> None:
    """Record which recognisers and threats a job targeted. A failure is logged, so that it loses no result.

    Args:
        protected_digests: The pixel digests of the job's outputs.
        original_digests: The pixel digests of its inputs.
        recognizer_digests: The SHA-256 of each recogniser's file; empty if the method uses none.
        threats: The `TargetThreat` values of the method; None if unknown.
    """
    marker_names = list(recognizer_digests) or [NO_RECOGNIZER]
    if threats is not None:
        marker_names.append(THREATS_PREFIX + THREAT_SEPARATOR.join(sorted(threats)))
    try:
        root = HISTORY.create_directory()
        directories = [root / PROTECTED_DIRECTORY / digest for digest in protected_digests]
        directories += [root / ORIGINALS_DIRECTORY / digest for digest in original_digests]
        for directory in directories:
            for name in marker_names:
                if not (directory / name).exists():
                    write_record(directory / name, HistoryMarker())
    except (HaaError, OSError) as error:
        logger.warning("Cannot record which recognisers protected these photos: %s", error)


def find_targeted_recognizers(photo_digest: str, original_digest: str) -> frozenset[str] | None:
    """Return the digests of the recognisers that a photo was protected against.

    Args:
        photo_digest: The pixel digest of the photo.
        original_digest: The pixel digest of its original.

    Returns:
        An empty set if it targeted none or equals its original, and None if this computer has no record of it.
    """
    marker_names = _find_markers(photo_digest, original_digest)
    if marker_names is None:
        return None
    return frozenset(name for name in marker_names if name != NO_RECOGNIZER and not name.startswith(THREATS_PREFIX))


def find_targeted_threats(photo_digest: str, original_digest: str) -> frozenset[str] | None:
    """Return the `TargetThreat` values that a photo was protected against; see `find_targeted_recognizers`.

    Returns:
        An empty set if it equals its original. None if no threats are recorded, or if it is known only by an original
        that was protected against different threats.
    """
    marker_names = _find_markers(photo_digest, original_digest)
    if not marker_names:
        return marker_names
    threat_lists = [name.removeprefix(THREATS_PREFIX) for name in marker_names if name.startswith(THREATS_PREFIX)]
    return frozenset(threat_lists[0].split(THREAT_SEPARATOR)) if len(threat_lists) == 1 else None


def is_known_original(pixel_digest: str) -> bool:
    """Return whether these pixels were the input of a protection on this computer."""
    return bool(_list_markers(ORIGINALS_DIRECTORY, pixel_digest))


def is_known_protected(pixel_digest: str) -> bool:
    """Return whether these pixels were the output of a protection on this computer."""
    return bool(_list_markers(PROTECTED_DIRECTORY, pixel_digest))


def _find_markers(photo_digest: str, original_digest: str) -> frozenset[str] | None:
    if marker_names := _list_markers(PROTECTED_DIRECTORY, photo_digest):
        return marker_names
    if photo_digest == original_digest:
        return frozenset()
    # A recompressed copy has a new digest, so it can be identified only through its original.
    return _list_markers(ORIGINALS_DIRECTORY, original_digest) or None


def _list_markers(directory_name: str, pixel_digest: str) -> frozenset[str]:
    paths = list_record_paths(HISTORY.get_directory() / directory_name / pixel_digest)
    for path in paths:
        # An unreadable marker is logged but still counts: without it, a self-graded verdict could pass as independent.
        read_record(path, HistoryMarker)
    return frozenset(path.name for path in paths)
