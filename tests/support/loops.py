"""Builds the PGD loop and its parts directly, with faces at fixed positions."""

from contextlib import contextmanager
from dataclasses import replace
from unittest.mock import patch

import torch

from haa_engine import Box, Face
from haa_engine.protection.augmentation import EotTransform
from haa_engine.protection.constraint import LinfConstraint
from haa_engine.protection.gradient_balancing import GradientBalancer
from haa_engine.protection.loaded_models import LoadedModels
from haa_engine.protection.objective import Objective
from haa_engine.protection.optimizer import MomentumOptimizer
from haa_engine.protection.perturbation import Perturbation
from haa_engine.protection.pgd import ProjectedGradientAscent, apply_gradient_step
from haa_engine.protection.photo_state import PhotoState
from haa_engine.protection.target_faces import build_target_faces
from haa_engine.protection.view_sample import ViewGradient, ViewSample
from haa_engine.protection.views import View, plan_view_cycle
from haa_engine.runtime.device import Runtime
from haa_engine.runtime.memory import MemoryPlan, MemoryPlanner, PlanCost
from haa_engine.runtime.progress import ignore_progress

CPU = Runtime.select("cpu")


class FixedFaces:
    """A detector stub, because models with random weights decode no faces."""

    def __init__(self, *boxes):
        self.faces = [Face(box, 1.0) for box in boxes]

    def detect_upright(self, pixels):
        return self.faces


ONE_FACE = FixedFaces(Box(12, 8, 50, 56))


def build_photo_state(photo, method, views=None, view_size=None, face_boxes=(), device=CPU.device):
    """By default a square photo has one view, at its own size."""
    views = views or [View(Box(0, 0, photo.width, photo.height))]
    perturbation = Perturbation(photo, views, view_size or photo.width, device)
    optimizer = MomentumOptimizer(perturbation.delta.shape, method.step_rule, method.budget)
    constraint = LinfConstraint(perturbation, method.budget, face_boxes)
    return PhotoState(perturbation, optimizer, constraint, views, [], method.noising.timesteps)


def step_photo(state, method, window, gradient, step_levels):
    """Take one PGD step along the raw gradient of one window."""
    balancer = GradientBalancer(
        balances_terms=False, balances_paths=False, balances_groups=False, has_momentum=bool(method.momentum)
    )
    sample = ViewSample(state.perturbation, window, None, EotTransform(), [])
    apply_gradient_step(state, balancer.balance_views([ViewGradient(sample, gradient)]), method.step_rule, step_levels)


def build_pgd(models, photos, method, micro_batch=4, runtime=CPU, detector=ONE_FACE, plan=None):
    """Every photo has the faces of `detector`, and only frame views."""
    loaded_models = LoadedModels(method, models, runtime)
    loaded_models.detector = detector
    view_size = loaded_models.view_size
    recognizers = [network.recognizer for network in loaded_models.recognizers.values()]
    target_faces = build_target_faces(photos, [detector.faces] * len(photos), recognizers)
    states = []
    for photo, faces in zip(photos, target_faces, strict=True):
        views = plan_view_cycle(photo.width, photo.height, [], view_size)
        state = build_photo_state(photo, method, views, view_size, device=runtime.device)
        states.append(replace(state, faces=faces, face_views=views[: len(faces)]))
    planner = MemoryPlanner([PlanCost(plan or MemoryPlan(micro_batch), 0)], runtime, view_size)
    generator = torch.Generator().manual_seed(0)
    objective = Objective(method, loaded_models)
    return ProjectedGradientAscent(states, method, objective, generator, lambda group: planner, ignore_progress)


def compute_view_gradients(pgd, step=0):
    """Run one step without moving the photos, and return its `ViewGradient`s in the order of the photos."""
    collected = []
    with patch.object(pgd, "update_photo", lambda photo, view_gradients, step: collected.extend(view_gradients)):
        pgd.run_step(step)
    return collected


def compute_gradients(pgd, steps=1):
    """Return the view gradients of the first steps as one `[view, 3, size, size]` tensor."""
    return torch.stack([view.gradient for step in range(steps) for view in compute_view_gradients(pgd, step)]).cpu()


@contextmanager
def record_gradients():
    """Yield a list that receives every view gradient of the PGD steps in the block."""
    gradients = []
    update_photo = ProjectedGradientAscent.update_photo

    def record_and_update(pgd, photo, view_gradients, step):
        gradients.extend(view.gradient for view in view_gradients)
        update_photo(pgd, photo, view_gradients, step)

    with patch.object(ProjectedGradientAscent, "update_photo", record_and_update):
        yield gradients
