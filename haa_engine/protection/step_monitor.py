"""Progress reports and gradient checks of the PGD loop."""

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from statistics import fmean

import torch
from PIL import Image
from torch import Tensor

from ..images.tensors import tensor_to_pixels
from ..runtime.progress import LossCurves, Progress, ProgressCallback
from .errors import NonFiniteGradientError, ZeroGradientError
from .objective import RecordedScores, ScoreKey

PROGRESS_STAGE = "Protecting"
# Reading a tensor blocks until the device is idle, so metrics are read only once in this many steps.
SYNCHRONIZATION_INTERVAL = 12
BEFORE_FIRST_STEP = -1  # The timestep search also records batches.


class StepMonitor:
    """Buffers metrics on the device, checks them periodically, and reports progress with the latest mean scores."""

    def __init__(self, step_count: int, on_progress: ProgressCallback) -> None:
        self._step_count = step_count
        self._on_progress = on_progress
        self._step = BEFORE_FIRST_STEP
        self._step_view_count = 0
        self._finished_view_count = 0
        self._max_magnitudes: list[Tensor] = []
        self._pending_views: list[tuple[str, bool]] = []  # The photo's name, and whether a zero gradient is valid.
        self._pending_scores: dict[ScoreKey, list[tuple[int, Tensor]]] = defaultdict(list)  # With their steps.
        self._scores_by_step: dict[ScoreKey, dict[int, list[float]]] = {}
        self._mean_scores: dict[ScoreKey, float] = {}

    def begin_step(self, step: int, view_count: int) -> None:
        """Start counting the `view_count` views of a step."""
        self._step = step
        self._step_view_count = view_count
        self._finished_view_count = 0

    def end_step(self, step: int) -> None:
        """Synchronize periodically, and after the last step."""
        if step % SYNCHRONIZATION_INTERVAL == 0 or step == self._step_count - 1:
            self.synchronize()

    def record_batch(
        self, photo_names: Sequence[str], max_magnitudes: Tensor, allow_zero: bool, scores: RecordedScores
    ) -> None:
        """Buffer the largest element of each view's gradient, `[view]`, and the scores, without synchronizing."""
        self._max_magnitudes.append(max_magnitudes)
        self._pending_views += [(photo_name, allow_zero) for photo_name in photo_names]
        for key, values in scores.items():
            self._pending_scores[key].append((self._step, values))

    def synchronize(self) -> None:
        """Read the buffered metrics from the device.

        Raises:
            NonFiniteGradientError, ZeroGradientError: A gradient since the last call was unusable.
        """
        magnitudes = torch.cat(self._max_magnitudes).cpu() if self._max_magnitudes else torch.empty(0)
        for (photo_name, allow_zero), magnitude in zip(self._pending_views, magnitudes, strict=True):
            if not magnitude.isfinite():
                raise NonFiniteGradientError(
                    f"The gradient for {photo_name} is not finite; a model file may be damaged.", photo=photo_name
                )
            if magnitude == 0 and not allow_zero:
                raise ZeroGradientError(
                    f"The gradient for {photo_name} is all zero; a model file may be damaged.", photo=photo_name
                )
        for key, batches in self._pending_scores.items():
            values = torch.cat([batch for _, batch in batches]).cpu()
            self._mean_scores[key] = float(values.mean())
            steps = [step for step, batch in batches for _ in range(len(batch))]
            for step, value in zip(steps, values.tolist(), strict=True):
                if step != BEFORE_FIRST_STEP and math.isfinite(value):
                    self._scores_by_step.setdefault(key, {}).setdefault(step, []).append(value)
        self._max_magnitudes.clear()
        self._pending_views.clear()
        self._pending_scores.clear()

    def report_views(self, view_count: int, preview: Tensor) -> None:
        """Report that `view_count` more views of the step are done, with one `[3, size, size]` view as a preview."""
        self._finished_view_count += view_count
        done = self._step + self._finished_view_count / self._step_view_count
        render_preview = partial(_render_preview, preview)
        self._on_progress(Progress(PROGRESS_STAGE, done, self._step_count, self._format_scores(), render_preview))

    def report_progress(self, finished_step_count: int) -> None:
        """Report progress without a preview. After the last step, the event has the loss curves."""
        curves = self._build_loss_curves() if finished_step_count == self._step_count else None
        note = self._format_scores()
        self._on_progress(Progress(PROGRESS_STAGE, finished_step_count, self._step_count, note, loss_curves=curves))

    def _build_loss_curves(self) -> LossCurves:
        curves: LossCurves = {}
        for key, scores_by_step in sorted(self._scores_by_step.items()):
            label = f"{key.label} (term {key.term_index + 1})" if key.label in curves else key.label
            curves[label] = [(step, fmean(scores)) for step, scores in scores_by_step.items()]
        return curves

    def _format_scores(self) -> str:
        return ", ".join(f"{key.label} {mean:+.2f}" for key, mean in sorted(self._mean_scores.items()))


def _render_preview(view: Tensor) -> Image.Image:
    return Image.fromarray(tensor_to_pixels(view))
