"""Progress on stderr: bars on a terminal, and otherwise log lines."""

import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

from ..runtime.progress import Progress, ProgressCallback
from .console import print_line
from .remaining_time import RemainingTimeEstimator

LOG_INTERVAL_SECONDS = 10


@contextmanager
def display_progress() -> Iterator[ProgressCallback]:
    """Yield a callback that shows one bar for each stage on a terminal, and otherwise prints log lines."""
    from rich import progress as rich_progress
    from rich.console import Console

    console = Console(stderr=True)
    if not console.is_terminal:
        yield ProgressLogger()
        return
    progress_bars = rich_progress.Progress(
        rich_progress.TextColumn("{task.description}", markup=False),
        rich_progress.BarColumn(20),
        rich_progress.TaskProgressColumn(),
        rich_progress.TextColumn("{task.fields[remaining_time]}", markup=False),
        rich_progress.TextColumn("{task.fields[note]}", markup=False),
        console=console,
        redirect_stdout=sys.stdout.isatty(),
    )
    task_ids: dict[str, rich_progress.TaskID] = {}
    estimators: dict[str, RemainingTimeEstimator] = defaultdict(RemainingTimeEstimator)

    def update_bar(progress: Progress) -> None:
        if progress.stage not in task_ids:
            task_ids[progress.stage] = progress_bars.add_task(progress.stage, total=None, remaining_time="", note="")
        progress_bars.update(
            task_ids[progress.stage],
            completed=progress.done,
            total=progress.total,
            remaining_time=_update_remaining_time(estimators[progress.stage], progress, time.monotonic()),
            note=progress.note,
        )

    with progress_bars:
        yield update_bar


class ProgressLogger:
    """Prints a line when a stage starts, and then at most one every `LOG_INTERVAL_SECONDS`."""

    def __init__(self) -> None:
        self._stage = ""
        self._estimator = RemainingTimeEstimator()
        self._last_log_time = 0.0

    def __call__(self, progress: Progress) -> None:
        now = time.monotonic()
        if progress.stage != self._stage:
            self._stage = progress.stage
            self._estimator = RemainingTimeEstimator()
            self._last_log_time = now
            print_line(f"{progress.stage}...", stderr=True)
        remaining_time = _update_remaining_time(self._estimator, progress, now)
        if now - self._last_log_time < LOG_INTERVAL_SECONDS or not progress.total:
            return
        self._last_log_time = now
        parts = [f"{progress.done / progress.total:.0%}", remaining_time, progress.note]
        print_line(f"{progress.stage}: {', '.join(filter(None, parts))}", stderr=True)


def _update_remaining_time(estimator: RemainingTimeEstimator, progress: Progress, now: float) -> str:
    """Record `progress`, and return the estimate as text, which is empty while there is none."""
    estimator.record_progress(now, progress.done)
    remaining_time = estimator.estimate_remaining_time(now, progress.total)
    return "" if remaining_time is None else f"{remaining_time} left"
