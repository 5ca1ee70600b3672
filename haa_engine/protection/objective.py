"""The objective that PGD maximizes: L_total of Eq. 12, or the weighted terms of any other method."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple

import torch
from torch import Tensor

from ..runtime.memory import MemoryPlan
from .errors import InvalidTermError
from .forward_pass import CleanPosteriorCache, ConditionedDenoiser, ForwardPass
from .gradient_balancing import GradientBalancer, PassBalancer
from .loaded_models import LoadedModels
from .loss_schedule import LossGroup, get_period
from .losses.base import Term
from .losses.context import Batch, TermState
from .method import Method
from .view_sample import ViewSample

if TYPE_CHECKING:
    from ..models.diffusion.model import DiffusionModel


class ScoreKey(NamedTuple):
    term_index: int  # In `Method.active_terms`.
    label: str


# The raw values that terms recorded, each of shape [count].
RecordedScores = dict[ScoreKey, Tensor]


def concatenate_scores(recordings: Iterable[RecordedScores]) -> RecordedScores:
    """Concatenate the values that have the same key."""
    tensors = defaultdict(list)
    for recording in recordings:
        for key, values in recording.items():
            tensors[key].append(values)
    return {key: torch.cat(values) for key, values in tensors.items()}


class Objective:
    """Evaluates the active terms of a method, and holds their state between steps."""

    def __init__(self, method: Method, loaded_models: LoadedModels) -> None:
        self.method = method
        self.terms = method.active_terms
        self.loaded_models = loaded_models
        self.balancer = GradientBalancer.from_settings(method.step_rule, self.terms, loaded_models)
        self._prompt = method.noising.prompt
        self._term_states = [
            TermState(
                index=index,
                name=term.name,
                weight=term.weight * get_period(term, method),
                needs=loaded_models.resolve_needs(term.needs),
                reads_decoded=term.reads_decoded,
                score_label=term.score.label if term.score else None,
            )
            for index, term in enumerate(self.terms)
        ]
        self._conditioned_denoiser: ConditionedDenoiser | None = None
        self._clean_cache: CleanPosteriorCache = {}
        self.set_surrogate(None)

    def set_surrogate(self, surrogate: DiffusionModel | None) -> None:
        """Select the model that denoises; None selects the checkpoint."""
        if self.loaded_models.needs.denoiser:
            model = surrogate or self.loaded_models.diffusion
            conditioning = model.text_encoder.encode_prompt(self._prompt)
            self._conditioned_denoiser = ConditionedDenoiser(model.denoiser, conditioning)

    def evaluate(
        self,
        views: Tensor,
        samples: Sequence[ViewSample],
        group: LossGroup,
        memory_plan: MemoryPlan,
        loss_scale: Tensor | float = 1.0,
    ) -> tuple[Tensor, RecordedScores]:
        """Evaluate one loss group.

        Args:
            views: The augmented views, `[view, 3, size, size]` in [0, 1].
            samples: The sample that produced each view.
            group: The terms to evaluate.
            memory_plan: Selects gradient checkpointing.
            loss_scale: The fp16 loss scale.

        Returns:
            The weighted sum times `loss_scale`, of shape `[view]`, and the terms' raw scores.

        Raises:
            InvalidTermError: A term returns the wrong shape, has no gradient, or reads an undeclared model.
        """
        states = [self._term_states[index] for index in group.term_indices]
        balancer = PassBalancer(self.balancer, states, loss_scale)
        forward_pass = ForwardPass(
            views, samples, self.loaded_models, self._conditioned_denoiser, memory_plan, balancer, self._clean_cache
        )
        total = views.new_zeros(len(views))
        scores: RecordedScores = {}
        for state in states:
            term = self.terms[state.index]
            batch = Batch(forward_pass, state, self._prompt, group.encoder)
            values = term(batch)
            _validate_term_output(term, values, len(views))
            total = total + state.weight * values
            if term.score is None:  # Every term has a loss curve.
                scores[ScoreKey(state.index, f"{term.name} term")] = values.detach().float()
            for label, recorded_values in batch.recorded_scores.items():
                scores[ScoreKey(state.index, label)] = recorded_values.float().flatten()
        return loss_scale * total, scores

    def update_statistics(self, scores: RecordedScores) -> None:
        """Update the terms' running statistics with all raw scores of one step."""
        for key, values in scores.items():
            self._term_states[key.term_index].reward_statistics.update(values)


def _validate_term_output(term: Term, values: object, view_count: int) -> None:
    if not isinstance(values, Tensor) or values.shape != (view_count,):
        actual = tuple(values.shape) if isinstance(values, Tensor) else type(values).__name__
        raise InvalidTermError(
            f"Term '{term.name}' must return a tensor of shape ({view_count},), got {actual}.",
            term=term.name,
            actual=actual,
        )
    # The other terms' gradients would hide a term that has none.
    if torch.is_grad_enabled() and not values.requires_grad and not term.requires_face:
        raise InvalidTermError(
            f"Term '{term.name}' does not depend on the views: its result has requires_grad=False.", term=term.name
        )
