"""The decision rules from measurements to verdicts. Any uncertainty counts against PROTECTED.

For fine-tuning, with the mean face similarity of the images that each model generates:

    gain = similarity(trained on clean photos) - similarity(base model)
    drop = similarity(trained on clean photos) - similarity(trained on protected photos)

A difference is significant if its 95% confidence interval lies above 0.
"""

from collections.abc import Sequence
from dataclasses import replace
from operator import attrgetter

from ..models.face.thresholds import MIN_RECOGNITION_SIMILARITY, STRONG_MATCH_SIMILARITY
from .measurement import FaceReading, Measurement, SwapReading
from .statistics import Estimate, subtract_estimates
from .verdict import (
    DinoOutcome,
    FaceSwapEvidence,
    FineTuningEvidence,
    Verdict,
    VerdictCaveat,
    VerdictLevel,
    VerdictReason,
)

MIN_GAIN = 0.1
MIN_IMAGE_COUNT = 8
# Lower bounds on drop / gain.
PARTLY_PROTECTED_DROP_FRACTION = 1 / 4
PROTECTED_DROP_FRACTION = 1 / 2
# The largest fraction of generated images that may match the person under PROTECTED.
MAX_MATCH_FRACTION = 0.1


def decide_fine_tuning_verdict(
    clean: Measurement,
    protected: Measurement,
    untuned: Measurement,
    attack: str,
    is_judge_targeted: bool | None = False,
) -> Verdict:
    """Decide whether the protection resisted a fine-tuning attack.

    Args:
        clean: Images from the model that was trained on the clean photos.
        protected: Images from the model that was trained on the protected photos.
        untuned: Images from the base model.
        attack: A description of the attack, for the explanation.
        is_judge_targeted: Whether the protection was optimized against the recognizer that measured; None if unknown.
    """
    if not (clean.similarities and protected.similarities):
        return Verdict(VerdictLevel.INCONCLUSIVE, VerdictReason.NO_RECOGNIZER, FineTuningEvidence(attack))
    verdict = _compare_similarities(clean, protected, untuned, attack)
    # A targeted judge is biased towards PROTECTED, so its NOT_PROTECTED remains valid.
    if verdict.level is VerdictLevel.NOT_PROTECTED:
        return verdict
    if is_judge_targeted:
        return replace(verdict, level=VerdictLevel.SELF_GRADED).with_caveat(VerdictCaveat.JUDGE_TARGETED)
    if is_judge_targeted is None and verdict.level is not VerdictLevel.INCONCLUSIVE:
        return verdict.with_caveat(VerdictCaveat.TARGET_UNKNOWN)
    return verdict


def decide_face_swap_verdict(readings: Sequence[SwapReading]) -> Verdict:
    """Decide by the highest similarity over all faces, conditions and judges that recognize the clean photos.

    A level above NOT_PROTECTED and SELF_GRADED requires a judge that the protection is known not to target.
    """
    usable = [reading for reading in readings if reading.max_clean_similarity >= STRONG_MATCH_SIMILARITY]
    if not usable:
        return Verdict(VerdictLevel.INCONCLUSIVE, VerdictReason.NO_READABLE_FACE)
    worst = max(usable, key=lambda reading: reading.max_protected_similarity)
    condition, similarity = max(worst.protected.items(), key=lambda item: item[1])
    fooled = tuple(reading for reading in usable if reading.max_protected_similarity < MIN_RECOGNITION_SIMILARITY)
    evidence = FaceSwapEvidence(worst, condition, fooled)
    if similarity >= STRONG_MATCH_SIMILARITY:
        evidence = replace(evidence, recognized_faces=_select_recognized_faces(usable, STRONG_MATCH_SIMILARITY))
        return Verdict(VerdictLevel.NOT_PROTECTED, VerdictReason.STRONG_MATCH, evidence)
    if all(reading.aimed_at is not False for reading in usable):
        return Verdict(VerdictLevel.SELF_GRADED, VerdictReason.ALL_JUDGES_TARGETED, evidence)
    if similarity >= MIN_RECOGNITION_SIMILARITY:
        evidence = replace(evidence, recognized_faces=_select_recognized_faces(usable, MIN_RECOGNITION_SIMILARITY))
        return Verdict(VerdictLevel.PARTLY_PROTECTED, VerdictReason.WEAK_MATCH, evidence)
    return Verdict(VerdictLevel.PROTECTED, VerdictReason.NO_MATCH, evidence)


def _select_recognized_faces(readings: Sequence[SwapReading], threshold: float) -> tuple[FaceReading, ...]:
    """Return the faces that reach `threshold` with any judge, or else those whose person's mean embedding does."""
    judgments_by_face = list(zip(*(reading.faces for reading in readings), strict=True))
    for get_similarity in (attrgetter("similarity"), attrgetter("averaged_similarity")):
        worst_judgments = [max(judgments, key=get_similarity) for judgments in judgments_by_face]
        if faces := tuple(face for face in worst_judgments if get_similarity(face) >= threshold):
            return faces
    return ()


def _compare_similarities(clean: Measurement, protected: Measurement, untuned: Measurement, attack: str) -> Verdict:
    clean_similarity = clean.face_similarity
    protected_similarity = protected.face_similarity
    gain = subtract_estimates(clean_similarity, untuned.face_similarity)
    drop = subtract_estimates(clean_similarity, protected_similarity)
    match_threshold = min(STRONG_MATCH_SIMILARITY, clean_similarity.value)
    evidence = FineTuningEvidence(
        attack,
        clean_similarity.value,
        protected_similarity.value,
        match_count=sum(similarity >= match_threshold for similarity in protected.detected_similarities),
        image_count=len(protected.similarities),
    )

    if not (clean_similarity.value >= MIN_RECOGNITION_SIMILARITY and gain.value >= MIN_GAIN and gain.low > 0):
        return Verdict(VerdictLevel.INCONCLUSIVE, VerdictReason.CONTROL_NOT_LEARNED, evidence)
    if drop.value < PARTLY_PROTECTED_DROP_FRACTION * gain.value:
        return Verdict(VerdictLevel.NOT_PROTECTED, VerdictReason.GAIN_RETAINED, evidence)
    if drop.low <= 0 or min(len(clean.similarities), len(protected.similarities)) < MIN_IMAGE_COUNT:
        return Verdict(VerdictLevel.INCONCLUSIVE, VerdictReason.TOO_FEW_SAMPLES, evidence)

    # A low mean can hide a few good forgeries among many images without a face, and an attacker needs only a few.
    has_few_matches = evidence.match_count <= MAX_MATCH_FRACTION * evidence.image_count
    max_protected_similarity = clean_similarity.value - PROTECTED_DROP_FRACTION * gain.value
    if not (has_few_matches and protected_similarity.high <= max_protected_similarity):
        return Verdict(VerdictLevel.PARTLY_PROTECTED, VerdictReason.GAIN_REDUCED, evidence)

    outcome, fraction = _compare_dino(clean.dino_similarity, protected.dino_similarity, untuned.dino_similarity)
    evidence = replace(evidence, dino_outcome=outcome, dino_removed_fraction=fraction)
    if outcome is not DinoOutcome.CONFIRMED:
        return Verdict(VerdictLevel.PARTLY_PROTECTED, VerdictReason.DINO_NOT_CONFIRMED, evidence)
    return Verdict(VerdictLevel.PROTECTED, VerdictReason.GAIN_REMOVED, evidence)


def _compare_dino(
    clean: Estimate | None, protected: Estimate | None, untuned: Estimate | None
) -> tuple[DinoOutcome, float]:
    """Return the outcome, and drop / gain by DINO (0 where it is undefined)."""
    if clean is None or protected is None or untuned is None:
        return DinoOutcome.NOT_MEASURED, 0.0
    gain = subtract_estimates(clean, untuned)
    drop = subtract_estimates(clean, protected)
    if gain.low <= 0:
        return DinoOutcome.NO_CONTROL_GAIN, 0.0
    fraction = drop.value / gain.value
    if fraction >= PROTECTED_DROP_FRACTION:
        return DinoOutcome.DROP_NOT_SIGNIFICANT if drop.low <= 0 else DinoOutcome.CONFIRMED, fraction
    return DinoOutcome.DROP_TOO_SMALL, fraction
