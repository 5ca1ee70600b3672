"""What an album job did with one photo."""

from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import Any, Self

from ..images.geometry import Box
from ..images.notices import format_omitted_pages, format_padding
from ..images.photo import Padding
from ..protection.marks import NO_FACE_DETAIL, ProtectionWarning, WarningKind
from ..runtime.errors import HaaError
from ..storage.album_records import AlbumRecord, RecordWarning, RecordWarningCode
from .discovery import SourceFile

NOT_SAVED = "not saved"
COPIED = "copied unchanged"
ONE_PAGE_ONLY = "one page only"
PADDED = "with white borders"


class OutcomeStatus(StrEnum):
    """What a job did with a photo, in the order of the totals."""

    PROTECTED = "protected"
    NO_FACE = "no face"
    SKIPPED = "skipped"
    FAILED = "failed"
    HELD_BACK = "held back"
    UNTOUCHED = "untouched"
    NOT_PROTECTED = "not protected"


STATUS_TEXTS = {OutcomeStatus.SKIPPED: "skipped, as saved earlier", OutcomeStatus.HELD_BACK: "HELD BACK"}


class FaceMatch(StrEnum):
    """How a face relates to the people of the reference photos."""

    MATCHED = "matched"
    DOUBTFUL = "doubtful"
    UNIDENTIFIABLE = "unidentifiable"
    OTHER = "other"


MATCH_TEMPLATES = {
    FaceMatch.MATCHED: "{person}",
    FaceMatch.DOUBTFUL: "perhaps {person}",
    FaceMatch.UNIDENTIFIABLE: "too small or unclear to identify",
    FaceMatch.OTHER: "someone else",
}


@dataclass(frozen=True)
class FaceChoice:
    """One face of a photo, and whether it was chosen for protection.

    Attributes:
        box: The face, in the pixels of the saved file.
        is_chosen: False if a selection of people leaves it untouched.
        match: None if the job selects no people.
        person: The name of the reference person that it matches, or may match.
        similarity: Its highest cosine similarity to a reference photo.
    """

    box: Box
    is_chosen: bool = True
    match: FaceMatch | None = None
    person: str | None = None
    similarity: float | None = None

    def format_match(self) -> str:
        """Return who the face is taken to be, or an empty string if the job selects no people."""
        return MATCH_TEMPLATES[self.match].format(person=self.person) if self.match else ""


@dataclass(frozen=True)
class Outcome:
    """The result of an album job for one photo.

    Attributes:
        source: The original file.
        status: What the job did with it.
        summary: The measurements and warnings, or the cause of a failure.
        saved: The file in the output directory, if there is one.
        faces: Every face that was found. "Face 2" in a message is the second; the untouched ones come last.
        record: The stored record of the saved or held-back file.
        error: The cause of a failure, without a traceback.
        saved_name: The path of `saved` relative to the output directory.
        held_back: The private file of a photo that is too weak to be saved.
        earlier_name: For such a photo, the relative path of an earlier sound result that stays in the output.
        original_sha256: The SHA-256 of the original file; None if the photo failed.
        omitted_pages: The 1-based numbers of the original's other pages or frames, which are not saved.
        padding: The white borders that were added for a site.
    """

    source: SourceFile
    status: OutcomeStatus
    summary: str
    saved: Path | None = None
    faces: list[FaceChoice] = field(default_factory=list, repr=False)
    record: AlbumRecord | None = field(default=None, repr=False)
    error: HaaError | None = field(default=None, repr=False, compare=False)
    saved_name: str | None = None
    held_back: Path | None = None
    earlier_name: str | None = None
    original_sha256: str | None = field(default=None, repr=False)
    omitted_pages: tuple[int, ...] = ()
    padding: Padding = field(default_factory=Padding, repr=False)

    @classmethod
    def from_error(cls, source: SourceFile, error: HaaError) -> Self:
        """Return a failed outcome. It holds a copy of `error`, whose traceback would keep the pixels in memory."""
        detached_error = type(error)(str(error), code=error.code, **error.details)
        return cls(source, OutcomeStatus.FAILED, str(error), error=detached_error)

    @property
    def face_boxes(self) -> list[Box]:
        """The faces that were chosen for protection, in pixels."""
        return [face.box for face in self.faces if face.is_chosen]

    @property
    def is_shareable(self) -> bool:
        """Whether the output holds a protection or a requested copy of the photo; not a control's or a demo's file."""
        return self.saved is not None and self.record is not None and (self.record.is_protection or self.record.is_copy)

    @property
    def is_problem(self) -> bool:
        """Whether the photo failed or was held back."""
        return self.status in (OutcomeStatus.FAILED, OutcomeStatus.HELD_BACK)

    @property
    def needs_attention(self) -> bool:
        """Whether it is a problem or has a warning. An untouched photo is what the user asked for."""
        if self.faces and not self.face_boxes:
            return bool(self.saved and self._list_notices())
        return self.is_problem or bool(self.doubts)

    @property
    def doubts(self) -> list[str]:
        """The titles of the photo's warnings, without their causes, so that equal ones can be counted."""
        return list(dict.fromkeys(title for title, _ in self._list_warnings()))

    def format_details(self) -> str:
        """Return the summary, with a leading path of the original replaced by its name in the album."""
        path = str(self.source.path)
        if self.summary.startswith(path):
            return self.source.name + self.summary.removeprefix(path)
        return self.summary

    def format_names(self) -> str:
        """Return the original's name, and the name in the output if there is one, since the two can differ."""
        return f"{self.source.name} -> {self.saved_name}" if self.saved_name else self.source.name

    def format_outcome(self) -> str:
        """Return the status in a few words, with every warning but no score."""
        if self.status is OutcomeStatus.FAILED:
            return self.format_details()
        parts = [STATUS_TEXTS.get(self.status, self.status.value)]
        if self.faces:
            face_count = "1 face" if len(self.faces) == 1 else f"{len(self.faces)} faces"
            is_partial = 0 < len(self.face_boxes) < len(self.faces)
            parts.append(f"{len(self.face_boxes)} of {face_count}" if is_partial else face_count)
        parts += dict.fromkeys(message for _, message in self._list_warnings())
        if self.earlier_name:
            parts.append(f"its earlier result {self.earlier_name} stays")
        return ", ".join(parts)

    def format_line(self, verbose: bool = False) -> str:
        """Return one line that names the photo and contains no absolute output path; with its scores if `verbose`."""
        text = self.format_outcome()
        if self.status is OutcomeStatus.FAILED:
            return f"FAILED: {text}" if text.startswith(self.source.name) else f"FAILED: {self.source.name}: {text}"
        scores = f" [{self.summary}]" if verbose and self.summary else ""
        return f"{self.format_names()}: {text}{scores}"

    def serialize(self) -> dict[str, Any]:
        """Return the outcome as JSON data."""
        warnings = self.record.warnings if self.record else ()
        return {
            "name": self.source.name,
            "status": self.status,
            "saved_name": self.saved_name,
            "held_back": self.held_back and str(self.held_back),
            "is_copy": bool(self.record and self.record.is_copy),
            "omitted_pages": self.omitted_pages,
            "padding": self.padding._asdict(),
            "faces": [vars(face) for face in self.faces],
            "warnings": [warning.model_dump() for warning in warnings],
            "error": self.error and {"code": self.error.code and self.error.code.value, "message": str(self.error)},
            "scores": self.record.scores if self.record else {},
        }

    def __str__(self) -> str:
        return self.format_line()

    def _list_warnings(self) -> list[tuple[str, str]]:
        """Return the title and the full text of each warning."""
        if self.record is None:
            warnings = [] if self.status is OutcomeStatus.FAILED else [(NOT_SAVED, NOT_SAVED)]
        elif self.record.is_copy:
            warnings = [(COPIED, COPIED)]
        else:
            warnings = list(map(self._format_warning, self.record.warnings))
        return warnings + self._list_notices()

    def _list_notices(self) -> list[tuple[str, str]]:
        notices = []
        if self.omitted_pages:
            notices.append((ONE_PAGE_ONLY, format_omitted_pages(self.omitted_pages)))
        if any(self.padding) and self.record:
            notices.append((PADDED, format_padding(self.padding)))
        return notices

    def _format_warning(self, warning: RecordWarning) -> tuple[str, str]:
        if warning.code is RecordWarningCode.NO_FACE and self.status is OutcomeStatus.NO_FACE:
            return NO_FACE_DETAIL, NO_FACE_DETAIL  # The rest of the title would repeat the status.
        return ProtectionWarning(WarningKind(warning.code)).title, warning.message
