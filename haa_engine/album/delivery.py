"""Deciding where each finished photo goes: into the output directory, or beside the review page if it is too weak."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from ..images.geometry import Box
from ..runtime.errors import wrap_errors
from ..runtime.filesystem import truncate_stem, write_atomically
from ..storage.album_records import AlbumRecord, compute_sha256_if_readable, load_album_records, save_album_record
from ..storage.private_files import delete_private_file, replace_private_file
from .album import Album
from .outcome import FaceChoice, Outcome, OutcomeStatus
from .output_paths import OutputTarget, exposes_face, has_planned_size, is_up_to_date
from .resume_key import ResumeKey
from .scanning import PhotoScan

HELD_BACK_DIGEST_LENGTH = 8


@dataclass(frozen=True)
class Delivery:
    """The destinations of one job's photos. Every photo enters the output directory through `deliver_file`."""

    album: Album
    targets: Mapping[PhotoScan, OutputTarget]
    resume_key: ResumeKey

    def find_saved_outcome(self, scan: PhotoScan, needs_protection: bool) -> Outcome | None:
        """Return a skipped outcome if the output already holds what this job would save for the photo."""
        target = self.targets[scan]
        record = target.existing_record
        if record is None or not self._can_reuse(scan, record, target.path) or self._must_hold_back(record):
            return None
        if record.is_copy == needs_protection or (record.is_copy and not self.album.save_options.copy_untouched):
            return None
        return self._create_saved_outcome(scan, OutcomeStatus.SKIPPED, target.path, record)

    def redeliver_held_back(self, scan: PhotoScan) -> Outcome | None:
        """Deliver the file that an equivalent job held back, if there is one: protecting it again would not help.

        Raises:
            HaaError: As for `deliver_file`.
        """
        path = self._get_held_back_path(scan)
        sha256 = compute_sha256_if_readable(path)
        for record in load_album_records(sha256) if sha256 else ():
            if self._can_reuse(scan, record, path):
                with wrap_errors(f"Cannot read {path}"):
                    content = path.read_bytes()
                return self.deliver_file(scan, content, record)
        return None

    def deliver_file(self, scan: PhotoScan, content: bytes, record: AlbumRecord) -> Outcome:
        """Store the record, and write the file where it belongs.

        Raises:
            HaaError: A file cannot be written, or other files have taken the photo's names.
        """
        save_album_record(record)
        if self._must_hold_back(record):
            return self._hold_back(scan, content, record)
        target = self.targets[scan]
        path = write_atomically(target.path, content, lambda: target.resolve_destination(record))
        delete_private_file(self._get_held_back_path(scan))
        return self._create_saved_outcome(scan, _get_status(scan, record), path, record)

    def _can_reuse(self, scan: PhotoScan, record: AlbumRecord, path: Path) -> bool:
        return is_up_to_date(scan, record, self.resume_key) and has_planned_size(path, scan)

    def _must_hold_back(self, record: AlbumRecord) -> bool:
        return record.is_too_weak and not self.album.save_options.keep_weak

    def _hold_back(self, scan: PhotoScan, content: bytes, record: AlbumRecord) -> Outcome:
        path = replace_private_file(self._get_held_back_path(scan), content)
        outcome = replace(create_outcome(scan, OutcomeStatus.HELD_BACK, record), held_back=path)
        target = self.targets[scan]
        if target.existing_record and target.holds_earlier_output():
            if target.existing_record.is_reliable and not exposes_face(scan, target.existing_record):
                return replace(outcome, earlier_name=self._get_saved_name(target.path))
            if target.existing_record.is_too_weak:
                with wrap_errors(f"Cannot remove the earlier weak result {target.path}"):
                    target.path.unlink()
        return outcome

    def _get_held_back_path(self, scan: PhotoScan) -> Path:
        """The digest keeps two originals with one stem apart."""
        stem = f"{truncate_stem(scan.source.relative_path.stem)}-{scan.original_sha256[:HELD_BACK_DIGEST_LENGTH]}"
        directory = self.album.review_directory / self.album.get_private_name("held-back")
        return directory / f"{stem}{self.album.save_options.file_format.suffix}"

    def _get_saved_name(self, path: Path) -> str:
        return path.relative_to(self.album.output_directory).as_posix()

    def _create_saved_outcome(self, scan: PhotoScan, status: OutcomeStatus, path: Path, record: AlbumRecord) -> Outcome:
        return replace(create_outcome(scan, status, record), saved=path, saved_name=self._get_saved_name(path))


def create_outcome(scan: PhotoScan, status: OutcomeStatus, record: AlbumRecord | None = None) -> Outcome:
    """Return an outcome with the photo's faces, and no file."""
    faces = list(scan.choices) or [FaceChoice(face.box) for face in scan.faces]
    if record and record.is_too_weak and record.face_boxes:
        # The final check numbers the faces that only it found after the chosen ones.
        chosen_count = len(scan.faces)
        faces[chosen_count:chosen_count] = [FaceChoice(Box(*box)) for box in record.face_boxes[chosen_count:]]
    return Outcome(
        scan.source,
        status,
        record.summary if record else "",
        faces=faces,
        record=record,
        original_sha256=scan.original_sha256,
        omitted_pages=scan.omitted_pages,
        padding=scan.padding,
    )


def get_unprotected_status(scan: PhotoScan) -> OutcomeStatus:
    """Return the status of a photo that needs no protection."""
    return OutcomeStatus.UNTOUCHED if scan.untouched_faces else OutcomeStatus.NO_FACE


def _get_status(scan: PhotoScan, record: AlbumRecord) -> OutcomeStatus:
    if record.is_copy:
        return get_unprotected_status(scan)
    if not record.is_protection:
        return OutcomeStatus.NOT_PROTECTED
    return OutcomeStatus.PROTECTED if scan.faces else OutcomeStatus.NO_FACE
