"""A protected photo with its measurements and warnings."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

from ..images.difference import PixelDifference, measure_difference
from ..images.photo import Photo
from ..models.face.detection import Face
from ..models.face.thresholds import SAME_PERSON_SIMILARITY
from .losses.base import Score, TargetThreat
from .losses.reward import FaceReward, ImageReward
from .marks import ProtectionWarning, WarningKind, WeaknessCause, format_weakness
from .method import Method
from .scoring import PhotoScores, find_decisive_term
from .similarity_meter import FaceSimilarities, SimilarityMeter, get_max_similarity

# The smallest budget of any preset is 4.
MIN_CHANGE_LEVELS = 3
COMPRESSION_NAMES = {".jpg": "JPEG", ".jpeg": "JPEG", ".webp": "WebP"}

NOT_REDETECTED_CAVEAT = "checked only at the given faces, because there is no detector"


@dataclass(frozen=True)
class Scores:
    """The main scores of a photo. Each is None if the method has no such term, or the photo has no face.

    Attributes:
        image: The raw image reward; higher means better looking.
        face: The raw reward of the largest face.
        identity: The highest cosine similarity of any face's pixels under any of the job's recognizers.
    """

    image: float | None
    face: float | None
    identity: float | None


@dataclass(frozen=True)
class ScoreChange:
    """One term's score on one view, before and after protection. `face_index` is 0 for a photo with no face.

    If `is_decisive`, an insufficient change makes the photo too weak, whatever the other scores are. If `is_posted`,
    the view was posted before it was scored.
    """

    label: str
    score: Score
    face_index: int
    before: float
    after: float
    is_decisive: bool = False
    is_posted: bool = False

    @property
    def shortfall(self) -> float:
        """The fraction of the required improvement that is missing; 0 for a sufficient change."""
        if self.is_sufficient:
            return 0
        required = self.score.compute_required_improvement(self.before, self.is_posted)
        return 1 - self.score.compute_improvement(self.before, self.after) / required if required else 1

    @property
    def is_sufficient(self) -> bool:
        return self.score.is_sufficient(self.before, self.after, self.is_posted)

    def __str__(self) -> str:
        text = f"{self.label} {self.before:+.2f} to {self.after:+.2f}"
        if self.score.compute_improvement(self.before, self.after) > 0:
            return text
        return f"{text} (DID NOT RISE)" if self.score.increases else f"{text} (DID NOT FALL)"


@dataclass(frozen=True)
class Protected:
    """The result for one photo. A photo without a warning can still be unprotected; only `haa verify` tests that.

    Attributes:
        photo: The protected photo. If it is too weak, its provenance says so, and `save_photo` refuses it.
        original: The clean photo.
        faces: The faces to protect, largest first, followed by any omitted ones.
        method: The method that was applied.
        change: The pixel difference from `original`.
        score_changes: The terms' own scores.
        clean_likenesses: For each face in `original`, its cosine similarity to its identity, by recognizer name.
        likenesses: The same for `photo`.
        posted_likenesses: The same for `photo` after a downscale to 1080 pixels wide and JPEG at quality 75.
        is_demo: Whether the job used the demo's model.
        untouched_faces: The faces that the caller excluded from the protection.
        omitted_face_indices: The indices in `faces` of detected faces that the caller neither gave nor excluded.
        lossless_change: After `as_saved`, the value that `change` had before compression.
        compression: After `as_saved`, the name of the file's format, if its suffix tells.
    """

    photo: Photo
    original: Photo = field(repr=False)
    faces: list[Face]
    method: Method = field(repr=False)
    change: PixelDifference
    score_changes: list[ScoreChange]
    clean_likenesses: FaceSimilarities
    likenesses: FaceSimilarities
    posted_likenesses: FaceSimilarities
    _similarity_meter: SimilarityMeter = field(repr=False)
    is_demo: bool = False
    untouched_faces: Sequence[Face] = ()
    omitted_face_indices: Sequence[int] = ()
    lossless_change: PixelDifference | None = None
    compression: str = "lossy"

    def __post_init__(self) -> None:
        if (weakness := self.weakness) != self.photo.provenance.weakness:
            provenance = replace(self.photo.provenance, weakness=weakness)
            object.__setattr__(self, "photo", replace(self.photo, provenance=provenance))

    @property
    def is_redetected(self) -> bool:
        """Whether the likenesses also cover the faces as a detector finds and aligns them in the measured pixels."""
        return bool(self._similarity_meter.recognizers) and self._similarity_meter.detector is not None

    @property
    def largest_change_levels(self) -> int:
        """The L-infinity norm of the perturbation, in 8-bit levels."""
        return self.change.largest_change_levels

    @property
    def psnr_db(self) -> float:
        return self.change.psnr_db

    @property
    def before(self) -> Scores:
        """The scores of `original`."""
        values = {change.score: change.before for change in self._get_main_score_changes()}
        return _build_scores(values, self.clean_likenesses)

    @property
    def after(self) -> Scores:
        """The scores of `photo`."""
        values = {change.score: change.after for change in self._get_main_score_changes()}
        return _build_scores(values, self.likenesses)

    @property
    def caveat(self) -> str:
        """Display text that names what the method does not target and what the check did not cover, or empty."""
        caveats = [self.method.caveat]
        if self._similarity_meter.recognizers and not self.is_redetected:
            caveats.append(NOT_REDETECTED_CAVEAT)
        return "; ".join(filter(None, caveats))

    @property
    def disclaimer(self) -> str | None:
        """Display text for a demo or a control, which must not be treated as protected; otherwise None."""
        warning = self._find_disclaimer()
        return str(warning) if warning else None

    @property
    def warnings(self) -> list[ProtectionWarning]:
        """The disclaimer alone if there is one; otherwise a missing face and one weakness for each weak face."""
        if disclaimer := self._find_disclaimer():
            return [disclaimer]
        warnings = [] if self.faces else [ProtectionWarning(WarningKind.NO_FACE)]
        return warnings + self._find_weaknesses()

    @property
    def weakness(self) -> str | None:
        """Display text that names every weak face and says what to try; None unless the photo is too weak."""
        return format_weakness(self.warnings)

    @property
    def marks(self) -> list[str]:
        """The `warnings` as display text."""
        return [str(warning) for warning in self.warnings]

    @property
    def is_too_weak(self) -> bool:
        return any(warning.kind is WarningKind.TOO_WEAK for warning in self.warnings)

    def as_saved(self, saved: Photo) -> Self:
        """Return the result with `change` and the likenesses measured on `saved`, the decoded lossy file."""
        return replace(
            self,
            change=measure_difference(self.original, saved),
            lossless_change=self.lossless_change or self.change,
            compression=COMPRESSION_NAMES.get(saved.path.suffix.lower() if saved.path else "", "lossy"),
            likenesses=self._similarity_meter.measure(saved),
            posted_likenesses=self._similarity_meter.measure_posted(saved),
        )

    def summary(self) -> str:
        """Return one line with the photo's name, its warnings and its measurements."""
        return f"{self.photo.name}: {self.format_details()}"

    def format_change(self) -> str:
        """Return the pixel difference as display text, which names lossy compression if that enlarged it."""
        levels = (self.lossless_change or self.change).largest_change_levels
        if levels >= self.largest_change_levels:
            return str(self.change)
        return f"{self.change} ({levels} levels are from the protection, the rest from {self.compression} compression)"

    def format_details(self) -> str:
        """Return the summary without the photo's name."""
        face_count = len(self.faces)
        parts = self.marks
        if face_count:
            parts.append("1 face" if face_count == 1 else f"{face_count} faces")
        parts.append(self.format_change())
        parts += [str(change) for change in self._get_main_score_changes()]
        for index, similarities in enumerate(self.likenesses):
            subject = f"similarity of face {index + 1}" if face_count > 1 else "similarity"
            for name, after in similarities.items():
                before = self.clean_likenesses[index][name]
                posted = self.posted_likenesses[index][name]
                parts.append(
                    f"{subject} in the saved pixels ({name}) {before:+.2f} to {after:+.2f} ({posted:+.2f} posted)"
                )
        details = ", ".join(parts)
        if self.caveat and not self.disclaimer:
            details += f"; {self.caveat}"
        return details

    def _get_main_score_changes(self) -> list[ScoreChange]:
        return [change for change in self.score_changes if change.face_index == 0]

    def _find_disclaimer(self) -> ProtectionWarning | None:
        if self.is_demo:
            return ProtectionWarning(WarningKind.DEMO)
        if self.method.is_control:
            return ProtectionWarning(WarningKind.CONTROL)
        return None

    def _find_weaknesses(self) -> list[ProtectionWarning]:
        """Return a warning for each weak face or, if there is none, at most one for the whole photo."""
        face_indices = range(len(self.faces)) or [None]
        if weaknesses := list(filter(None, map(self._find_face_weakness, face_indices))):
            return weaknesses
        if self.score_changes and not any(change.is_sufficient for change in self.score_changes):
            return [ProtectionWarning(WarningKind.TOO_WEAK, WeaknessCause.ALL_SCORES)]
        if (
            min(self.largest_change_levels, (self.lossless_change or self.change).largest_change_levels)
            < MIN_CHANGE_LEVELS
        ):
            return [ProtectionWarning(WarningKind.TOO_WEAK, WeaknessCause.SMALL_CHANGE)]
        return []

    def _find_face_weakness(self, face_index: int | None) -> ProtectionWarning | None:
        """`face_index` is None for the frame of a photo with no face."""
        kind = WarningKind.TOO_WEAK
        if face_index in self.omitted_face_indices:
            return ProtectionWarning(kind, WeaknessCause.FACE_OMITTED, face_index)
        for change in self.score_changes:
            if change.face_index == (face_index or 0) and change.is_decisive and not change.is_sufficient:
                return ProtectionWarning(kind, WeaknessCause.DECISIVE_SCORE, face_index, change.label)
        if face_index is not None and TargetThreat.FACE_SWAP in self.method.threats:
            if _is_recognized(self.likenesses[face_index]):
                return ProtectionWarning(kind, WeaknessCause.FACE_RECOGNIZED, face_index)
            if _is_recognized(self.posted_likenesses[face_index]):
                return ProtectionWarning(kind, WeaknessCause.FACE_RECOGNIZED_AFTER_POSTING, face_index)
        return None


def build_score_changes(method: Method, before: PhotoScores, after: PhotoScores) -> list[ScoreChange]:
    """Pair the results of `score_photo` for the clean and the protected photo."""
    terms = method.active_terms
    decisive_index = find_decisive_term(terms)
    changes = []
    for face_index, clean_scores in before.items():
        for key, clean_value in clean_scores.items():
            score = terms[key.term_index].score or Score(key.label)
            is_decisive = key.term_index == decisive_index
            values = clean_value, after[face_index][key]
            changes.append(ScoreChange(key.label, score, face_index, *values, is_decisive, method.viewing.posting))
    return changes


def _is_recognized(similarities: dict[str, float]) -> bool:
    return not all(value < SAME_PERSON_SIMILARITY for value in similarities.values())  # NaN counts as recognized.


def _build_scores(values: dict[Score, float], similarities: FaceSimilarities) -> Scores:
    return Scores(values.get(ImageReward.score), values.get(FaceReward.score), get_max_similarity(similarities))
