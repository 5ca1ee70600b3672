"""The models that a loss term requires. A job resolves, downloads and loads only those."""

import operator
import os
from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce
from typing import Protocol

# A path, or the name of an entry in models.json.
ModelChoice = str | os.PathLike[str]
# As an encoder choice: the autoencoder of the checkpoint.
CHECKPOINT = "checkpoint"
# The catalog entry that CHECKPOINT resolves to if there is no checkpoint. SD 1.x and 2.x share its encoder.
FALLBACK_CHECKPOINT_ENCODER = "sd"
# How the command line and widgets spell None.
NO_MODEL = "none"
# The recognisers that face swappers and identity adapters use.
FACE_SWAP_RECOGNIZERS = ("recognizer", "glintr100")


@dataclass(frozen=True)
class Needs:
    """The models that a term requires. `a | b` is the union.

    Attributes:
        denoiser: The checkpoint's denoiser, with its autoencoder and text encoder.
        denoiser_features: The activations of the denoiser's last block.
        image_reward: The reward model for whole images.
        face_reward: The reward model for face crops.
        encoders: The default encoders; `Models.encoders` overrides them.
        recognizers: The default face recognisers; `Models.protecting_recognizer` overrides them.
    """

    denoiser: bool = False
    denoiser_features: bool = False
    image_reward: bool = False
    face_reward: bool = False
    encoders: tuple[ModelChoice, ...] = ()
    recognizers: tuple[ModelChoice, ...] = ()

    def __or__(self, other: "Needs") -> "Needs":
        return Needs(
            denoiser=self.denoiser or other.denoiser,
            denoiser_features=self.denoiser_features or other.denoiser_features,
            image_reward=self.image_reward or other.image_reward,
            face_reward=self.face_reward or other.face_reward,
            encoders=tuple(dict.fromkeys(self.encoders + other.encoders)),
            recognizers=tuple(dict.fromkeys(self.recognizers + other.recognizers)),
        )

    def without_denoiser(self) -> "Needs":
        """Return the needs of a method whose denoiser and reward terms are replaced by a term on `CHECKPOINT`."""
        if not self.denoiser:
            return self
        return Needs(encoders=(CHECKPOINT,)) | Needs(encoders=self.encoders, recognizers=self.recognizers)


class HasNeeds(Protocol):
    """A term or a method."""

    @property
    def needs(self) -> Needs: ...


def merge_needs(needs: Iterable[Needs]) -> Needs:
    """Return the union, with encoders and recognisers in order of first occurrence."""
    return reduce(operator.or_, needs, Needs())


# The needs of the default preset, which this layer cannot import.
DEFAULT_NEEDS = Needs(
    denoiser=True, image_reward=True, face_reward=True, encoders=("sdxl",), recognizers=FACE_SWAP_RECOGNIZERS
)
