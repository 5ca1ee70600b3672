"""L-infinity projected gradient ascent (PGD) with momentum and expectation over transformation (EOT)."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import batched
from typing import TYPE_CHECKING

import torch

from ..runtime.memory import MemoryPlanner
from ..runtime.progress import ProgressCallback
from .config import StepRule
from .early_stopping import EarlyStopping
from .gradient_estimator import GradientEstimator
from .loss_schedule import LossGroup, build_loss_schedule
from .method import Method
from .objective import Objective, RecordedScores, concatenate_scores
from .photo_state import PhotoState
from .step_monitor import SYNCHRONIZATION_INTERVAL, StepMonitor
from .view_sample import ViewGradient
from .view_sampler import ViewSampler, count_views

if TYPE_CHECKING:
    from .surrogate import SurrogateTrainer

# A photo's gradients are held until its last loss group has run, so this bounds the memory of a large job.
PHOTOS_PER_CHUNK = 16


class ProjectedGradientAscent:
    """Maximizes an objective over the perturbations of several photos, in place (Eqs. 12 and 13).

    Args:
        photos: The photos, each with its perturbation, optimizer and constraint.
        method: The step rule, the augmentation and the terms' periods.
        objective: The method's objective.
        generator: The CPU generator of all random samples.
        create_planner: Returns the memory planner of a loss group.
        on_progress: Called after each micro-batch. It may raise to cancel.
    """

    def __init__(
        self,
        photos: Sequence[PhotoState],
        method: Method,
        objective: Objective,
        generator: torch.Generator,
        create_planner: Callable[[LossGroup], MemoryPlanner],
        on_progress: ProgressCallback,
    ) -> None:
        self.photos = photos
        self.method = method
        self.objective = objective
        self.schedule = build_loss_schedule(method, objective.loaded_models.resolve_needs)
        self.sampler = ViewSampler(method, objective.loaded_models, generator)
        self.monitor = StepMonitor(method.step_rule.steps, on_progress)
        self.estimator = GradientEstimator(objective, self.schedule, create_planner, self.monitor)
        self.balancer = objective.balancer
        self._generator = generator
        reads_only_faces = bool(objective.terms) and all(term.reads_face_pixels for term in objective.terms)
        self._early_stopping = EarlyStopping() if reads_only_faces else None

    def run(self, surrogate: SurrogateTrainer | None = None) -> None:
        """Take all steps, training `surrogate` between bursts of them.

        Raises:
            NonFiniteGradientError, ZeroGradientError: A view's gradient is unusable.
        """
        if random_start := self.method.step_rule.random_start:
            for photo in self.photos:
                photo.perturbation.delta = photo.constraint.sample_uniform(random_start, self._generator)
        for step in range(self.method.step_rule.steps):
            if surrogate and step % self.method.surrogate.burst_steps == 0:
                self._update_surrogate(surrogate, step)
            self.run_step(step)
            self.monitor.end_step(step)
            if step % SYNCHRONIZATION_INTERVAL == 0:
                self.sampler.scale_sampler.synchronize()
            if self._early_stopping:
                self.photos = self._early_stopping.select_active_photos(self.photos, step)
            if not self.photos:
                self.monitor.synchronize()
                break
        self.monitor.report_progress(self.method.step_rule.steps)

    def run_step(self, step: int) -> None:
        """Take one step on every photo."""
        self.monitor.begin_step(step, count_views(self.photos, self.schedule[step]))
        scores = []
        for photos in batched(self.photos, PHOTOS_PER_CHUNK):
            scores += self._update_photos(photos, step)
        self.objective.update_statistics(concatenate_scores(scores))

    def _update_photos(self, photos: Sequence[PhotoState], step: int) -> list[RecordedScores]:
        samples = self.sampler.sample_views(photos, self.schedule[step])
        gradient_batches, scores = self.estimator.compute_gradients(samples, self.monitor.report_views)
        self.sampler.record_scale_scores(gradient_batches, scores)
        view_gradients = self.balancer.balance_loss_groups(gradient_batches)
        for photo in photos:
            if photo.perturbation in view_gradients:
                self.update_photo(photo, view_gradients[photo.perturbation], step)
        return scores

    def update_photo(self, photo: PhotoState, view_gradients: Sequence[ViewGradient], step: int) -> None:
        """Move one photo along all its gradients of a step."""
        if self._early_stopping:
            self._early_stopping.record_gradients(view_gradients)
        balanced_gradients = self.balancer.balance_views(view_gradients)
        apply_gradient_step(photo, balanced_gradients, self.method.step_rule, self.method.get_step_levels(step))

    def _update_surrogate(self, surrogate: SurrogateTrainer, step: int) -> None:
        self.objective.set_surrogate(None)  # Frees the weights of the previous burst.
        self.monitor.synchronize()  # Otherwise the trainer would report a bad gradient as its own divergence.
        model = surrogate.train_for_burst(is_first=step == 0, on_step=lambda: self.monitor.report_progress(step))
        self.objective.set_surrogate(model)


def apply_gradient_step(
    photo: PhotoState, view_gradients: Sequence[ViewGradient], step_rule: StepRule, step_levels: float
) -> None:
    """Take an optimizer step of `step_levels` 8-bit levels, and project onto the constraint (Eq. 13)."""
    perturbation = photo.perturbation
    window_gradients = [(sample.window, sample.backpropagate_posting(gradient)) for sample, gradient in view_gradients]
    # Concentration compares the gradient's magnitude between cells, which differ in area.
    region, gradient = perturbation.backproject(window_gradients, as_density=step_rule.concentration > 0)
    delta = photo.optimizer.step(perturbation.get_delta(region), gradient, region, step_rule, step_levels)
    perturbation.set_delta(region, photo.constraint.project(delta, region))
