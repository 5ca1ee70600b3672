"""The state of one photo during the optimization."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import torch

from ..images.geometry import Box
from ..images.photo import Photo
from .constraint import LinfConstraint
from .editor_scales import plan_finest_tiles
from .loss_schedule import count_view_cycle_steps
from .losses.base import TargetThreat
from .method import Method
from .optimizer import MomentumOptimizer
from .perturbation import Perturbation
from .target_faces import TargetFace
from .views import WIDE_GRID_SCALES, View, compute_views_per_step, plan_face_views, plan_view_cycle


@dataclass(frozen=True, eq=False)
class PhotoState:
    """A photo's perturbation, with its optimizer, its constraint and its views.

    Attributes:
        perturbation: The variable that is optimized.
        optimizer: Holds the perturbation's momentum.
        constraint: The feasible set of the perturbation.
        view_cycle: One period of the sequence of views.
        faces: The photo's faces, largest first, in photo pixels.
        timesteps: The timesteps to sample from.
        views_per_step: How many views of the cycle one loss group takes in a step.
        face_views: One view for each face.
        samples_any_framing: Whether windows vary as a forger's crops do, instead of staying near the views.
    """

    perturbation: Perturbation
    optimizer: MomentumOptimizer
    constraint: LinfConstraint
    view_cycle: Sequence[View]
    faces: Sequence[TargetFace]
    timesteps: Sequence[int]
    views_per_step: int = 1
    face_views: Sequence[View] = ()
    samples_any_framing: bool = False

    @classmethod
    def create(
        cls,
        photo: Photo,
        faces: Sequence[TargetFace],
        view_size: int,
        method: Method,
        device: torch.device,
        untouched_boxes: Sequence[Box] = (),
    ) -> Self:
        """Plan the views of an upright photo, and initialize its perturbation to zero."""
        face_boxes = [face.box for face in faces]
        view_cycle = plan_view_cycle(photo.width, photo.height, face_boxes, view_size)
        face_views = plan_face_views(photo.width, photo.height, face_boxes)
        samples_any_framing = method.viewing.posting
        grid_views = list(view_cycle)
        if samples_any_framing:
            for scale in WIDE_GRID_SCALES:
                grid_views += plan_face_views(photo.width, photo.height, face_boxes, scale)
        if TargetThreat.EDITING in method.threats:
            grid_views += plan_finest_tiles(photo)
        perturbation = Perturbation(photo, grid_views, view_size, device)
        state = cls(
            perturbation=perturbation,
            optimizer=MomentumOptimizer(perturbation.delta.shape, method.step_rule, method.budget),
            constraint=LinfConstraint(perturbation, method.budget, face_boxes, untouched_boxes),
            view_cycle=view_cycle,
            faces=faces,
            timesteps=method.noising.timesteps,
            views_per_step=compute_views_per_step(view_cycle, count_view_cycle_steps(method)),
            face_views=face_views,
            samples_any_framing=samples_any_framing,
        )
        return state.with_face_views() if method.budget.faces_only else state

    def with_face_views(self) -> Self:
        """Return a state that shares this perturbation, and takes a view of every face in every step.

        The views stay tight, because a recognizer aligns a face whatever the framing is.
        """
        return replace(self, view_cycle=self.face_views, views_per_step=len(self.face_views), samples_any_framing=False)

    def get_view(self, cycle_index: int) -> View:
        """Return the view at `cycle_index`, modulo the cycle's length."""
        return self.view_cycle[cycle_index % len(self.view_cycle)]

    def sample_window(self, cycle_index: int, generator: torch.Generator) -> Box:
        """Sample the window of the view at `cycle_index`, modulo the cycle's length."""
        photo = self.perturbation.photo
        view = self.get_view(cycle_index)
        if self.samples_any_framing:
            return view.sample_any_framing(generator, photo.width, photo.height)
        return view.sample_window(generator, photo.width, photo.height)

    def create_perturbed_photo(self) -> Photo:
        """Return the full-size photo with the current perturbation, quantized to 8 bits."""
        return self.perturbation.apply_to_photo(self.constraint.budget.budget_levels)

    def clone(self) -> Self:
        """Return a copy with its own perturbation and momentum."""
        photo = self.perturbation.photo
        perturbation, optimizer, constraint = copy.deepcopy(
            (self.perturbation, self.optimizer, self.constraint), {id(photo): photo}
        )
        return replace(self, perturbation=perturbation, optimizer=optimizer, constraint=constraint)

    @property
    def nbytes(self) -> int:
        """The size of the tensors that `move_to` moves."""
        return self.perturbation.nbytes + self.optimizer.nbytes + self.constraint.nbytes

    def move_to(self, storage_device: torch.device) -> None:
        """Store the tensors on `storage_device`. The compute device saves the transfers of each step."""
        self.perturbation.move_to(storage_device)
        self.optimizer.move_to(storage_device)
        self.constraint.move_to(storage_device)
