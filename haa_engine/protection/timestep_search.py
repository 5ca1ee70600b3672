"""SimAC's search for the timesteps with the largest gradient."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from .pgd import ProjectedGradientAscent, apply_gradient_step
from .photo_state import PhotoState

MAX_ITERATIONS = 50
SAMPLES_PER_ITERATION = 5
REMOVAL_RADIUS = 20
MAX_RETAINED_TIMESTEPS = 100


def search_timesteps(
    photo: PhotoState, pgd: ProjectedGradientAscent, on_iteration: Callable[[], None]
) -> Sequence[int]:
    """Return the timesteps to sample for one photo, without changing its perturbation.

    Each iteration removes the timesteps around the sample with the smallest gradient, and steps a copy of the
    perturbation along the largest gradient.

    Args:
        photo: The photo, whose `timesteps` are the candidates.
        pgd: Provides the sampler and the gradients. Its method must use the denoiser.
        on_iteration: Called in each iteration. It may raise to cancel.
    """
    group = next(scheduled.group for scheduled in pgd.schedule[0] if scheduled.group.needs.denoiser)
    # The search ranks gradients by magnitude, which normalizing the group would erase.
    balancer = replace(pgd.balancer, balances_groups=False)
    scratch = photo.clone()
    for _ in range(MAX_ITERATIONS):
        if len(scratch.timesteps) <= MAX_RETAINED_TIMESTEPS:
            break
        on_iteration()
        samples = [pgd.sampler.sample_view(scratch) for _ in range(SAMPLES_PER_ITERATION)]
        gradient_batches, _ = pgd.estimator.compute_gradients({group: samples})
        view_gradients = balancer.balance_loss_groups(gradient_batches)[scratch.perturbation]
        weakest, *_, strongest = sorted(view_gradients, key=lambda view: float(view.gradient.abs().sum()))
        gradients = balancer.balance_views([strongest])
        apply_gradient_step(scratch, gradients, pgd.method.step_rule, pgd.method.get_step_levels(0))
        assert weakest.sample.noise is not None
        center = int(weakest.sample.noise.timesteps)
        removed_timesteps = range(center - REMOVAL_RADIUS, center + REMOVAL_RADIUS)
        timesteps = [timestep for timestep in scratch.timesteps if timestep not in removed_timesteps]
        scratch = replace(scratch, timesteps=timesteps)
    return scratch.timesteps
