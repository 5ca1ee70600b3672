"""Progress events of long-running jobs."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from PIL.Image import Image

# By label, pairs of a 0-based step and the mean value over that step's views.
LossCurves = dict[str, list[tuple[int, float]]]


@dataclass(frozen=True)
class Progress:
    """One progress event.

    Attributes:
        stage: The display name of the current stage.
        done: The completed amount of work, in the unit of `total`.
        total: The stage's total amount of work, or None if it is unknown.
        note: Additional display text.
        preview: Renders a preview image on demand, so an unused preview costs nothing.
        loss_curves: Set only in the last event of each run of the optimizer.
    """

    stage: str
    done: float
    total: float | None
    note: str = ""
    preview: Callable[[], Image] | None = None
    loss_curves: LossCurves | None = field(default=None, compare=False, repr=False)


# A callback cancels the job by raising an exception.
ProgressCallback = Callable[[Progress], None]


def ignore_progress(progress: Progress) -> None:
    """Discard the event. This is the default `ProgressCallback`."""


def track_progress[T](stage: str, items: Sequence[T], on_progress: ProgressCallback) -> Iterator[T]:
    """Yield `items`, and report a `Progress` for `stage` before each item and after the last."""
    for index, item in enumerate(items):
        on_progress(Progress(stage, index, len(items)))
        yield item
    on_progress(Progress(stage, len(items), len(items)))
