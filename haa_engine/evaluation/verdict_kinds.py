"""The rules and caveats that a verdict can cite. `verdict_text.py` has a template for each."""

from enum import StrEnum


class VerdictReason(StrEnum):
    """The rule that decided a verdict."""

    NOT_RUN = "not_run"
    DEMO_MODEL = "demo_model"

    # Fine-tuning. The gain is the similarity after training on the clean photos minus that of the base model.
    NO_RECOGNIZER = "no_recognizer"
    CONTROL_NOT_LEARNED = "control_not_learned"
    GAIN_RETAINED = "gain_retained"
    TOO_FEW_SAMPLES = "too_few_samples"
    GAIN_REDUCED = "gain_reduced"
    DINO_NOT_CONFIRMED = "dino_not_confirmed"
    GAIN_REMOVED = "gain_removed"

    # Face swap.
    NO_READABLE_FACE = "no_readable_face"
    STRONG_MATCH = "strong_match"
    ALL_JUDGES_TARGETED = "all_judges_targeted"
    WEAK_MATCH = "weak_match"
    NO_MATCH = "no_match"


class VerdictCaveat(StrEnum):
    """A limit on what a verdict shows."""

    JUDGE_TARGETED = "judge_targeted"
    TARGET_UNKNOWN = "target_unknown"
    OTHER_FACES_UNTESTED = "other_faces_untested"
    ORDER_UNCHECKED = "order_unchecked"
