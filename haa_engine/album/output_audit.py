"""The last step of a job: comparing the whole output directory with what the job reports."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from ..images.io.reader import read_photo
from ..runtime.errors import HaaError, PhotoError, translate_out_of_ram, wrap_errors
from ..runtime.progress import ProgressCallback, track_progress
from ..storage.album_cache import PixelDigestEntry, load_or_compute
from ..storage.album_records import AlbumRecord, compute_sha256_if_readable, load_album_records
from ..storage.history import is_known_original
from ..storage.lineage import ProtectionStrength, find_protection_strength
from ..storage.private_files import write_private_file
from .album import Album
from .discovery import SourceFile, list_all_photos
from .errors import AlbumErrorCode
from .outcome import Outcome
from .output_paths import exposes_face
from .scanning import PhotoScan

AUDIT_STAGE = "Checking the output"


class FindingKind(StrEnum):
    """Why a photo in the output, which is not a result of this job, should not be shared unseen."""

    OUTDATED = "out of date"
    # It was out of date, and has been moved out of the output.
    REMOVED = "removed"
    ORIGINAL = "original"
    WEAK = "too weak"
    UNMEASURED = "not measured"
    UNKNOWN = "unknown"


@dataclass(frozen=True)
class OutputFinding:
    """One such photo. `name` is its path relative to the output directory."""

    name: str
    kind: FindingKind


STRENGTH_FINDINGS = {
    ProtectionStrength.SOUND: None,
    ProtectionStrength.WEAK: FindingKind.WEAK,
    ProtectionStrength.UNMEASURED: FindingKind.UNMEASURED,
}


def confirm_saved_files(outcomes: Sequence[Outcome], on_progress: ProgressCallback) -> list[Outcome]:
    """Return the outcomes, with a failure in place of each one whose file is no longer as it was saved."""
    return [_confirm_saved_file(outcome) for outcome in track_progress(AUDIT_STAGE, outcomes, on_progress)]


def audit_output(
    album: Album, scans: Sequence[PhotoScan], outcomes: Sequence[Outcome], on_progress: ProgressCallback
) -> list[OutputFinding]:
    """Classify every other photo under the output directory, and remove out-of-date results if the options say so.

    Raises:
        FileAccessError: An out-of-date result cannot be moved.
    """
    saved_paths = {outcome.saved.resolve() for outcome in outcomes if outcome.saved}
    sources = [source for source in list_all_photos(album.output_directory) if source.path.resolve() not in saved_paths]
    classifier = _Classifier(scans)
    findings = []
    for source in track_progress(AUDIT_STAGE, sources, on_progress):
        kind = classifier.classify_file(source.path)
        if kind is FindingKind.OUTDATED and album.save_options.remove_outdated:
            _move_to_review_directory(source, album)
            kind = FindingKind.REMOVED
        if kind:
            findings.append(OutputFinding(source.name, kind))
    return findings


def _confirm_saved_file(outcome: Outcome) -> Outcome:
    if (
        not (outcome.saved and outcome.record)
        or compute_sha256_if_readable(outcome.saved) == outcome.record.saved_sha256
    ):
        return outcome
    message = f"Its result {outcome.saved_name} was removed or changed during the job. Run the job again."
    return Outcome.from_error(outcome.source, PhotoError(message, code=AlbumErrorCode.OUTPUT_MISSING))


def _move_to_review_directory(source: SourceFile, album: Album) -> None:
    """It is not deleted, because it may be the only remaining copy of a photo."""
    directory = album.review_directory / album.get_private_name("out-of-date")
    with wrap_errors(f"Cannot move {source.path}"):
        write_private_file(directory, source.path.stem, source.path.suffix, source.path.read_bytes())
        source.path.unlink()


class _Classifier:
    """Identifies a file by its bytes if an album job read or wrote it, and otherwise by its pixels."""

    def __init__(self, scans: Sequence[PhotoScan]) -> None:
        self._scans_by_digest: dict[str | None, list[PhotoScan]] = defaultdict(list)
        for scan in scans:
            self._scans_by_digest[scan.original_sha256].append(scan)
            self._scans_by_digest[scan.pixel_digest].append(scan)

    def classify_file(self, path: Path) -> FindingKind | None:
        """Return None for a sound and current protection."""
        sha256 = compute_sha256_if_readable(path)
        if sha256 is None:
            return FindingKind.UNKNOWN
        if sha256 in self._scans_by_digest:
            return FindingKind.ORIGINAL
        if records := load_album_records(sha256):
            return self._classify_result(records)
        return self._classify_pixels(path, sha256)

    def _classify_result(self, records: list[AlbumRecord]) -> FindingKind | None:
        record = next(filter(self._is_current, records), None)
        if record is None:
            return FindingKind.OUTDATED
        if record.is_copy:
            return FindingKind.ORIGINAL
        if not record.is_protection:
            return FindingKind.UNKNOWN
        return FindingKind.WEAK if record.is_too_weak else None

    def _is_current(self, record: AlbumRecord) -> bool:
        scans = self._scans_by_digest.get(record.original_sha256) or self._scans_by_digest.get(
            record.original_pixel_digest
        )
        if scans:
            return not exposes_face(scans[0], record)
        # It may be from another album with the same output.
        return compute_sha256_if_readable(Path(record.original_location)) == record.original_sha256

    def _classify_pixels(self, path: Path, sha256: str) -> FindingKind | None:
        try:
            with translate_out_of_ram():
                pixel_digest = load_or_compute(
                    PixelDigestEntry, lambda: PixelDigestEntry(pixel_digest=read_photo(path).digest), sha256
                ).pixel_digest
        except HaaError:
            return FindingKind.UNKNOWN
        if strength := find_protection_strength(pixel_digest):
            return STRENGTH_FINDINGS[strength]
        if pixel_digest in self._scans_by_digest or is_known_original(pixel_digest):
            return FindingKind.ORIGINAL
        return FindingKind.UNKNOWN
