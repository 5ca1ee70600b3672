"""The sentences of verdicts, as templates whose fields come from the evidence.

A summary uses no technical term and no setting. The measurements and the attack's settings belong in the details.
"""

from typing import NamedTuple

from .verdict_kinds import VerdictCaveat, VerdictReason


class VerdictTemplate(NamedTuple):
    summary: str
    details: str = ""


REASON_TEMPLATES = {
    VerdictReason.NOT_RUN: VerdictTemplate("This run says nothing about it."),
    VerdictReason.DEMO_MODEL: VerdictTemplate(
        "This shows how the method works, and protects nothing real.",
        "A tiny model was fine-tuned on four photos of a synthetic person, once clean and once protected.",
    ),
    VerdictReason.NO_RECOGNIZER: VerdictTemplate(
        "The forgeries were not compared with the person's face, so this test says nothing about the protection.",
        "{attack} was not judged, since no recogniser was given.",
    ),
    VerdictReason.CONTROL_NOT_LEARNED: VerdictTemplate(
        "The test could not forge this face even from the unprotected photos, so it says nothing about the protection.",
        "{attack} did not clearly learn the face from the clean photos (similarity {clean}). "
        "Try more steps or samples, or a closer crop of the face.",
    ),
    VerdictReason.GAIN_RETAINED: VerdictTemplate(
        "An image generator can still learn this face from the protected photos.", "{attack} gave {similarities}."
    ),
    VerdictReason.TOO_FEW_SAMPLES: VerdictTemplate(
        "The test made too few pictures to tell whether the protection works.",
        "{attack} gave {similarities}. Use more samples.",
    ),
    VerdictReason.GAIN_REDUCED: VerdictTemplate(
        "An image generator learned this face less well from the protected photos, but was not clearly stopped.",
        "{attack} gave {similarities}; {matches}.",
    ),
    VerdictReason.DINO_NOT_CONFIRMED: VerdictTemplate(
        "Face recognition rejects the forgeries from the protected photos, but a person may still see the likeness.",
        "{attack} gave {similarities}; {matches}. But {dino}.",
    ),
    VerdictReason.GAIN_REMOVED: VerdictTemplate(
        "In this test, an image generator learned this face from the original photos, but not from the protected "
        "ones. Other attacks may do better.",
        "{attack} gave {similarities}; {matches}; {dino}.",
    ),
    VerdictReason.NO_READABLE_FACE: VerdictTemplate(
        "No face could be read even from the unprotected photos, so this test says nothing about the protection."
    ),
    VerdictReason.STRONG_MATCH: VerdictTemplate(
        "A face-swapping app can still use these photos.{faces}", "At worst, {reading}.{scope}"
    ),
    VerdictReason.ALL_JUDGES_TARGETED: VerdictTemplate(
        "The photos were checked only with face recognition that they were, or may have been, made to fool. "
        "That is no evidence of protection against other face-swapping apps.",
        "At worst, {reading}. A recogniser that the protection aimed at speaks only for swappers that use that very "
        "network, and no other was tried.",
    ),
    VerdictReason.WEAK_MATCH: VerdictTemplate(
        "A face-swapping app gets a weaker likeness from these photos, but some remains.{faces}",
        "At worst, {reading}.{scope}",
    ),
    VerdictReason.NO_MATCH: VerdictTemplate(
        "None of the face recognition that was tried can tell who is in these photos. Other apps may do better.",
        "At worst, {reading}.",
    ),
}
# The fields are the texts before the caveat.
CAVEAT_TEMPLATES = {
    VerdictCaveat.JUDGE_TARGETED: VerdictTemplate(
        "These photos were made to fool the face recognition that judged them, so this is no evidence of protection.",
        "Verify with another recogniser. By its own account: {summary} {details}",
    ),
    VerdictCaveat.TARGET_UNKNOWN: VerdictTemplate(
        "{summary} This holds only if the photos were not made to fool the face recognition that judged them, "
        "which this computer has no record of.",
        "{details}",
    ),
    VerdictCaveat.OTHER_FACES_UNTESTED: VerdictTemplate(
        "{summary} It tested only the main person, not the other faces.", "{details}"
    ),
    VerdictCaveat.ORDER_UNCHECKED: VerdictTemplate(
        "{summary} The order of the two sets is unchecked: this computer has no record of which one is protected.",
        "{details}",
    ),
}

_EDITOR_RISK = "An AI image editor can forge a face from one photo, and this run did not try one."
# By whether the protection aimed at editors.
EDITING_TEMPLATES = {
    True: VerdictTemplate(f"{_EDITOR_RISK} The protection aimed at editors, but its effect on them is unmeasured."),
    False: VerdictTemplate(f"{_EDITOR_RISK} The protection did not aim at editors."),
    None: VerdictTemplate(f"{_EDITOR_RISK} Whether the protection aimed at editors is unknown."),
}
