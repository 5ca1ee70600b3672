"""Every rescaling of a gradient between the loss terms and the optimizer.

Without any of them, a view's gradient is that of the weighted sum of Eq. 12, `sum_t w_t * dL_t/dx`, and a weight
multiplies a loss. That is the preset `paper`. Models differ in gradient scale by orders of magnitude, so the other
presets replace a gradient `g`, separately for each view, by `weight * g / size(g)`, and a weight is then a share of
the gradient. In the order of the backward pass:

    rescaling   gradient at           becomes             applies if
    1 term      a term's input        w_t * g / l2(g)     balance_terms
                the decoder's input   W * g / l2(g)
    2 encoder   (a factor of w_t      E * softmax_e(8 *   a `latent` term evaluates E > 1 encoders in one pass
                in W of 3)            log(d_e / d0_e))
    3 path      an encoder's input    W * g / gm(g)       (balance_terms, or several encoders), and a term
                a pixel term's input  w_t * g / gm(g)     bypasses the checkpoint's encoder
    4 group     the view              G * g / gm(g)       a term has every > 1, or (balance_terms, and only some
                                                          terms read face pixels)
    5 view      the view              g / mean(|g|)       momentum, and 4 does not apply

    w_t       the weight of term t, times its `every`
    W         the sum of w_t over the terms of the pass that read through that network
    G         the sum of w_t over the terms of the loss group
    l2(g)     the L2 norm
    gm(g)     the geometric mean of the nonzero magnitudes
    d_e, d0_e the distance to the target under encoder e, now and for the clean view

For a pixel term, 3 replaces 1. Rescalings 1 to 3 are backward hooks where paths to the views merge, so they need no
additional backward pass. With fp16 they also reapply the loss scale that normalization removes.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Protocol, Self

import torch
from torch import Tensor
from torch.nn.functional import normalize

from ..models.needs import CHECKPOINT, ModelChoice, Needs
from .config import StepRule
from .loaded_models import LoadedModels
from .perturbation import Perturbation
from .view_sample import GradientBatch, ViewGradient

ENCODER_REWEIGHTING_EXPONENT = 8
DISTANCE_EPSILON = 0.01


class TermSettings(Protocol):
    """The attributes of a `Term` that select the rescalings."""

    @property
    def every(self) -> int: ...
    @property
    def needs(self) -> Needs: ...
    @property
    def reads_face_pixels(self) -> bool: ...


class WeightedTerm(Protocol):
    """The attributes of a `TermState` that determine the weights in a pass."""

    @property
    def index(self) -> int: ...
    @property
    def weight(self) -> float: ...
    @property
    def needs(self) -> Needs: ...
    @property
    def reads_decoded(self) -> bool: ...


@dataclass(frozen=True)
class GradientBalancer:
    """Selects the rescalings for a method, and applies those that follow the backward pass (4 and 5)."""

    balances_terms: bool
    balances_paths: bool
    balances_groups: bool
    has_momentum: bool

    @classmethod
    def from_settings(cls, step_rule: StepRule, terms: Sequence[TermSettings], loaded_models: LoadedModels) -> Self:
        """Evaluate the column "applies if" for a method's step rule and active terms."""
        has_pixel_term = any(not (term.needs.denoiser or term.needs.encoders) for term in terms)
        has_other_encoder = any(encoder != CHECKPOINT for encoder in loaded_models.needs.encoders)
        # One encoder's gradient can be many times another's, so several encoders are balanced in any method.
        has_several_encoders = len(loaded_models.encoders) > 1
        has_periodic_term = any(term.every > 1 for term in terms)
        has_separate_face_group = len({term.reads_face_pixels for term in terms}) > 1
        return cls(
            balances_terms=step_rule.balance_terms,
            balances_paths=(step_rule.balance_terms or has_several_encoders) and (has_pixel_term or has_other_encoder),
            balances_groups=has_periodic_term or (step_rule.balance_terms and has_separate_face_group),
            has_momentum=bool(step_rule.momentum),
        )

    def balance_loss_groups(self, batches: Iterable[GradientBatch]) -> dict[Perturbation, list[ViewGradient]]:
        """Apply rescaling 4, and collect the view gradients of each perturbation in their original order."""
        view_gradients = defaultdict(list)
        for batch in batches:
            gradients = batch.gradients
            if self.balances_groups:
                gradients = batch.group_weight * normalize_by_geometric_mean(gradients.flatten(1)).view_as(gradients)
            for sample, gradient in zip(batch.samples, gradients, strict=True):
                view_gradients[sample.perturbation].append(ViewGradient(sample, gradient))
        return dict(view_gradients)

    def balance_views(self, view_gradients: Iterable[ViewGradient]) -> list[ViewGradient]:
        """Apply rescaling 5, so that every view contributes equally to the momentum, whatever its timestep."""
        if not self.has_momentum or self.balances_groups:
            return list(view_gradients)
        balanced_gradients = []
        for sample, view_gradient in view_gradients:
            gradient = sample.perturbation.reduce_channels(view_gradient)
            gradient = gradient / gradient.abs().mean().clamp(min=torch.finfo().tiny)
            balanced_gradients.append(ViewGradient(sample, gradient))
        return balanced_gradients


class PassBalancer:
    """Applies rescalings 1 to 3 within one forward and backward pass.

    Each `wrap_` method returns the same values with a rescaled gradient, and changes no state.

    Args:
        balancer: The method's balancer.
        terms: The terms of the pass. Their declarations determine W.
        loss_scale: The fp16 loss scale, or 1.
    """

    def __init__(self, balancer: GradientBalancer, terms: Iterable[WeightedTerm], loss_scale: Tensor | float) -> None:
        self.balances_terms = balancer.balances_terms
        self._balances_paths = balancer.balances_paths
        self._loss_scale = loss_scale
        # By term index. After rescaling 2, a weight has shape [view, 1].
        self._encoder_weights: dict[ModelChoice, dict[int, float | Tensor]] = {}
        self._decoder_weights: dict[int, float] = {}
        for term in terms:
            encoders = (*term.needs.encoders, CHECKPOINT) if term.needs.denoiser else term.needs.encoders
            for encoder in encoders:
                self._encoder_weights.setdefault(encoder, {})[term.index] = term.weight
            if term.needs.denoiser and term.reads_decoded:
                self._decoder_weights[term.index] = term.weight

    def wrap_model_output(self, tensor: Tensor, term_weight: float) -> Tensor:
        """Apply rescaling 1 to a model output that one term reads."""
        if not self.balances_terms:
            return tensor
        return self._rescale_gradient(tensor, lambda: term_weight, normalize_by_l2_norm)

    def wrap_decoder_input(self, latents: Tensor) -> Tensor:
        """Apply rescaling 1 to the latents that the decoder reads."""
        if not self.balances_terms:
            return latents
        return self._rescale_gradient(latents, lambda: sum(self._decoder_weights.values()), normalize_by_l2_norm)

    def reweight_encoders(
        self, term: WeightedTerm, encoders: Sequence[ModelChoice], distances: Tensor, initial_distances: Tensor
    ) -> None:
        """Apply rescaling 2 to a term's weights, given distances of shape `[encoder, view]`.

        The distance falls much faster under SD's encoder than under SDXL's, and SD's gradient then reverses
        SDXL's progress.
        """
        log_ratios = ((distances.detach() + DISTANCE_EPSILON) / (initial_distances + DISTANCE_EPSILON)).log()
        shares = (ENCODER_REWEIGHTING_EXPONENT * log_ratios).softmax(0)
        for encoder, share in zip(encoders, shares, strict=True):
            self._encoder_weights[encoder][term.index] = term.weight * (len(encoders) * share)[:, None]

    def wrap_encoder_input(self, views: Tensor, encoder: ModelChoice) -> Tensor:
        """Apply rescaling 3 to the views that an encoder reads."""
        if not self._balances_paths:
            return views
        weights = self._encoder_weights[encoder]
        return self._rescale_gradient(views, lambda: sum(weights.values()), normalize_by_geometric_mean)

    def wrap_pixel_input(self, views: Tensor, term_weight: float) -> Tensor:
        """Apply rescaling 3, or else 1, to the views that one term reads directly."""
        if not self._balances_paths:
            return self.wrap_model_output(views, term_weight)
        return self._rescale_gradient(views, lambda: term_weight, normalize_by_geometric_mean)

    def _rescale_gradient(
        self, tensor: Tensor, get_weight: Callable[[], float | Tensor], normalize_rows: Callable[[Tensor], Tensor]
    ) -> Tensor:
        """The weight is read in the backward pass, because rescaling 2 depends on the encoders' outputs."""
        if not tensor.requires_grad:
            return tensor

        def rescale(gradient: Tensor) -> Tensor:
            return (self._loss_scale * get_weight() * normalize_rows(gradient.flatten(1))).view_as(gradient)

        alias = tensor.view_as(tensor)
        alias.register_hook(rescale)
        return alias


def normalize_by_l2_norm(rows: Tensor) -> Tensor:
    """Divide each row of `[view, element]` by its L2 norm. A zero row stays zero."""
    return normalize(rows, eps=1e-30)


def normalize_by_geometric_mean(rows: Tensor) -> Tensor:
    """Divide each row of `[view, element]` by the geometric mean of its nonzero magnitudes.

    A sign step depends on the typical element, and outliers dominate the L2 norm of the SDXL encoder's gradient.
    """
    is_nonzero = rows != 0
    log_sums = torch.where(is_nonzero, rows.abs(), 1).log().sum(1, keepdim=True)
    return rows / (log_sums / is_nonzero.sum(1, keepdim=True).clamp(min=1)).exp()
