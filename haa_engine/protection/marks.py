"""Warnings on a protected photo. Logic reads the enums; `str()` renders the documented text."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum


class WarningKind(StrEnum):
    """The values are stable identifiers."""

    DEMO = "demo"
    CONTROL = "control"
    NO_FACE = "no_face"
    TOO_WEAK = "too_weak"


class WeaknessCause(StrEnum):
    """Why a photo is marked `WarningKind.TOO_WEAK`. The values are stable identifiers."""

    DECISIVE_SCORE = "decisive_score"
    FACE_RECOGNIZED = "face_recognized"
    FACE_RECOGNIZED_AFTER_POSTING = "face_recognized_after_posting"
    FACE_OMITTED = "face_omitted"
    ALL_SCORES = "all_scores"
    SMALL_CHANGE = "small_change"


NO_FACE_DETAIL = "whole-frame protection only"
_LABELS = {
    WarningKind.DEMO: "A DEMO",
    WarningKind.CONTROL: "A CONTROL",
    WarningKind.NO_FACE: "NO FACE FOUND",
    WarningKind.TOO_WEAK: "TOO WEAK",
}
_CAUSE_TEMPLATES = {
    WeaknessCause.DECISIVE_SCORE: "the {score_label} of {subject} hardly moved",
    WeaknessCause.FACE_RECOGNIZED: "{subject} is still recognised",
    WeaknessCause.FACE_RECOGNIZED_AFTER_POSTING: "{subject} is recognised again after posting",
    WeaknessCause.FACE_OMITTED: "{subject} is not among the given faces",
    WeaknessCause.ALL_SCORES: "no score moved far",
    WeaknessCause.SMALL_CHANGE: "the photo hardly changed",
}
_DEFAULT_ADVICE = "Try a larger budget or more steps."
_ADVICE_BY_CAUSE = {
    WeaknessCause.FACE_RECOGNIZED_AFTER_POSTING: (
        "Try a larger budget, or protect the photo at the size that you will post. Cover or crop out a very small face."
    ),
    WeaknessCause.FACE_OMITTED: "Give every face, or leave the faces to the detector.",
}


@dataclass(frozen=True)
class ProtectionWarning:
    """One warning on a protected photo.

    Attributes:
        kind: The category.
        cause: Set for `WarningKind.TOO_WEAK`.
        face_index: The 0-based index of the face, for causes that concern one face.
        score_label: The label of the score, for `WeaknessCause.DECISIVE_SCORE`.
    """

    kind: WarningKind
    cause: WeaknessCause | None = None
    face_index: int | None = None
    score_label: str | None = None

    @property
    def is_disclaimer(self) -> bool:
        """Whether the photo must not be treated as protected at all."""
        return self.kind in (WarningKind.DEMO, WarningKind.CONTROL)

    @property
    def label(self) -> str:
        """The shortest form, for a caption."""
        return _LABELS[self.kind]

    @property
    def title(self) -> str:
        """The text without its cause."""
        if self.is_disclaimer:
            return f"{self.label}, NOT A PROTECTION"
        if self.kind is WarningKind.NO_FACE:
            return f"{self.label}, {NO_FACE_DETAIL}"
        return self.label

    @property
    def advice(self) -> str:
        """Display text that says what to try; empty unless the warning has a cause."""
        return "" if self.cause is None else _ADVICE_BY_CAUSE.get(self.cause, _DEFAULT_ADVICE)

    def format_cause(self) -> str:
        """Return the cause as display text; empty if there is none."""
        if self.cause is None:
            return ""
        subject = "the photo" if self.face_index is None else f"face {self.face_index + 1}"
        return _CAUSE_TEMPLATES[self.cause].format(score_label=self.score_label, subject=subject)

    def __str__(self) -> str:
        return self.title if self.cause is None else f"{self.title} ({self.format_cause()})"


def format_weakness(warnings: Sequence[ProtectionWarning]) -> str | None:
    """Return one message with the cause of every `TOO_WEAK` warning and what to try; None if there is none."""
    weaknesses = [warning for warning in warnings if warning.kind is WarningKind.TOO_WEAK]
    if not weaknesses:
        return None
    causes = "; ".join(warning.format_cause() for warning in weaknesses)
    advice = " ".join(dict.fromkeys(warning.advice for warning in weaknesses))
    return f"{_LABELS[WarningKind.TOO_WEAK]} ({causes}). {advice}"
