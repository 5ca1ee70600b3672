"""The engine's progress callback for ComfyUI: progress bar, live preview and cancellation."""

from functools import lru_cache
from typing import Any

import comfy.model_management
import comfy.utils
from comfy_execution.utils import get_executing_context

from ...haa_engine.runtime.progress import Progress

MAX_PREVIEW_SIZE = 512
PROGRESS_BAR_STEPS = 1000


def report_progress(progress: Progress) -> None:
    """Update the running node's progress bar and preview. Raises ComfyUI's interrupt if the user has cancelled."""
    # ProgressBar checks for an interrupt only when it redraws.
    comfy.model_management.throw_exception_if_processing_interrupted()
    value = round(PROGRESS_BAR_STEPS * progress.done / progress.total) if progress.total else 0
    preview = ("JPEG", progress.preview(), MAX_PREVIEW_SIZE) if progress.preview else None
    if progress.done == 0:
        _create_progress_bar_cached.cache_clear()
    progress_bar = _create_progress_bar_cached(get_executing_context(), progress.stage)
    progress_bar.update_absolute(value, PROGRESS_BAR_STEPS, preview)


@lru_cache(maxsize=1)
def _create_progress_bar_cached(context: object, stage: str) -> Any:
    """One bar per node and stage: a bar throttles its redraws only if it is reused, and never redraws backwards."""
    return comfy.utils.ProgressBar(PROGRESS_BAR_STEPS)
