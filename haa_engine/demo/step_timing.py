"""Times the steps of a method on the user's models, with enlarged copies of the demo's photos."""

import math
from contextlib import suppress
from time import perf_counter

import torch

from ..images.geometry import Box, crop_and_resize
from ..images.photo import Photo
from ..models.facade import Models
from ..protection.method import Method
from ..protection.pipeline import compute_protection
from ..protection.step_monitor import PROGRESS_STAGE
from ..runtime.device import Runtime
from ..runtime.progress import Progress
from .config import load_sample_photos

ENLARGEMENT = 8


class _TimingFinished(Exception):
    """Cancels the job."""


def measure_step_seconds(method: Method, models: Models, runtime: Runtime) -> float:
    """Return the mean time of a step on four photos of 512 pixels. Nothing is saved or recorded.

    One period of the loss schedule warms up the device, and the next is timed.
    """
    period = math.lcm(*(term.every for term in method.active_terms))
    timestamps: list[float] = []

    def record_time(progress: Progress) -> None:
        if progress.stage == PROGRESS_STAGE and progress.done == (len(timestamps) + 1) * period:
            torch.ones(1, device=runtime.device).item()  # Blocks until the device is idle.
            timestamps.append(perf_counter())
            if len(timestamps) == 2:
                raise _TimingFinished

    samples, sample_faces = load_sample_photos()
    photos = [_enlarge_photo(sample) for sample in samples]
    faces = [[face.scale(ENLARGEMENT) for face in photo_faces] for photo_faces in sample_faces]
    with suppress(_TimingFinished):
        compute_protection(
            photos, method, models, device=runtime, faces=faces, faces_are_complete=True, on_progress=record_time
        )
    start_time, end_time = timestamps
    return (end_time - start_time) / period


def _enlarge_photo(photo: Photo) -> Photo:
    window = Box(0, 0, photo.width, photo.height)
    return Photo(crop_and_resize(photo.pixels, window, ENLARGEMENT * photo.width), photo.name)
