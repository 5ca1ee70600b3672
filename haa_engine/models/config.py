"""Which model fills each role. Nothing here reads a model file."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

from .catalog.store import ModelStore
from .needs import CHECKPOINT, FALLBACK_CHECKPOINT_ENCODER, NO_MODEL, HasNeeds, ModelChoice, Needs


@dataclass(frozen=True)
class ModelConfig:
    """The model for each role, as a path or a name in models.json.

    Attributes:
        checkpoint: The diffusion model, as a single file or a diffusers directory. With None or "none", protection
            loads no denoiser and no reward model, and targets the autoencoder `sd`; fine-tuning is unavailable.
        image_reward: The reward model for whole images.
        face_reward: The reward model for face crops. None uses `image_reward`.
        detector: The face detector. With None, the caller supplies the faces.
        recognizer: The face recognisers of a verification. The first scores generated images, and all of them
            simulate face swappers. With None, nothing is measured.
        store: The directories in which catalog names are looked up.
        protecting_recognizer: Overrides the recognisers of the identity terms. None keeps each term's own.
        encoders: Overrides the encoders of the encoder terms. None keeps each term's own, and an empty list
            leaves only the checkpoint's.
        dino: The DINOv2 model. With None, no fine-tuning attack gets the verdict "protected".
    """

    checkpoint: ModelChoice | None = "sd15"
    image_reward: ModelChoice = "imagereward"
    face_reward: ModelChoice | None = None
    detector: ModelChoice | None = "detector"
    recognizer: ModelChoice | Sequence[ModelChoice] | None = "judge"
    store: ModelStore = field(default_factory=ModelStore.from_environment)
    protecting_recognizer: ModelChoice | Sequence[ModelChoice] | None = None
    encoders: ModelChoice | Sequence[ModelChoice] | None = None
    dino: ModelChoice | None = "dino"

    def __post_init__(self) -> None:
        if self.checkpoint == NO_MODEL:
            object.__setattr__(self, "checkpoint", None)

    def resolve_needs(self, needs: Needs, uses_denoiser: bool) -> Needs:
        """Apply the overrides `protecting_recognizer` and `encoders` to `needs`.

        Args:
            needs: What a term or a method requires by default.
            uses_denoiser: Whether the job loads the denoiser. If so, the checkpoint's encoder stays a target.
                It also does without a checkpoint, where its terms replace the denoiser's.
        """
        recognizers = to_unique_tuple(self.protecting_recognizer)
        if needs.recognizers and recognizers:
            needs = replace(needs, recognizers=recognizers)
        if needs.encoders and self.encoders is not None:
            encoders = to_unique_tuple(self.encoders)
            replaces_denoiser = self.checkpoint is None and CHECKPOINT in needs.encoders
            if uses_denoiser or replaces_denoiser or not encoders:
                if self.checkpoint is None:  # CHECKPOINT then stands for this encoder, which must not run twice.
                    encoders = tuple(encoder for encoder in encoders if encoder != FALLBACK_CHECKPOINT_ENCODER)
                encoders = to_unique_tuple([CHECKPOINT, *encoders])
            needs = replace(needs, encoders=encoders)
        return needs

    def drop_unused_encoders(self, method: HasNeeds) -> Self:
        """Clear `encoders` if `method` has no encoder term, so that one configuration can serve several methods."""
        return self if method.needs.encoders else replace(self, encoders=None)


def to_unique_tuple(choices: ModelChoice | Sequence[ModelChoice] | None) -> tuple[ModelChoice, ...]:
    """Normalise None, one choice or a sequence of choices to a tuple without duplicates."""
    if choices is None:
        return ()
    if isinstance(choices, Sequence) and not isinstance(choices, str):
        return tuple(dict.fromkeys(choices))
    return (choices,)
