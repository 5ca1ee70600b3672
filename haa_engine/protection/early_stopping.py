"""Stops optimizing a face once fresh views show that it has reached its target."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

import torch
from torch import Tensor

from ..images.geometry import Box
from .perturbation import Perturbation
from .photo_state import PhotoState
from .view_sample import ViewGradient

# A face stops if it had no gradient in this many steps, each with a view that no earlier step has seen.
CHECK_INTERVAL = 3


class EarlyStopping:
    """For methods whose terms all read face pixels. Such a term has no gradient below its `target_similarity`.

    A face is never stopped beside other terms, because their steps can raise its similarity again.
    """

    def __init__(self) -> None:
        self._has_gradient: dict[tuple[Perturbation, Box], list[Tensor]] = defaultdict(list)

    def record_gradients(self, view_gradients: Iterable[ViewGradient]) -> None:
        """Buffer whether each face view has a gradient, without synchronizing."""
        for sample, gradient in view_gradients:
            for face in sample.faces:
                self._has_gradient[sample.perturbation, face.detection.box].append(gradient.any())

    def select_active_photos(self, photos: Sequence[PhotoState], step: int) -> Sequence[PhotoState]:
        """Return the photos that continue after the 0-based `step`, without the views of their finished faces."""
        if (step + 1) % CHECK_INTERVAL:
            return photos
        finished_faces = {key for key, flags in self._has_gradient.items() if not torch.stack(flags).any()}
        self._has_gradient.clear()
        active_photos = []
        for photo in photos:
            views = [view for view in photo.face_views if (photo.perturbation, view.face_box) not in finished_faces]
            if views:
                active_photos.append(replace(photo, face_views=views))
        return active_photos
