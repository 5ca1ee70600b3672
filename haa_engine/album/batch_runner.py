"""Runs an album's batches so that reading and encoding photos overlap with the optimization."""

from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from functools import partial
from itertools import pairwise

from ..images.photo import Photo
from ..runtime.errors import PhotoError
from ..runtime.parallel import THREAD_COUNT
from ..runtime.progress import Progress, ProgressCallback
from .outcome import Outcome
from .scanning import PhotoScan
from .worker import BatchWorker, EncodedResult, catch_photo_error


class BatchRunner:
    """While a batch is optimized, threads decode the next batch and encode the results of the previous one.

    Files are written, and callbacks are called, only in the caller's thread and in the order of the photos.

    Args:
        worker: Protects, encodes and delivers.
        on_progress: Receives the progress of the current batch, and cancels the job by raising.
        on_photo: Receives each outcome once its file is written.
    """

    def __init__(self, worker: BatchWorker, on_progress: ProgressCallback, on_photo: Callable[[Outcome], None]) -> None:
        self._worker = worker
        self._on_progress = on_progress
        self._on_photo = on_photo
        self._encodings: deque[tuple[PhotoScan, Future[EncodedResult]]] = deque()

    def run(self, batches: Sequence[Sequence[PhotoScan]], on_batch: Callable[[Sequence[PhotoScan]], None]) -> None:
        """Protect and save every batch, and call `on_batch` before each. An error loses no finished result."""
        with ThreadPoolExecutor(THREAD_COUNT) as executor:
            try:
                next_loads: dict[PhotoScan, Future[Photo]] = {}
                for batch, next_batch in pairwise([*batches, ()]):
                    on_batch(batch)
                    loads, next_loads = next_loads, {}
                    if self._worker.fits_in_ram([*batch, *next_batch]):
                        loads = loads or self._submit_loads(batch, executor)
                        next_loads = self._submit_loads(next_batch, executor)
                    else:  # An overlap must not take the memory that this batch needs.
                        self._deliver_encoded(wait=True)
                    if pending_scans := self._redeliver_held_back(batch):
                        self._protect_and_encode(pending_scans, loads, executor)
                self._deliver_encoded(wait=True)
            finally:
                # The callbacks may be what raised, so they are not called again.
                self._on_photo = lambda outcome: None
                self._deliver_encoded(wait=True)

    def _submit_loads(self, batch: Sequence[PhotoScan], executor: Executor) -> dict[PhotoScan, Future[Photo]]:
        return {scan: executor.submit(scan.load_photo, self._worker.save_options) for scan in batch}

    def _redeliver_held_back(self, batch: Sequence[PhotoScan]) -> list[PhotoScan]:
        """Return the photos that still need protection."""
        pending_scans = []
        for scan in batch:
            if outcome := catch_photo_error(scan, partial(self._worker.delivery.redeliver_held_back, scan)):
                self._on_photo(outcome)
            else:
                pending_scans.append(scan)
        return pending_scans

    def _protect_and_encode(
        self, batch: Sequence[PhotoScan], loads: dict[PhotoScan, Future[Photo]], executor: Executor
    ) -> None:
        """If the batch raises a PhotoError, its photos are retried one at a time, so that only the faulty ones fail."""

        def load_photo(scan: PhotoScan) -> Photo:
            return loads.pop(scan).result() if scan in loads else scan.load_photo(self._worker.save_options)

        try:
            results = self._worker.protect_batch(batch, self._report_progress, load_photo)
        except PhotoError as error:
            failure = Outcome.from_error(batch[0].source, error)
        else:
            self._deliver_encoded(wait=True)  # Bounds the results in memory to one batch.
            for scan, result in zip(batch, results, strict=True):
                self._encodings.append((scan, executor.submit(self._worker.encode_result, scan, result)))
            return
        # The retry must be outside the except block, where the traceback still references the batch's pixels.
        loads.clear()
        self._deliver_encoded(wait=True)
        if len(batch) == 1:
            self._on_photo(failure)
        else:
            for scan in batch:
                self._protect_and_encode([scan], loads, executor)

    def _report_progress(self, progress: Progress) -> None:
        self._deliver_encoded(wait=False)
        self._on_progress(progress)

    def _deliver_encoded(self, wait: bool) -> None:
        while self._encodings and (wait or self._encodings[0][1].done()):
            scan, encoding = self._encodings.popleft()
            self._on_photo(catch_photo_error(scan, partial(self._deliver_file, scan, encoding)))

    def _deliver_file(self, scan: PhotoScan, encoding: Future[EncodedResult]) -> Outcome:
        return self._worker.delivery.deliver_file(scan, *encoding.result())
