"""Computes the objective's gradient for view samples, in micro-batches that fit the device."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from ..models.needs import Needs, merge_needs
from ..runtime.memory import MemoryPlan, MemoryPlanner
from .loss_scaling import LossScaler
from .loss_schedule import LossGroup, ScheduledGroup
from .objective import Objective, RecordedScores
from .step_monitor import StepMonitor
from .view_sample import GradientBatch, ViewSample


class _PassResult(NamedTuple):
    gradients: Tensor
    max_magnitudes: Tensor
    scores: RecordedScores
    first_view: Tensor


class GradientEstimator:
    """Runs the forward and backward passes of a job.

    With fp16, a loss group's first pass is repeated until it does not overflow. Later passes do not wait for that
    check: a view that overflows is skipped, which happens in at most four micro-batches, since each lowers the scale.
    """

    def __init__(
        self,
        objective: Objective,
        schedule: Iterable[Sequence[ScheduledGroup]],
        create_planner: Callable[[LossGroup], MemoryPlanner],
        monitor: StepMonitor,
    ) -> None:
        self._objective = objective
        self._monitor = monitor
        self.loss_scaler = LossScaler(objective.loaded_models.runtime)
        self._calibrated_groups: set[LossGroup] = set()
        self._planners = {}
        for group, resident_needs in _collect_resident_needs(schedule).items():
            objective.loaded_models.evict_unused(resident_needs)  # A planner reads the free memory.
            self._planners[group] = create_planner(group)

    def compute_gradients(
        self,
        samples: Mapping[LossGroup, Sequence[ViewSample]],
        on_micro_batch: Callable[[int, Tensor], None] | None = None,
    ) -> tuple[list[GradientBatch], list[RecordedScores]]:
        """Differentiate each loss group with respect to its rendered views.

        Args:
            samples: The view samples of each loss group.
            on_micro_batch: Receives the size and the first view of each finished micro-batch.

        Returns:
            The gradients and the raw scores of each micro-batch.
        """
        self._objective.loaded_models.evict_unused(merge_needs(group.needs for group in samples))
        gradient_batches = []
        scores = []
        for group, group_samples in samples.items():
            # Face terms are zero on a view with no face. The final check for an unchanged photo covers that case.
            allow_zero = all(self._objective.terms[index].requires_face for index in group.term_indices)
            planner = self._planners[group]
            for micro_batch, result in planner.map_micro_batches(group_samples, partial(self._run_pass, group)):
                photo_names = [sample.perturbation.photo.name for sample in micro_batch]
                self._monitor.record_batch(photo_names, result.max_magnitudes, allow_zero, result.scores)
                gradient_batches.append(GradientBatch(micro_batch, result.gradients, group.weight))
                scores.append(result.scores)
                if on_micro_batch:
                    on_micro_batch(len(micro_batch), result.first_view)
        return gradient_batches, scores

    def _run_pass(self, group: LossGroup, samples: Sequence[ViewSample], memory_plan: MemoryPlan) -> _PassResult:
        rendered = torch.stack([sample.render() for sample in samples]).requires_grad_()
        views = torch.stack([sample.transform.apply(view) for sample, view in zip(samples, rendered, strict=True)])
        values, scores = self._objective.evaluate(views, samples, group, memory_plan, self.loss_scaler.scale)
        if values.requires_grad:
            (gradients,) = torch.autograd.grad(values.sum(), rendered)
        else:
            gradients = torch.zeros_like(rendered)
        max_magnitudes = gradients.abs().amax((1, 2, 3))
        if (has_overflowed := self.loss_scaler.update_scale(gradients)) is not None:
            if group not in self._calibrated_groups and has_overflowed.any():
                return self._run_pass(group, samples, memory_plan)
            self._calibrated_groups.add(group)
            gradients = gradients.masked_fill(has_overflowed, 0)
            max_magnitudes = max_magnitudes.masked_fill(has_overflowed.flatten(), 1)  # A skipped view is no fault.
        return _PassResult(gradients, max_magnitudes, scores, rendered[0].detach())


def _collect_resident_needs(schedule: Iterable[Sequence[ScheduledGroup]]) -> dict[LossGroup, Needs]:
    """Return, for each loss group, the models of all the steps in which it runs."""
    resident_needs: dict[LossGroup, Needs] = defaultdict(Needs)
    for step_groups in schedule:
        step_needs = merge_needs(group.needs for group, _ in step_groups)
        for group, _ in step_groups:
            resident_needs[group] |= step_needs
    return resident_needs
