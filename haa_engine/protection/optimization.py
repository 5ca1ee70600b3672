"""Sets up one run of PGD: tensor placement, memory planning, the surrogate and the timestep search."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import torch

from ..runtime import memory
from ..runtime.memory import DENOISING_PLANS, PGD_PLANS, MemoryPlanner, add_denoiser_pass, estimate_activation_bytes
from ..runtime.progress import Progress, ProgressCallback, track_progress
from .loss_schedule import LossGroup
from .method import Method
from .objective import Objective
from .pgd import ProjectedGradientAscent
from .photo_state import PhotoState
from .timestep_search import search_timesteps

# A fixed number, so that device memory does not grow with the number of photos.
MAX_PHOTOS_ON_DEVICE = 4
MAX_PHOTO_MEMORY_FRACTION = 0.05


def optimize_perturbations(
    photos: Sequence[PhotoState],
    method: Method,
    objective: Objective,
    seed: int,
    micro_batch: int,
    on_progress: ProgressCallback,
) -> None:
    """Run all steps of `method`, and update the photos' perturbations in place.

    Args:
        photos: The photos. Their tensors are in RAM before and after the call.
        method: The method.
        objective: The objective of `method`.
        seed: Seeds every random sample.
        micro_batch: The number of views per pass; 0 selects it from the free memory.
        on_progress: Receives progress, and may raise to cancel.
    """
    loaded_models = objective.loaded_models
    runtime = loaded_models.runtime
    generator = torch.Generator().manual_seed(seed)

    resident_photos = photos[:MAX_PHOTOS_ON_DEVICE]
    resident_bytes = sum(photo.nbytes for photo in resident_photos)
    if resident_bytes <= MAX_PHOTO_MEMORY_FRACTION * memory.get_free_bytes(runtime.device):
        for photo in resident_photos:
            photo.move_to(runtime.device)

    surrogate = None
    if method.trains_surrogate:
        from .surrogate import SurrogateTrainer  # It imports diffusers, which a job on faces alone does not need.

        surrogate = SurrogateTrainer(loaded_models, photos, method, generator, micro_batch, on_progress)
    reserved_bytes = surrogate.idle_bytes if surrogate else 0

    def create_planner(group: LossGroup) -> MemoryPlanner:
        plans = DENOISING_PLANS if group.needs.denoiser and not group.uses_decoder else PGD_PLANS
        if group.uses_antithetic_noise:
            plans = add_denoiser_pass(plans)
        image_size = loaded_models.compute_equivalent_image_size(group.needs)
        return MemoryPlanner(plans, runtime, image_size, reserved_bytes, micro_batch)

    fastest_plan_bytes = estimate_activation_bytes(PGD_PLANS[0].activation_gib, runtime, loaded_models.view_size)
    is_memory_limited = memory.get_free_bytes(runtime.device) < fastest_plan_bytes
    # A surrogate's trainer keeps references to the weights, so evicting them would free nothing.
    with loaded_models.allow_eviction("eviction" in runtime.speedups and is_memory_limited and not surrogate):
        pgd = ProjectedGradientAscent(photos, method, objective, generator, create_planner, on_progress)
        if method.noising.search_timesteps and method.needs.denoiser:
            pgd.photos = _select_timesteps(pgd, on_progress)
        pgd.run(surrogate)

    objective.set_surrogate(None)
    for photo in resident_photos:
        photo.move_to(torch.device("cpu"))


def _select_timesteps(pgd: ProjectedGradientAscent, on_progress: ProgressCallback) -> list[PhotoState]:
    photos = []
    for index, photo in enumerate(track_progress("Searching", pgd.photos, on_progress)):
        on_iteration = partial(on_progress, Progress("Searching", index, len(pgd.photos)))
        photos.append(replace(photo, timesteps=search_timesteps(photo, pgd, on_iteration)))
    return photos
