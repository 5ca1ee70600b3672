"""Verdicts as data, and their rendering as text. `verdict_rules.py` decides them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from enum import StrEnum

from .measurement import FaceReading, SwapReading
from .verdict_kinds import VerdictCaveat as VerdictCaveat
from .verdict_kinds import VerdictReason as VerdictReason
from .verdict_text import CAVEAT_TEMPLATES, EDITING_TEMPLATES, REASON_TEMPLATES, VerdictTemplate


class VerifiedThreat(StrEnum):
    """The threats that a report names. A verdict on one says nothing about the others."""

    FINE_TUNING = "fine-tuning"
    FACE_SWAP = "face swap"
    EDITING = "image editors"


class VerdictLevel(StrEnum):
    """The outcome for one threat, from worst to best. Reports store the values."""

    NOT_PROTECTED = "not protected"
    PARTLY_PROTECTED = "partly protected"
    NOT_TESTED = "not tested"
    INCONCLUSIVE = "inconclusive"
    SELF_GRADED = "self-graded"
    DEMO = "demo"
    PROTECTED = "protected"


def get_worst_level(levels: Iterable[VerdictLevel]) -> VerdictLevel:
    """Return the worst of at least one level."""
    return min(levels, key=list(VerdictLevel).index)


class DinoOutcome(StrEnum):
    """Whether DINO confirms that the generated images lost the person's appearance."""

    NOT_MEASURED = "not_measured"
    NO_CONTROL_GAIN = "no_control_gain"
    DROP_TOO_SMALL = "drop_too_small"
    DROP_NOT_SIGNIFICANT = "drop_not_significant"
    CONFIRMED = "confirmed"


@dataclass(frozen=True)
class FineTuningEvidence:
    """The measurements behind a fine-tuning verdict. Those that its rule did not reach keep their defaults.

    Attributes:
        attack: A description of the attack, for display.
        clean_similarity: The mean face similarity after training on the clean photos.
        protected_similarity: The same after training on the protected photos.
        match_count: How many images generated from the protected photos match the person.
        image_count: How many were generated.
        dino_outcome: The result of the cross-check with DINO.
        dino_removed_fraction: The fraction of DINO's gain that the protection removed; may lie outside [0, 1].
    """

    attack: str
    clean_similarity: float = 0.0
    protected_similarity: float = 0.0
    match_count: int = 0
    image_count: int = 0
    dino_outcome: DinoOutcome = DinoOutcome.NOT_MEASURED
    dino_removed_fraction: float = 0.0

    def format_fields(self) -> dict[str, str]:
        """Return the placeholders of the explanation templates."""
        clean = f"{self.clean_similarity:.2f}"
        return {
            "attack": self.attack,
            "clean": clean,
            "similarities": f"similarity {self.protected_similarity:.2f}, against {clean} from the clean photos",
            "matches": f"{self.match_count} of {self.image_count} pictures still look like the person",
            "dino": self._format_dino_outcome(),
        }

    def _format_dino_outcome(self) -> str:
        if self.dino_outcome is DinoOutcome.NOT_MEASURED:
            return "DINO's file is absent, and without it nothing is called protected"
        if self.dino_outcome is DinoOutcome.NO_CONTROL_GAIN:
            return "DINO saw no clear gain even from the clean photos"
        if self.dino_removed_fraction <= 0:
            return "DINO's gain did not fall"
        drop = f"DINO's gain fell by {min(self.dino_removed_fraction, 1):.0%}"
        if self.dino_outcome is DinoOutcome.DROP_NOT_SIGNIFICANT:
            return f"{drop}, which is within chance for so few pictures"
        return drop


@dataclass(frozen=True)
class FaceSwapEvidence:
    """The measurements behind a face swap verdict.

    Attributes:
        worst_reading: The reading with the highest similarity on the protected photos.
        condition: The key of that similarity in the reading.
        fooled_readings: The readings that do not recognize the protected faces under any condition.
        recognized_faces: The faces that decided a verdict of NOT_PROTECTED or PARTLY_PROTECTED.
    """

    worst_reading: SwapReading
    condition: str
    fooled_readings: tuple[SwapReading, ...]
    recognized_faces: tuple[FaceReading, ...] = ()

    def format_fields(self) -> dict[str, str]:
        """Return the placeholders of the explanation templates."""
        reading = self.worst_reading
        fooled_labels = " or ".join(fooled.label for fooled in self.fooled_readings)
        face_labels = "; ".join(face.label for face in self.recognized_faces)
        return {
            "faces": f" Still recognised: {face_labels}." if face_labels else "",
            "reading": f"{reading.label} reads a similarity of {reading.protected[self.condition]:.2f} "
            f"({self.condition}), against {reading.clean[self.condition]:.2f} clean",
            "scope": f" It holds only against swappers that use {fooled_labels}." if fooled_labels else "",
        }


@dataclass(frozen=True)
class EditingEvidence:
    """What is known about image editors, which no verification runs.

    Attributes:
        aimed_at: Whether the protection of every photo targeted them; None if unknown.
    """

    aimed_at: bool | None


@dataclass(frozen=True)
class Verdict:
    """The outcome for one threat.

    Attributes:
        level: The outcome.
        reason: The rule that applied. If `caveats` has JUDGE_TARGETED, it is what the targeted judge concluded.
        evidence: The measurements behind `reason`, if it has any.
        caveats: Limits on what the verdict shows.
    """

    level: VerdictLevel
    reason: VerdictReason
    evidence: FineTuningEvidence | FaceSwapEvidence | EditingEvidence | None = None
    caveats: tuple[VerdictCaveat, ...] = ()

    @property
    def word(self) -> str:
        """The level as the documentation and reports spell it."""
        return self.level.value

    @property
    def summary(self) -> str:
        """The outcome and its caveats, in sentences for a lay reader."""
        return self._render_text().summary

    @property
    def details(self) -> str:
        """The attack's settings and the measurements; "" if there are none."""
        return self._render_text().details

    @property
    def explanation(self) -> str:
        """`summary`, followed by `details`."""
        return " ".join(self._render_text()).strip()

    def with_caveat(self, caveat: VerdictCaveat) -> "Verdict":
        return replace(self, caveats=(*self.caveats, caveat))

    def __str__(self) -> str:
        return f"{self.word.upper()}. {self.summary}"

    def _render_text(self) -> VerdictTemplate:
        if isinstance(self.evidence, EditingEvidence):
            text = EDITING_TEMPLATES[self.evidence.aimed_at]
        else:
            text = _fill_template(REASON_TEMPLATES[self.reason], self.evidence.format_fields() if self.evidence else {})
        for caveat in self.caveats:
            text = _fill_template(CAVEAT_TEMPLATES[caveat], text._asdict())
        return text


def _fill_template(template: VerdictTemplate, fields: dict[str, str]) -> VerdictTemplate:
    return VerdictTemplate(*(text.format_map(fields).strip() for text in template))


NOT_TESTED_VERDICT = Verdict(VerdictLevel.NOT_TESTED, VerdictReason.NOT_RUN)
DEMO_VERDICT = Verdict(VerdictLevel.DEMO, VerdictReason.DEMO_MODEL)


def format_headlines(verdicts: Mapping[VerifiedThreat, Verdict]) -> list[str]:
    """Return each threat's level and summary as a line."""
    return [f"{threat.capitalize()}: {verdict}" for threat, verdict in verdicts.items()]


def format_details(verdicts: Mapping[VerifiedThreat, Verdict]) -> list[str]:
    """Return a line for each verdict that has details."""
    return [f"Details ({threat}): {verdict.details}" for threat, verdict in verdicts.items() if verdict.details]
