"""Compares each speed-up, precision and memory plan on a device with the plain fp32 gradient on the CPU.

The checks use the demo's trained models, which need no download and fit every device in fp32.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import torch
from torch import Tensor

from ..protection.loaded_models import LoadedModels
from ..protection.objective import Objective
from ..protection.pgd import ProjectedGradientAscent
from ..protection.photo_state import PhotoState
from ..protection.presets import preset
from ..protection.target_faces import build_target_faces
from ..runtime.device import PRECISIONS, Runtime, enable_autograd
from ..runtime.kernel_check import are_kernels_usable
from ..runtime.memory import PGD_PLANS, MemoryPlan, MemoryPlanner, PlanCost
from ..runtime.progress import ignore_progress
from .config import get_demo_models, load_sample_photos

# The rewards sit out the middle step, so their weights are evicted and restored.
METHOD = preset(
    terms=[replace(term, every=min(term.every, 2)) for term in preset().terms if term.needs.denoiser], steps=3
)
REFERENCE_RUNTIME = Runtime(torch.device("cpu"), torch.float32)
MIN_FP32_SIMILARITY = 0.999
MIN_HALF_PRECISION_SIMILARITY = 0.98


@dataclass(frozen=True)
class GradientCheck:
    """One configuration to compare.

    Attributes:
        name: For display.
        runtime: The device, precision and speed-ups.
        plan: The memory plan.
        is_used: Whether a job on this device can select it. Other precisions are checked for information only.
    """

    name: str
    runtime: Runtime
    plan: MemoryPlan = field(default_factory=lambda: MemoryPlan(4))
    is_used: bool = True

    @property
    def min_similarity(self) -> float:
        return MIN_FP32_SIMILARITY if self.runtime.dtype == torch.float32 else MIN_HALF_PRECISION_SIMILARITY


def list_gradient_checks(runtime: Runtime) -> Iterator[GradientCheck]:
    """Yield the checks for the device and speed-ups of `runtime`. The face detector has no gradient to compare."""
    speedups = runtime.speedups - {"detector"}
    if "triton" in speedups and not are_kernels_usable(runtime.device, runtime.dtype):
        speedups -= {"triton"}
    fp32_runtime = Runtime(runtime.device, torch.float32, speedups)
    yield GradientCheck("no speed-up", replace(fp32_runtime, speedups=frozenset()))
    for name in sorted(speedups):
        yield GradientCheck(f"speed-up {name}", replace(fp32_runtime, speedups=frozenset({name})))
    for name, dtype in PRECISIONS.items():
        is_used = dtype in (runtime.dtype, torch.float32)
        yield GradientCheck(f"precision {name}", replace(fp32_runtime, dtype=dtype), is_used=is_used)
    for plan, _ in PGD_PLANS:
        yield GradientCheck(f"memory plan: {plan.describe()}", fp32_runtime, plan)


def compute_reference_gradients() -> Tensor:
    """Return the gradients that `measure_gradient_similarity` compares with."""
    return _compute_gradients(GradientCheck("reference", REFERENCE_RUNTIME))


def measure_gradient_similarity(check: GradientCheck, reference_gradients: Tensor) -> float:
    """Return the lowest cosine similarity of a view's gradient to its reference; NaN if one is not finite."""
    return float(torch.cosine_similarity(_compute_gradients(check), reference_gradients).min())


@enable_autograd()
def _compute_gradients(check: GradientCheck) -> Tensor:
    """Return the gradient of every view in the steps of `METHOD`, `[view, element]`, at a zero perturbation."""
    runtime = check.runtime
    photos, faces = load_sample_photos()
    loaded_models = LoadedModels(METHOD, get_demo_models(), runtime)
    states = [
        PhotoState.create(photo, target_faces, loaded_models.view_size, METHOD, runtime.device)
        for photo, target_faces in zip(photos, build_target_faces(photos, faces, []), strict=True)
    ]
    objective = Objective(METHOD, loaded_models)
    planner = MemoryPlanner([PlanCost(check.plan, 0)], runtime, loaded_models.view_size)
    generator = torch.Generator().manual_seed(0)
    gradients = []
    with loaded_models.allow_eviction("eviction" in runtime.speedups):
        pgd = ProjectedGradientAscent(states, METHOD, objective, generator, lambda group: planner, ignore_progress)
        for step_groups in pgd.schedule:
            samples = pgd.sampler.sample_views(states, step_groups)
            loss_scale = None
            while loss_scale != pgd.estimator.loss_scaler.scale:  # fp16 skips a view that overflows.
                loss_scale = float(pgd.estimator.loss_scaler.scale)
                batches, _ = pgd.estimator.compute_gradients(samples)
            gradients += [batch.gradients.flatten(1).cpu() for batch in batches]
    return torch.cat(gradients)
