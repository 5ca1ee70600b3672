"""Counting what torch does on one device: FLOPs, memory traffic and live bytes."""

import math
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from torch.utils.flop_counter import flop_registry

from haa_engine import Method

aten = torch.ops.aten
FLOP_FORMULAS = flop_registry | {
    aten._scaled_dot_product_flash_attention_for_cpu: flop_registry[aten._scaled_dot_product_flash_attention],
    aten._scaled_dot_product_flash_attention_for_cpu_backward: flop_registry[
        aten._scaled_dot_product_flash_attention_backward
    ],
}


@dataclass(frozen=True)
class Work:
    """An amount of computation, which can be added, subtracted and scaled."""

    flop: float = 0  # Of convolutions, matrix products and attention.
    bytes_moved: float = 0  # Every operation's inputs and outputs, counted once.

    def __add__(self, other: Self) -> "Work":
        return Work(self.flop + other.flop, self.bytes_moved + other.bytes_moved)

    def __sub__(self, other: Self) -> "Work":
        return Work(self.flop - other.flop, self.bytes_moved - other.bytes_moved)

    def __mul__(self, factor: float) -> "Work":
        return Work(self.flop * factor, self.bytes_moved * factor)


class OperationCounter(TorchDispatchMode):
    """A context manager that accumulates `work`, `live_bytes` and `peak_bytes` for one device type."""

    def __init__(self, device_type: str) -> None:
        super().__init__()
        self.work = Work()
        self.live_bytes = 0
        self.peak_bytes = 0
        self._device_type = device_type
        self._live_storages: weakref.WeakSet[torch.UntypedStorage] = weakref.WeakSet()

    def __torch_dispatch__(self, operation: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        result = operation(*args, **kwargs)
        inputs = self._select_device_tensors((args, kwargs))
        outputs = self._select_device_tensors(result)
        if outputs and not operation.is_view:
            formula = FLOP_FORMULAS.get(operation.overloadpacket)
            flop = formula(*args, **kwargs, out_val=result) if formula else 0
            # A broadcast tensor is larger than its storage, and a slice is smaller.
            bytes_moved = sum(min(tensor.nbytes, tensor.untyped_storage().nbytes()) for tensor in inputs + outputs)
            self.work += Work(flop, bytes_moved)
        for tensor in outputs:
            storage = tensor.untyped_storage()
            if storage not in self._live_storages:
                self.allocate_bytes(storage.nbytes())
                self._live_storages.add(storage)
                weakref.finalize(storage, self._release_bytes, storage.nbytes())
        return result

    def allocate_bytes(self, byte_count: int) -> None:
        """Account for a new storage."""
        self.live_bytes += byte_count
        self.peak_bytes = max(self.peak_bytes, self.live_bytes)

    def _release_bytes(self, byte_count: int) -> None:
        self.live_bytes -= byte_count

    def _select_device_tensors(self, tree: Any) -> list[Tensor]:
        return [
            leaf for leaf in tree_leaves(tree) if isinstance(leaf, Tensor) and leaf.device.type == self._device_type
        ]


def extrapolate_work(count_work: Callable[[Method], Work], method: Method) -> Work:
    """Extrapolate the work of a whole protection from short ones.

    Args:
        count_work: Runs a protection with a shortened method, and returns its work.
        method: The method at its full length.
    """
    step_count = method.step_rule.steps
    period = math.lcm(*(term.every for term in method.active_terms))
    if period > 1:  # Steps differ within a period of the loss schedule, so whole periods are compared.
        one_period_job = count_work(method.but(steps=period))
        per_period = count_work(method.but(steps=2 * period)) - one_period_job
        return one_period_job + per_period * (step_count / period - 1)
    one_step_job = count_work(method.but(steps=1))
    per_step = count_work(method.but(steps=2, surrogate_steps=0)) - one_step_job
    total = one_step_job + per_step * (step_count - 1)
    if not method.trains_surrogate:
        return total
    two_surrogate_updates = count_work(method.but(steps=3, burst_steps=1)) - one_step_job - per_step * 2
    surrogate_update_count = (step_count - 1) // method.surrogate.burst_steps
    return total + two_surrogate_updates * (surrogate_update_count / 2)
