"""A thread pool for work on large photos. Pillow, numpy and torch release the GIL, so threads run in parallel."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from .progress import ProgressCallback, track_progress

THREAD_COUNT = 4  # Limits peak memory: each thread holds several copies of a photo.


def map_in_threads[R](
    stage: str, function: Callable[..., R], argument_tuples: Iterable[tuple[Any, ...]], on_progress: ProgressCallback
) -> Iterator[R]:
    """Yield `function(*arguments)` for each of `argument_tuples`, in order.

    `on_progress` is called in the caller's thread. If it or `function` raises, the pending calls are cancelled.
    """
    executor = ThreadPoolExecutor(THREAD_COUNT)
    try:
        futures = [executor.submit(function, *arguments) for arguments in argument_tuples]
        for future in track_progress(stage, futures, on_progress):
            yield future.result()
    finally:
        executor.shutdown(cancel_futures=True)
