"""Data parallelism across the processes of `accelerate launch`. A single process is the trivial case."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Self

import torch

from .device import Runtime
from .parallel import map_in_threads
from .progress import ProgressCallback

# Shards can differ in duration by days, and a finished process blocks in the gather meanwhile.
COLLECTIVE_TIMEOUT = timedelta(days=20)
# The variables in which torchrun and the MPI launchers publish the process count.
WORLD_SIZE_VARIABLES = ("WORLD_SIZE", "PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "MV2_COMM_WORLD_SIZE")


def is_multi_process() -> bool:
    """Return whether a launcher started this process as one of several."""
    return any(os.environ.get(variable, "1") != "1" for variable in WORLD_SIZE_VARIABLES)


@dataclass(frozen=True)
class DistributedContext:
    """This process's runtime and its rank in the process group."""

    runtime: Runtime
    process_index: int = 0
    process_count: int = 1

    @classmethod
    def initialize(cls, device: str | torch.device | Runtime | None) -> Self:
        """Join the launcher's process group, if there is one, which assigns each process its own device.

        Args:
            device: As for `Runtime.select`.
        """
        runtime = Runtime.select(device)
        if not is_multi_process():
            return cls(runtime)
        from accelerate import PartialState

        state = PartialState(cpu=runtime.device.type == "cpu", timeout=COLLECTIVE_TIMEOUT)
        return cls(replace(runtime, device=state.device), state.process_index, state.num_processes)

    @property
    def is_main_process(self) -> bool:
        return self.process_index == 0

    def get_shard[T](self, items: Sequence[T]) -> Sequence[T]:
        """Return this process's round-robin shard of `items`."""
        return items[self.process_index :: self.process_count]

    def gather_items[T](self, local_items: list[T]) -> list[T]:
        """Return the concatenated `local_items` of all processes in rank order. Blocks until all have called it."""
        if self.process_count == 1:
            return local_items
        from accelerate.utils import gather_object

        return gather_object(local_items)

    def map_items[T, R](
        self, stage: str, function: Callable[[T], R], items: Sequence[T], on_progress: ProgressCallback
    ) -> list[R]:
        """Apply `function` to this process's shard, and return the results of all processes in the order of `items`.

        Args:
            stage: The stage name in progress events, which count only the local shard.
            function: It runs in several threads, and its results must be picklable.
            items: The same sequence in every process.
            on_progress: The progress callback.
        """
        local_indices = self.get_shard(range(len(items)))
        local_results = map_in_threads(stage, function, [(items[index],) for index in local_indices], on_progress)
        results_by_index = dict(self.gather_items(list(zip(local_indices, local_results, strict=True))))
        return [results_by_index[index] for index in range(len(items))]
