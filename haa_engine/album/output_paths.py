"""Assigning an output path to each photo, and deciding which existing files may be replaced."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..images.geometry import Box
from ..images.io.reader import read_image_size
from ..models.face.detection import Face
from ..runtime.errors import HaaError, PhotoError
from ..runtime.filesystem import generate_numbered_names, truncate_stem
from ..storage.album_records import AlbumRecord, StoredBox, compute_sha256_if_readable
from .album import Album
from .errors import AlbumErrorCode
from .resume_key import ResumeKey
from .scanning import PhotoScan

NUMBERED_SUFFIX = re.compile(r"-\d+$")
# The jobs that wrote records of format 1 could give a face that is tilted further landmarks half a turn out.
FORMAT_1_MAX_ANGLE_DEGREES = 110


@dataclass(frozen=True)
class OutputTarget:
    """Where one photo is to be saved.

    Attributes:
        path: The preferred path.
        fallback_path: A reserved path for the case that `path` must not be replaced.
        existing_record: The record of the earlier output at `path`, if there is one.
    """

    path: Path
    fallback_path: Path
    existing_record: AlbumRecord | None

    def resolve_destination(self, new_record: AlbumRecord) -> Path:
        """Choose between the two paths. Call this just before the rename, because a job can run for hours.

        Raises:
            PhotoError: Other files have appeared at both paths.
        """
        if not os.path.lexists(self.path) or self._can_replace(new_record):
            return self.path
        if os.path.lexists(self.fallback_path):
            raise PhotoError(
                f"Another program has created {self.path}. Run the job again.", code=AlbumErrorCode.OUTPUT_NAME_TAKEN
            )
        return self.fallback_path

    def _can_replace(self, new_record: AlbumRecord) -> bool:
        """Only our own unmodified output is replaced, and a control's output or a copy never replaces a protection."""
        if self.existing_record is None:
            return False
        if self.existing_record.is_protection and not new_record.is_protection:
            return False
        return self.holds_earlier_output()

    def holds_earlier_output(self) -> bool:
        """Return whether `path` is still the file of `existing_record`."""
        record = self.existing_record
        return record is not None and compute_sha256_if_readable(self.path) == record.saved_sha256


def is_same_original(scan: PhotoScan, record: AlbumRecord) -> bool:
    """Return whether a record is of this photo, whose metadata may have been edited since."""
    return record.original_sha256 == scan.original_sha256 or record.original_pixel_digest == scan.pixel_digest


def is_up_to_date(scan: PhotoScan, record: AlbumRecord, resume_key: ResumeKey) -> bool:
    """Return whether a record is of the same file, from an equivalent job that treated the same faces alike."""
    if record.original_sha256 != scan.original_sha256 or not resume_key.matches(record.resume_key):
        return False
    if record.face_boxes is None:
        is_inverted = any(abs(face.angle_degrees) > FORMAT_1_MAX_ANGLE_DEGREES for face in scan.faces)
        return record.face_count >= len(scan.faces) and not scan.untouched_faces and not is_inverted
    return _are_covered(scan.faces, record.face_boxes) and _are_covered(scan.untouched_faces, record.untouched_boxes)


def exposes_face(scan: PhotoScan, record: AlbumRecord) -> bool:
    """Return whether a record of this photo left a face without protection that is now to be protected."""
    if record.is_copy:
        return bool(scan.faces)
    is_other_selection = bool(record.untouched_boxes) and not _are_covered(scan.faces, record.face_boxes or ())
    return record.face_count < len(scan.faces) or is_other_selection


def has_planned_size(path: Path, scan: PhotoScan) -> bool:
    """Return whether a saved file has the size that the photo gets now. A site's limits can change."""
    try:
        width, height = read_image_size(path)
    except HaaError:
        return False
    return width * height == scan.pixel_count


def _are_covered(faces: Sequence[Face], stored_boxes: Sequence[StoredBox]) -> bool:
    """Detections differ slightly between devices, so a face matches a box if each contains the other's center."""
    boxes = [Box(*box) for box in stored_boxes]
    return all(
        any(box.contains(*face.box.center) and face.box.contains(*box.center) for box in boxes) for face in faces
    )


def assign_output_targets(
    album: Album,
    scans: Sequence[PhotoScan],
    resume_key: ResumeKey,
    existing_paths: Sequence[Path],
    output_records: Mapping[Path, list[AlbumRecord]],
) -> dict[PhotoScan, OutputTarget]:
    """Give each photo the path of its earlier output, or else an unused one.

    For example, a.jpg and a.png become a.png and a-2.png, and keep those names in later runs.

    Args:
        album: The album.
        scans: Its usable photos.
        resume_key: The job's key.
        existing_paths: Every entry of the directories that the album is written to.
        output_records: The records of the photos among those entries.
    """
    reserved_names = {_normalize_path(path) for path in existing_paths}

    def reserve_path(scan: PhotoScan) -> Path:
        directory = album.get_output_subdirectory(scan.source)
        names = generate_numbered_names(scan.source.relative_path.stem, album.save_options.file_format.suffix)
        path = next(directory / name for name in names if _normalize_path(directory / name) not in reserved_names)
        reserved_names.add(_normalize_path(path))
        return path

    earlier_outputs = _match_earlier_outputs(album, scans, resume_key, output_records)
    # All preferred paths are reserved before any fallback path, so that they get the lowest numbers.
    preferred = {scan: earlier_outputs.get(scan) or (reserve_path(scan), None) for scan in scans}
    return {scan: OutputTarget(path, reserve_path(scan), record) for scan, (path, record) in preferred.items()}


def _match_earlier_outputs(
    album: Album, scans: Sequence[PhotoScan], resume_key: ResumeKey, output_records: Mapping[Path, list[AlbumRecord]]
) -> dict[PhotoScan, tuple[Path, AlbumRecord]]:
    """Match photos one-to-one with our files of the same stem, trying the strictest criterion on all photos first.

    The original's path is no criterion: a reused memory card has another person's photo under the same path.
    """
    paths_by_stem: dict[tuple[Path, str], list[Path]] = defaultdict(list)
    for path in output_records:
        if path.suffix == album.save_options.file_format.suffix:
            for stem in {path.stem, NUMBERED_SUFFIX.sub("", path.stem)}:
                paths_by_stem[path.parent, stem].append(path)

    criteria: tuple[Callable[[PhotoScan, AlbumRecord], bool], ...] = (
        lambda scan, record: is_up_to_date(scan, record, resume_key),
        lambda scan, record: record.original_sha256 == scan.original_sha256,
        is_same_original,
    )
    matches: dict[PhotoScan, tuple[Path, AlbumRecord]] = {}
    matched_paths: set[Path] = set()
    for criterion in criteria:
        for scan in scans:
            if scan in matches:
                continue
            directory = album.get_output_subdirectory(scan.source)
            paths = paths_by_stem[directory, truncate_stem(scan.source.relative_path.stem)]
            candidates = [
                (path, record) for path in paths if path not in matched_paths for record in output_records[path]
            ]
            for path, record in candidates:
                if criterion(scan, record):
                    matches[scan] = (path, record)
                    matched_paths.add(path)
                    break
    return matches


def _normalize_path(path: Path) -> str:
    """The output may be on, or be copied to, a file system that ignores case and Unicode normalisation."""
    return unicodedata.normalize("NFC", str(path)).casefold()
