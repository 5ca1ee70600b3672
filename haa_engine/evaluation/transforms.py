"""The edits that an attacker may apply before an attack: their names, ranges and syntax.

`transform_pipeline.py` applies them. This module does not import torch.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from ..fine_tuning.config import REALISTIC_ATTACK, SWAP_ATTACK
from ..runtime.errors import UnknownChoiceError
from ..runtime.settings import Setting
from .errors import InvalidEditError

# The default, meaning and range of each edit's value; None for an edit that takes no value.
EDIT_SETTINGS: dict[str, Setting | None] = {
    "jpeg": Setting(75.0, "quality", 1, 100),
    "blur": Setting(1.0, "sigma in pixels", 0.1, 50),
    "resize": Setting(0.5, "a factor up to 4, or the short side in pixels", 0.01, 8192),
    "crop": Setting(0.92, "share of each side kept", 0.1, 1),
    "flip": None,
    "noise": Setting(0.05, "deviation as a share of the range", 0.001, 1),
    "edge-filter": Setting(25.0, "strength in levels", 1, 255),
    "diffpure": Setting(100.0, "timestep; the checkpoint itself denoises", 10, 900),
    "face-crop": Setting(1.4, "side over the face's", 1, 10),
    "center-crop": None,
    "mix": Setting(1.0, "photos swapped for their clean originals", 1, 10_000),
    "defocus": Setting(3.0, "radius in pixels", 1, 50),
    "motion-blur": Setting(9.0, "length in pixels", 2, 100),
    "salt-pepper": Setting(0.05, "share of pixels", 0.001, 1),
    "rotation": Setting(20.0, "degrees", 1, 359),
    "occlusion": Setting(0.35, "share of the face covered, from the chin", 0.05, 1),
    "post": Setting(1080.0, "as a site serves it: at most this wide, and JPEG 75", 64, 8192),
    "reframe": Setting(1.7, "a face crop, framed anew for each photo; its usual side over the face's", 1.2, 10),
}
# Edits whose result depends on the seed.
RANDOM_EDITS = ("noise", "salt-pepper", "diffpure", "reframe")
# Edits that move faces. The face swap attack looks each face up by its position in the clean photo.
GEOMETRIC_EDITS = ("crop", "flip", "diffpure", "face-crop", "center-crop", "rotation", "reframe")
NO_EDITS = "none"
EDIT_HELP = "; ".join(
    f"{name}:{setting.default:g} ({setting.help})" if setting else name for name, setting in EDIT_SETTINGS.items()
)


@dataclass(frozen=True)
class Edit:
    """One image transform.

    Attributes:
        name: A key of `EDIT_SETTINGS`.
        value: Its parameter. None selects the default.

    Raises:
        InvalidArgumentError: The name is unknown, or the value is out of range or not accepted.
    """

    name: str
    value: float | None = None

    def __post_init__(self) -> None:
        if self.name not in EDIT_SETTINGS:
            raise UnknownChoiceError.from_choices("edit", self.name, EDIT_SETTINGS)
        if setting := EDIT_SETTINGS[self.name]:
            setting.validate(f"value of {self.name} ({setting.help})", self.amount)
        elif self.value is not None:
            raise InvalidEditError(
                f"The edit '{self.name}' takes no value, got {self.value}.", parameter="value", value=self.value
            )

    @classmethod
    def parse(cls, text: str) -> Self:
        """Parse NAME or NAME:VALUE."""
        name, separator, value_text = text.partition(":")
        try:
            value = float(value_text) if separator else None
        except ValueError:
            raise InvalidEditError(
                f"The value in the edit '{text}' is not a number such as 0.5.", parameter="value", value=value_text
            ) from None
        return cls(name.strip().lower().replace("centre", "center"), value)

    @property
    def amount(self) -> float:
        """`value`, or else the default; 0 for an edit that takes no value."""
        if self.value is not None:
            return self.value
        setting = EDIT_SETTINGS[self.name]
        return setting.default if setting else 0

    def __str__(self) -> str:
        return f"{self.name}:{self.amount:g}" if EDIT_SETTINGS[self.name] else self.name


POSTING_EDITS = (Edit("post"),)
DEFAULT_EDITS_BY_ATTACK = {REALISTIC_ATTACK: (*POSTING_EDITS, Edit("reframe"))}


def parse_edits(texts: Sequence[str]) -> list[Edit] | None:
    """Parse a list of edits. Returns None, meaning the attack's default, for no texts, and [] for "none".

    Raises:
        InvalidArgumentError: An edit is invalid, or "none" is combined with other edits.
    """
    if NO_EDITS not in (text.strip().lower() for text in texts):
        return [Edit.parse(text) for text in texts] or None
    if len(texts) > 1:
        raise InvalidEditError(
            f"The edit '{NO_EDITS}' cannot be combined with other edits, got {', '.join(texts)}.",
            parameter="edits",
            value=list(texts),
        )
    return []


def resolve_edits(attack: str, edits: Sequence[Edit] | None) -> list[Edit]:
    """Return `edits`, or the default edits of `attack` if it is None.

    Raises:
        InvalidEditError: The face swap attack is combined with one of `GEOMETRIC_EDITS`.
    """
    resolved = list(DEFAULT_EDITS_BY_ATTACK.get(attack, ()) if edits is None else edits)
    geometric_names = [edit.name for edit in resolved if edit.name in GEOMETRIC_EDITS]
    if attack == SWAP_ATTACK and geometric_names:
        raise InvalidEditError(
            f"A swapper crops each face itself, so the attack '{attack}' does not take {', '.join(geometric_names)}.",
            parameter="edits",
            value=geometric_names,
        )
    return resolved
