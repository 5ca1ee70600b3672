"""The result of `verify_photos`."""

from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

from ..fine_tuning.config import Recipe, Sampling
from ..images.photo import Pixels
from .fine_tuning_attack import Trial
from .measurement import FaceReading, SwapReading
from .transforms import Edit
from .verdict import FaceSwapEvidence, Verdict, VerifiedThreat, format_details, format_headlines
from .visibility import Visibility

NEVER_TESTED = (
    "Image editors, which forge a face from one reference photo with no training.",
    "A forger who finds clean photos of you elsewhere, or has a model redraw these.",
    "Swappers and adapters that read faces with other networks, and closed services.",
)


@dataclass(frozen=True)
class Verification:
    """The verdicts of one evaluation, with their measurements and settings.

    Attributes:
        threats: A verdict for each threat, which is NOT_TESTED if its attack did not run.
        clean: Fine-tuning on the clean photos. All three trials are empty for the attack `swap`.
        protected: Fine-tuning on the protected photos.
        untuned: The base model.
        swaps: The face swap attack's reading for each judge.
        visibility: A row for each photo.
        notes: What was not measured and why, for display.
        recipe: The requested attack.
        sampling: What was generated.
        edits: The edits that preceded the attack.
        seed: The seed of edits, training and sampling.
        model_names: The model file for each role.
        face_images: An image of each protected face, in the order of `SwapReading.faces`.
        date: When the evaluation finished.
        photo_paths: The files of the clean and the protected photos that were read from one.
    """

    threats: dict[VerifiedThreat, Verdict]
    clean: Trial
    protected: Trial
    untuned: Trial
    swaps: list[SwapReading]
    visibility: list[Visibility]
    notes: list[str]
    recipe: Recipe
    sampling: Sampling
    edits: list[Edit]
    seed: int
    model_names: dict[str, str]
    date: datetime = field(default_factory=lambda: datetime.now().astimezone())
    face_images: list[Pixels] = field(default_factory=list, repr=False)
    photo_paths: list[Path] = field(default_factory=list, repr=False)

    @property
    def threat(self) -> VerifiedThreat:
        """The threat of the requested attack."""
        return VerifiedThreat.FINE_TUNING if self.recipe.requires_training else VerifiedThreat.FACE_SWAP

    @property
    def verdict(self) -> Verdict:
        """The verdict for the requested attack."""
        return self.threats[self.threat]

    @property
    def trials(self) -> dict[str, Trial]:
        return {"clean": self.clean, "protected": self.protected, "untuned": self.untuned}

    @property
    def not_tested(self) -> list[str]:
        """The attacks that the verdicts do not cover, as sentences."""
        if self.recipe.requires_training:
            sentences = ["Other models, trainers and edits than those named."]
        else:
            sentences = ["Any fine-tuning."]
        if not self.swaps:
            sentences.append("Any face swap.")
        return [*sentences, *NEVER_TESTED]

    def list_verdicts(self) -> list[tuple[VerifiedThreat, Verdict]]:
        """Return each threat with its verdict, the requested one first."""
        return sorted(self.threats.items(), key=lambda item: item[0] != self.threat)

    def headlines(self) -> list[str]:
        """Return a line in plain words for each threat, the requested one first."""
        return format_headlines(dict(self.list_verdicts()))

    def list_recognized_faces(self) -> list[tuple[FaceReading, Pixels]]:
        """Return the faces that decided a failed face swap verdict, each with its image."""
        evidence = self.threats[VerifiedThreat.FACE_SWAP].evidence
        if not isinstance(evidence, FaceSwapEvidence):
            return []
        # Two photos can have the same name, so a face is found by identity and not by its label.
        images = {
            id(face): image
            for reading in self.swaps
            for face, image in zip(reading.faces, self.face_images, strict=True)
        }
        return [(face, images[id(face)]) for face in evidence.recognized_faces]

    def format_lines(self) -> list[str]:
        """Return the measurements, the notes and the verdicts' details as lines of text."""
        lines = [
            f"{label}: {'; '.join(trial.measurement.format_lines())}"
            for label, trial in self.trials.items()
            if trial.images
        ]
        lines += [f"swapper with {reading}" for reading in self.swaps]
        lines += [str(row) for row in self.visibility]
        return lines + self.notes + format_details(self.threats)
