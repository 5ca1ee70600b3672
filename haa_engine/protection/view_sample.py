"""One sample of the expectation over transformation (EOT), and its gradient."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..images.geometry import Box
from ..models.diffusion.noise import NoiseSample
from .augmentation import EotTransform
from .editor_scales import EditorScale
from .perturbation import Perturbation
from .posting import Posting
from .target_faces import TargetFace


@dataclass(frozen=True)
class ViewSample:
    """All random values of one view in one step, so that neither the micro-batch nor a retry changes them.

    A view is produced in two stages. `render` resamples and posts a window of the perturbed photo, and is where the
    models' backward pass stops. `transform` then maps that rendering to the models' input, differentiably.

    Attributes:
        perturbation: The perturbation of the photo.
        window: The square to render, in photo pixels.
        noise: The diffusion noise for the checkpoint's latents; None if the job has no checkpoint encoder.
        transform: The augmentation.
        faces: The faces in the transformed view, in view pixels.
        term_draws: The result of `Term.draw` for each active term; empty while a photo is being scored.
        posting: The downscale, JPEG and resize; None renders the window directly.
        editor_scale: The scale, for a view of an editor's input.
        is_recurring: Whether later steps sample the same clean view, because none of its pixels is random.
    """

    perturbation: Perturbation
    window: Box
    noise: NoiseSample | None
    transform: EotTransform
    faces: Sequence[TargetFace]
    term_draws: Sequence[Any] = ()
    posting: Posting | None = None
    editor_scale: EditorScale | None = None
    is_recurring: bool = False

    def render(self, perturbed: bool = True) -> Tensor:
        """Return the window before `transform`, `[3, size, size]` in [0, 1]."""
        if self.posting is None:
            return self.perturbation.render(self.window, perturbed)
        return self.posting.apply(self.perturbation.render(self.window, perturbed, self.posting.posted_size))

    def backpropagate_posting(self, gradient: Tensor) -> Tensor:
        """Map a gradient with respect to `render()` to one with respect to the window before posting.

        The posting is recomputed, so that no graph is held while the models run, and so that gradient balancing
        sees every view at one size. The perturbation must not have changed since `render`.
        """
        if self.posting is None:
            return gradient
        rendering = self.perturbation.render(self.window, size=self.posting.posted_size).requires_grad_()
        view = self.posting.apply(rendering)
        # Balancing may have summed the channels of a grayscale photo; the scale of a gradient is irrelevant.
        (window_gradient,) = torch.autograd.grad(view, rendering, gradient.expand_as(view))
        return window_gradient

    def render_clean_view(self) -> Tensor:
        """Return the unperturbed window after augmentation, `[3, size, size]` in [0, 1]."""
        return self.transform.apply(self.render(perturbed=False))


class ViewGradient(NamedTuple):
    """The gradient with respect to `sample.render()`, `[channel, size, size]`."""

    sample: ViewSample
    gradient: Tensor


class GradientBatch(NamedTuple):
    """The gradients of one loss group for a micro-batch, `[view, 3, size, size]`."""

    samples: Sequence[ViewSample]
    gradients: Tensor
    group_weight: float
