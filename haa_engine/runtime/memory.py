"""Memory planning: select the fastest plan that fits in VRAM, and fall back to a smaller one on out-of-memory."""

import gc
import logging
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from .device import Runtime
from .errors import InsufficientMemoryError, MemoryKind
from .hardware import check_fits_in_vram, empty_device_cache, get_available_ram_bytes
from .hardware import get_free_bytes as get_free_bytes

logger = logging.getLogger(__name__)

GIB = 2**30
# The remainder covers kernel workspaces and allocator fragmentation, which a count of tensor bytes omits.
USABLE_MEMORY_FRACTION = 0.85
BYTES_PER_FP32 = 4
# The fp32 value, its gradient and the two AdamW moments.
BYTES_PER_TRAINABLE_PARAMETER = 16
# The image side, in pixels, at which `PlanCost.activation_gib` is measured.
REFERENCE_SIZE = 512
# cuBLAS, cuDNN and Level Zero report a failed allocation as a plain RuntimeError.
OUT_OF_MEMORY_MARKERS = ("out of memory", "_STATUS_ALLOC_FAILED", "OUT_OF_DEVICE_MEMORY")


@dataclass(frozen=True)
class MemoryPlan:
    """A trade-off between time and memory. Every plan computes the same gradient.

    Attributes:
        micro_batch: The number of images per forward pass.
        checkpoint_norms: Gradient checkpointing of the VAE's normalization layers, which saves one activation in three
            for the backward pass.
        checkpoint_stages: Gradient checkpointing of the whole encoder and denoiser, which saves only their inputs.
        offload: Whether saved activations are moved to RAM until the backward pass.
    """

    micro_batch: int = 1
    checkpoint_norms: bool = False
    checkpoint_stages: bool = False
    offload: bool = False

    def describe(self) -> str:
        """Return the plan as display text."""
        options = {
            "norms recomputed": self.checkpoint_norms,
            "networks recomputed": self.checkpoint_stages,
            "activations in RAM": self.offload,
        }
        return ", ".join([f"batch {self.micro_batch}", *(text for text, is_set in options.items() if is_set)])


class PlanCost(NamedTuple):
    """A plan and its peak memory in addition to the weights, at `REFERENCE_SIZE` in half precision."""

    plan: MemoryPlan
    activation_gib: float


# Ordered from fastest to smallest. A test compares these costs with the allocations on a simulated GPU.
MemoryPlanTable = Sequence[PlanCost]
PGD_PLANS: MemoryPlanTable = (
    PlanCost(MemoryPlan(4), 22.0),
    PlanCost(MemoryPlan(4, checkpoint_norms=True), 12.2),
    PlanCost(MemoryPlan(2, checkpoint_norms=True), 6.1),
    PlanCost(MemoryPlan(1, checkpoint_norms=True), 3.1),
    PlanCost(MemoryPlan(1, checkpoint_norms=True, checkpoint_stages=True), 1.7),
    PlanCost(MemoryPlan(1, checkpoint_norms=True, offload=True), 0.8),
)
# For a pass through the encoder and the denoiser, without the decoder.
DENOISING_PLANS: MemoryPlanTable = (
    PlanCost(MemoryPlan(4), 9.6),
    PlanCost(MemoryPlan(4, checkpoint_norms=True), 6.0),
    PlanCost(MemoryPlan(2, checkpoint_norms=True), 3.0),
    PlanCost(MemoryPlan(1, checkpoint_norms=True), 1.5),
    PlanCost(MemoryPlan(1, checkpoint_norms=True, checkpoint_stages=True), 0.8),
    PlanCost(MemoryPlan(1, checkpoint_norms=True, offload=True), 0.45),
)
# What the denoiser saves for the backward pass of one image.
DENOISER_ACTIVATION_GIB = 0.75
TRAINING_PLANS: MemoryPlanTable = (
    PlanCost(MemoryPlan(4), 3.4),
    PlanCost(MemoryPlan(2), 1.8),
    PlanCost(MemoryPlan(1), 1.0),
    PlanCost(MemoryPlan(1, offload=True), 0.3),
)
SAMPLING_PLANS: MemoryPlanTable = (
    PlanCost(MemoryPlan(8), 1.1),
    PlanCost(MemoryPlan(4), 0.6),
    PlanCost(MemoryPlan(1), 0.4),
)


class MemoryPlanner:
    """Runs functions under the fastest plan that fits.

    Plans are filtered by their estimated cost in advance, because on Windows an allocation beyond VRAM does not
    fail: it falls back to system RAM, which is very slow.

    Args:
        plans: The candidates, from fastest to smallest.
        runtime: The device and dtype.
        size: The image side in pixels.
        reserved_bytes: VRAM that the caller will allocate for other purposes.
        micro_batch: If positive, the micro-batch size to try first, and the maximum.

    Raises:
        torch.OutOfMemoryError: If even the smallest plan would fall back to system RAM.
    """

    def __init__(
        self, plans: MemoryPlanTable, runtime: Runtime, size: int, reserved_bytes: float = 0, micro_batch: int = 0
    ) -> None:
        available_bytes = (get_free_bytes(runtime.device) - reserved_bytes) * USABLE_MEMORY_FRACTION
        smallest_plan, smallest_gib = plans[-1]
        check_fits_in_vram(estimate_activation_bytes(smallest_gib, runtime, size), available_bytes)
        fitting_plans = [
            plan
            for plan, activation_gib in _list_candidates(plans, runtime.device, size, micro_batch)
            if estimate_activation_bytes(activation_gib, runtime, size) <= available_bytes
        ]
        self._plans = fitting_plans or [smallest_plan]

    @property
    def plan(self) -> MemoryPlan:
        """The fastest plan that has not run out of memory."""
        return self._plans[0]

    def run_with_fallback[R](self, function: Callable[[MemoryPlan], R]) -> R:
        """Return `function(plan)`. After an out-of-memory error, switch to the next plan permanently and retry.

        Args:
            function: Must have no side effects when it fails, since it is called again.

        Raises:
            RuntimeError: The out-of-memory error of the last plan.
        """
        while True:
            try:
                with _offload_activations() if self.plan.offload else nullcontext():
                    return function(self.plan)
            except RuntimeError as error:
                if not is_out_of_memory(error) or len(self._plans) == 1:
                    raise
            # The traceback references the failed call's tensors, so they can be freed only after the except block.
            gc.collect()
            empty_device_cache()
            self._plans.pop(0)
            logger.info("Out of memory; retrying with %s", self.plan)

    def map_micro_batches[T, R](
        self, items: Sequence[T], function: Callable[[Sequence[T], MemoryPlan], R]
    ) -> Iterator[tuple[Sequence[T], R]]:
        """Yield `(batch, function(batch, plan))` for consecutive micro-batches of `items`, with fallback."""
        remaining_items = items

        def process_next_batch(plan: MemoryPlan) -> tuple[Sequence[T], R]:
            batch = remaining_items[: plan.micro_batch]
            return batch, function(batch, plan)

        while remaining_items:
            batch, result = self.run_with_fallback(process_next_batch)
            remaining_items = remaining_items[len(batch) :]
            yield batch, result


def add_denoiser_pass(plans: MemoryPlanTable) -> MemoryPlanTable:
    """Return the costs with a second pass through the denoiser. It adds nothing if its activations are not kept."""
    return [
        PlanCost(
            plan, gib if plan.checkpoint_stages or plan.offload else gib + plan.micro_batch * DENOISER_ACTIVATION_GIB
        )
        for plan, gib in plans
    ]


def estimate_activation_bytes(activation_gib: float, runtime: Runtime, size: int) -> float:
    """Scale a `PlanCost.activation_gib` to images of side `size` in the runtime's dtype."""
    return activation_gib * GIB * (size / REFERENCE_SIZE) ** 2 * runtime.dtype.itemsize / 2


def select_optimizer_device(parameter_count: int, extra_copy_count: int, runtime: Runtime, size: int) -> torch.device:
    """Return the device for trainable parameters and their optimizer state: the runtime's if they fit, else the CPU.

    Args:
        parameter_count: The number of trainable scalars.
        extra_copy_count: The number of additional fp32 copies of them that the caller keeps.
        runtime: The device and dtype of the forward pass.
        size: The image side in pixels.

    Raises:
        torch.OutOfMemoryError: If the state fits in neither VRAM nor RAM.
    """
    state_bytes = parameter_count * (BYTES_PER_TRAINABLE_PARAMETER + BYTES_PER_FP32 * extra_copy_count)
    forward_copy_bytes = parameter_count * runtime.dtype.itemsize
    step_gib = next(activation_gib for plan, activation_gib in TRAINING_PLANS if plan == MemoryPlan(1))
    step_bytes = estimate_activation_bytes(step_gib, runtime, size) / USABLE_MEMORY_FRACTION
    if state_bytes + forward_copy_bytes + step_bytes <= get_free_bytes(runtime.device):
        return runtime.device
    if state_bytes > get_available_ram_bytes():  # Otherwise the OOM killer would end the whole process.
        raise torch.OutOfMemoryError(f"The optimizer state of {state_bytes} bytes fits in neither VRAM nor RAM.")
    return torch.device("cpu")


def call_with_checkpointing(enabled: bool, function: Callable[..., Tensor], *inputs: Tensor) -> Tensor:
    """Return `function(*inputs)`, with gradient checkpointing if `enabled`. `function` must be deterministic."""
    if enabled and torch.is_grad_enabled():
        return checkpoint(function, *inputs, use_reentrant=False, preserve_rng_state=False)
    return function(*inputs)


def is_out_of_memory(error: RuntimeError) -> bool:
    """Return whether `error` reports a failed allocation on a device."""
    return isinstance(error, torch.OutOfMemoryError) or any(marker in str(error) for marker in OUT_OF_MEMORY_MARKERS)


@contextmanager
def translate_out_of_memory(advice: str) -> Iterator[None]:
    """Translate a failed device allocation into an `InsufficientMemoryError` whose message ends with `advice`."""
    try:
        yield
    except RuntimeError as error:
        if not is_out_of_memory(error):
            raise
        raise InsufficientMemoryError(f"The GPU has too little memory. {advice}", code=MemoryKind.DEVICE) from error


def _list_candidates(plans: MemoryPlanTable, device: torch.device, size: int, micro_batch: int) -> list[PlanCost]:
    """Return the plans to try in order, regardless of the free memory."""
    candidates = []
    max_micro_batch = math.inf
    if micro_batch:
        fastest_plan, fastest_gib = plans[0]
        requested_gib = fastest_gib * micro_batch / fastest_plan.micro_batch
        candidates.append(PlanCost(replace(fastest_plan, micro_batch=micro_batch), requested_gib))
        max_micro_batch = micro_batch
    elif device.type in ("cpu", "mps"):
        # A batch with more pixels than one reference-size image only reduces throughput on these devices.
        max_micro_batch = max(1, REFERENCE_SIZE**2 // size**2)
    candidates += [PlanCost(plan, gib) for plan, gib in plans if plan.micro_batch <= max_micro_batch]
    return candidates


def _offload_activations() -> torch.autograd.graph.saved_tensors_hooks:
    """Unlike torch's `save_on_cpu`, these hooks leave the frozen weights on the device."""

    def pack(tensor: Tensor) -> tuple[torch.device, Tensor]:
        return tensor.device, tensor.detach().cpu() if tensor.requires_grad else tensor

    def unpack(packed: tuple[torch.device, Tensor]) -> Tensor:
        device, tensor = packed
        return tensor.to(device)

    return torch.autograd.graph.saved_tensors_hooks(pack, unpack)
