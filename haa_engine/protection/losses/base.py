"""The base class of loss terms."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import TYPE_CHECKING, Any, ClassVar

from ...models.config import to_unique_tuple
from ...models.needs import Needs
from ...runtime.errors import InvalidArgumentError
from ...runtime.settings import get_settings, setting_field, validate_settings
from .source_files import hash_module_sources

if TYPE_CHECKING:
    from torch import Generator, Tensor

    from ..target_faces import TargetFace
    from .context import Batch

# The latest subclass of each name, so that redefining a class in a notebook replaces it.
DEFINED_TERM_TYPES: dict[str, type[Term]] = {}


class TargetThreat(StrEnum):
    """The threat that a loss term targets."""

    FINE_TUNING = "fine_tuning"
    FACE_SWAP = "face_swap"
    EDITING = "editing"


@dataclass(frozen=True)
class Score:
    """How to interpret the raw values that a term records with `Batch.record`.

    Attributes:
        label: The name in progress notes and summaries.
        increases: Whether protection raises the score; otherwise it lowers it.
        min_change: A sufficient improvement exceeds this.
        min_relative_change: A sufficient improvement also exceeds this fraction of the clean score's magnitude.
        min_posted_relative_change: Under a method with `posting`, it also exceeds this fraction.
    """

    label: str
    increases: bool = False
    min_change: float = 0.0
    min_relative_change: float = 0.0
    min_posted_relative_change: float = 0.0

    def compute_improvement(self, before: float, after: float) -> float:
        """Return the change, signed so that a positive value means more protection."""
        return after - before if self.increases else before - after

    def compute_required_improvement(self, before: float, is_posted: bool = False) -> float:
        """Return the highest threshold that applies."""
        fraction = max(self.min_relative_change, self.min_posted_relative_change if is_posted else 0)
        return max(self.min_change, fraction * abs(before))

    def is_sufficient(self, before: float, after: float, is_posted: bool = False) -> bool:
        """Return whether the improvement exceeds every threshold that applies."""
        return self.compute_improvement(before, after) > self.compute_required_improvement(before, is_posted)


@dataclass(frozen=True)
class Term(ABC):
    """One weighted term of the objective that PGD maximizes. Subclasses are frozen dataclasses.

    Attributes:
        name: The identifier in `term()`, flat settings, experiment files and cache keys. Built-in terms set it
            explicitly; the default is the class name in snake case.
        threat: The threat that the term targets.
        requires_face: Whether the term is zero on a view with no face.
        reads_decoded: Whether a term that needs the denoiser reads `Batch.decoded`. If so, gradient balancing
            counts its weight in the decoder's share.
        is_control: Whether the term is an experimental control.
        score: How to interpret the values that the term records, if it records any.
    """

    name: ClassVar[str]
    threat: ClassVar[TargetThreat] = TargetThreat.FINE_TUNING
    requires_face: ClassVar[bool] = False
    reads_decoded: ClassVar[bool] = True
    is_control: ClassVar[bool] = False
    score: ClassVar[Score | None] = None
    _source_hash: ClassVar[bytes | None] = None

    weight: float = setting_field(1.0, "The term's weight in the objective; 0 disables it.", 0, 1000)
    every: int = setting_field(
        1, "The term runs once in this many steps, with its weight multiplied by this number.", 1, 100, release=1
    )

    def __init_subclass__(cls) -> None:
        if not vars(cls).get("name"):
            cls.name = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", cls.__name__).lower()
        existing_type = DEFINED_TERM_TYPES.get(cls.name)
        if existing_type and existing_type.__module__.rpartition(".")[0] == __package__:
            raise InvalidArgumentError(
                f"The name '{cls.name}' of the term class {cls.__name__} is that of a built-in term. "
                "Rename the class, or set its `name`.",
                parameter="name",
                value=cls.name,
            )
        if cls.__module__.rpartition(".")[0] != __package__:
            # Hashed now, because an edit during a job must not give the loaded code's results the new code's key.
            cls._source_hash = hash_module_sources(cls.__module__)
        DEFINED_TERM_TYPES[cls.name] = cls

    def __post_init__(self) -> None:
        for setting_name, setting in get_settings(self).items():
            if not isinstance(setting.default, tuple):
                continue
            values = to_unique_tuple(getattr(self, setting_name))
            if not values:
                raise InvalidArgumentError(
                    f"{setting_name} of term '{self.name}' must not be empty.", parameter=setting_name, value=values
                )
            object.__setattr__(self, setting_name, values)
        validate_settings(self)

    @property
    def needs(self) -> Needs:
        """The models that the term reads. A job loads no others."""
        return Needs()

    @property
    def reads_face_pixels(self) -> bool:
        """Whether the term reads faces directly from the views, without a diffusion network."""
        return self.requires_face and not (self.needs.denoiser or self.needs.encoders)

    def draw(self, generator: Generator, faces: Sequence[TargetFace]) -> Any:
        """Sample the term's random values for one view, so that they do not depend on the micro-batch.

        Args:
            generator: The job's CPU generator.
            faces: The faces in the view, in view coordinates.

        Returns:
            Any value; it becomes this view's element of `Batch.drawn`.
        """
        return None

    @abstractmethod
    def __call__(self, batch: Batch) -> Tensor:
        """Return the unweighted value to maximize, of shape `[view]`, differentiable with respect to the views."""


def sample_seed(generator: Generator) -> int:
    """Sample the seed that `Batch.generate_noise` expects `Term.draw` to return."""
    import torch

    return int(torch.randint(2**62, (), generator=generator))
