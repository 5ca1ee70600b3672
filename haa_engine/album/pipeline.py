"""An album job from start to finish, on one process or on many: plan, protect the batches, write the review."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace

import filelock
import torch

from ..images.io.formats import QUALITY
from ..models.facade import Models
from ..protection.method import Method
from ..protection.presets import preset
from ..runtime.device import Runtime
from ..runtime.distributed import DistributedContext
from ..runtime.errors import translate_out_of_ram
from ..runtime.filesystem import prepare_output_directory, remove_partial_files
from ..runtime.progress import Progress, ProgressCallback, ignore_progress, track_progress
from ..runtime.settings import SEED
from ..storage.album_cache import get_lock_path
from ..storage.album_records import save_album_record
from ..storage.registry import ALBUMS
from .album import Album, AlbumPaths
from .batch_runner import BatchRunner
from .config import SaveOptions
from .errors import AlbumLockedError
from .outcome import Outcome
from .output_audit import audit_output, confirm_saved_files
from .planning import AlbumPlan, plan_album_job
from .result import AlbumResult
from .review import write_review_pages
from .scanning import PhotoScan
from .worker import PROTECTING_STAGE, estimate_cost


def _ignore_outcome(outcome: Outcome) -> None:
    pass


def protect_album(
    paths: AlbumPaths,
    out: str | os.PathLike[str],
    method: Method | None = None,
    models: Models | None = None,
    *,
    file_format: str | None = None,
    quality: int = QUALITY.default,
    site: str | None = None,
    keep_rights: bool = False,
    keep_weak: bool = False,
    copy_untouched: bool = False,
    remove_outdated: bool = False,
    only: AlbumPaths = (),
    except_: AlbumPaths = (),
    review: str | os.PathLike[str] | None = None,
    seed: int = SEED.default,
    device: str | torch.device | Runtime | None = None,
    on_progress: ProgressCallback = ignore_progress,
    on_photo: Callable[[Outcome], None] = _ignore_outcome,
) -> AlbumResult:
    """Protect every photo under `paths` into the same relative path under `out`. The same call resumes a job.

    Args:
        paths: One or more photos or directories; subdirectories are included.
        out: The output directory.
        method: Defaults to `preset()`.
        models: Defaults to `Models()`.
        file_format: "png", "jpeg" or "webp". Defaults to JPEG for a site, and otherwise to PNG.
        quality: The quality of a lossy format.
        site: The name of a site whose size limits the photos are fitted to before protection.
        keep_rights: Whether to copy each photo's rights fields and resolution.
        keep_weak: Whether to save a photo that stays too weak in `out`, instead of holding it back.
        copy_untouched: Whether to also save the photos that need no protection, without their metadata.
        remove_outdated: Whether to move out-of-date results from `out` to the review directory.
        only: Reference photos, or directories of them, of the only people to protect.
        except_: Reference photos, or directories of them, of the people to leave untouched.
        review: The private directory for review pages and held-back photos, outside `out`. Defaults to the user data
            directory.
        seed: Seeds every random draw.
        device: The torch device; by default the best one available.
        on_progress: Receives progress, and cancels the job by raising.
        on_photo: Receives each outcome as soon as it is known.

    Returns:
        An outcome for each photo. A photo that fails or is held back raises nothing, so check `is_successful`.

    Raises:
        HaaError: The job as a whole cannot run: for example an invalid path or option, a missing model, a full disk,
            a person who is never found, or another job that is writing to `out`.
    """
    save_options = SaveOptions.create(
        file_format,
        quality,
        site,
        keep_rights,
        keep_weak=keep_weak,
        copy_untouched=copy_untouched,
        remove_outdated=remove_outdated,
    )
    album = Album.open(paths, out, save_options, review, only=only, except_=except_)
    distributed = DistributedContext.initialize(device)
    return run_album_job(album, method or preset(), models or Models(), seed, distributed, on_progress, on_photo)


@translate_out_of_ram()
def run_album_job(
    album: Album,
    method: Method,
    models: Models,
    seed: int,
    distributed: DistributedContext,
    on_progress: ProgressCallback,
    on_photo: Callable[[Outcome], None] = _ignore_outcome,
) -> AlbumResult:
    """Run `protect_album` on an opened album. Each process protects a shard of the batches and returns all outcomes."""
    prepare_output_directory(album.output_directory)
    with _lock_output(album) if distributed.is_main_process else nullcontext():
        plan = plan_album_job(album, method, models, seed, distributed, on_progress)
        if distributed.is_main_process:
            for outcome in plan.resolved_outcomes:
                on_photo(outcome)

        local_outcomes = _process_photos(plan, distributed, on_progress, on_photo)
        source_indices = {source: index for index, source in enumerate(album.inventory.sources)}
        outcomes = plan.resolved_outcomes + distributed.gather_items(local_outcomes)
        outcomes.sort(key=lambda outcome: source_indices.get(outcome.source, -1))

        if distributed.process_count > 1:
            # Every machine stores all records, so that any subset of the machines can resume the album.
            for outcome in outcomes:
                if outcome.record:
                    save_album_record(outcome.record)
        result = AlbumResult(outcomes, album.inventory.passed_over, [], plan.worker.caveat, people=plan.people)
        if not distributed.is_main_process:
            return result
        outcomes = confirm_saved_files(outcomes, on_progress)
        result = replace(result, outcomes=outcomes, findings=audit_output(album, plan.scans, outcomes, on_progress))
        return replace(result, review_pages=write_review_pages(result, album, on_progress))


def _process_photos(
    plan: AlbumPlan, distributed: DistributedContext, on_progress: ProgressCallback, on_photo: Callable[[Outcome], None]
) -> list[Outcome]:
    outcomes = []

    def record_outcome(outcome: Outcome) -> None:
        outcomes.append(outcome)
        on_photo(outcome)

    if batches := distributed.get_shard(plan.batches):
        progress = _AlbumProgress(batches, plan.worker.method, on_progress)
        BatchRunner(plan.worker, progress.report_batch_progress, record_outcome).run(batches, progress.start_batch)
        progress.start_batch([])
        progress.report_position()
    if copies := distributed.get_shard(plan.copies):
        for scan in track_progress("Copying untouched photos", copies, on_progress):
            record_outcome(plan.worker.copy_photo(scan))
    return outcomes


class _AlbumProgress:
    """Merges the progress of all batches into one monotonic bar whose total is the number of photos.

    A photo advances the bar in proportion to its cost, so that the rate predicts the remaining time.
    """

    def __init__(self, batches: Sequence[list[PhotoScan]], method: Method, on_progress: ProgressCallback) -> None:
        self._costs = {scan: estimate_cost(scan, method) for batch in batches for scan in batch}
        self._total_cost = sum(self._costs.values())
        self._on_progress = on_progress
        self._finished_count = 0
        self._finished_cost = 0
        self._batch_photo_count = 0
        self._batch_cost = 0
        self._position = 0.0

    def start_batch(self, batch: Sequence[PhotoScan]) -> None:
        """Count the previous batch as finished, and measure the following progress against `batch`."""
        self._finished_count += self._batch_photo_count
        self._finished_cost += self._batch_cost
        self._position = self._finished_cost
        self._batch_photo_count = len(batch)
        self._batch_cost = sum(self._costs[scan] for scan in batch)

    def report_batch_progress(self, progress: Progress) -> None:
        if progress.stage == PROTECTING_STAGE and progress.total:
            position = self._finished_cost + self._batch_cost * progress.done / progress.total
            self._position = max(self._position, position)
        self._on_progress(replace(self._get_progress(), preview=progress.preview))

    def report_position(self) -> None:
        self._on_progress(self._get_progress())

    def _get_progress(self) -> Progress:
        photo_count = len(self._costs)
        note = f"{self._finished_count} of {photo_count} photos"
        return Progress(PROTECTING_STAGE, photo_count * self._position / self._total_cost, photo_count, note)


@contextmanager
def _lock_output(album: Album) -> Iterator[None]:
    """Exclude other jobs on this computer from the output, and remove the partial files that a killed job left."""
    ALBUMS.create_directory()
    lock = filelock.FileLock(get_lock_path(album.output_directory))
    try:
        acquired_lock = lock.acquire(timeout=0)
    except filelock.Timeout:
        raise AlbumLockedError(
            f"Another job is writing to {album.output_directory}. Wait for it to finish, or stop it."
        ) from None
    with acquired_lock:
        for directory in set(map(album.get_output_subdirectory, album.inventory.sources)):
            remove_partial_files(directory)
        yield
