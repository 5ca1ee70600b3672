"""The JSON records that an experiment caches in its output directory, and its results."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict

from ..evaluation.measurement import Measurement
from ..runtime.errors import FileFormatError, wrap_errors
from ..runtime.filesystem import replace_file
from ..runtime.progress import LossCurves


class _Record(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    format: Literal[1] = 1

    @classmethod
    def read(cls, path: Path) -> Self:
        """Read a record; raise FileFormatError if the file is damaged."""
        with wrap_errors(f"Cannot read {path}; delete it to compute it again", FileFormatError):
            return cls.model_validate(json.loads(path.read_bytes()))

    def write(self, path: Path) -> None:
        """Atomically write the fields that were set."""
        content = {"format": self.format} | self.model_dump(exclude_unset=True)
        replace_file(path, json.dumps(content, allow_nan=False).encode())


class ProtectionCost(_Record):
    """What protecting one person's photos took. Its file also marks that set of photos as complete."""

    seconds: float
    peak_gib: float | None  # Of GPU memory; None on other devices.
    too_weak: int  # The number of photos with the warning TOO WEAK.
    loss_curves: LossCurves = {}


class CellRecord(_Record):
    """The measurements of one cell. A metric that was not measured is None."""

    prompts: dict[str, Measurement]
    notes: list[str] = []
    sheet: str = ""  # The contact sheet's path, relative to the output directory.
    self_graded: bool = False  # The judging recogniser is also in the protection's loss.

    seconds: float | None = None
    peak_gib: float | None = None
    too_weak: int = 0
    loss_curves: LossCurves = {}

    ssim: float | None = None
    lpips: float | None = None
    face_ssim: float | None = None
    skin_colour: float | None = None
    outside_face: float | None = None
    swap: float | None = None
    swap_clean: float | None = None
    swap_dlib: float | None = None
    swap_dlib_clean: float | None = None


@dataclass(frozen=True)
class CellResult:
    """A cell's record, with those of its two controls if the experiment measures the attacker's gain."""

    person_name: str
    seed: int
    record: CellRecord
    clean_control: CellRecord | None = None
    untrained_control: CellRecord | None = None


@dataclass(frozen=True)
class BenchmarkResult:
    """The results of one experiment.

    Attributes:
        name: The stem of the experiment file.
        data: The content of `<name>.json`.
        paths: The files that were written: the Markdown page, the JSON and the plots.
    """

    name: str
    data: dict[str, Any]
    paths: list[Path]
