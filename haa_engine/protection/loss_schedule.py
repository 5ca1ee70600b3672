"""Which loss terms run in each step, and which of them share a forward and backward pass."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from ..models.needs import ModelChoice, Needs, merge_needs
from .losses.base import TargetThreat, Term
from .losses.denoising import Denoising
from .method import Method


@dataclass(frozen=True)
class LossGroup:
    """Terms that share one forward and backward pass over the same view samples.

    Attributes:
        term_indices: Indices in `Method.active_terms`.
        needs: The models of the pass.
        weight: The sum of `weight * every`, which compensates for the steps that the terms skip.
        encoder: The only encoder to evaluate, if a term's encoders run in separate passes.
        uses_face_views: Whether every face gets a view, instead of the next view in the photo's cycle. Terms on face
            pixels are cheap enough for that.
        uses_decoder: Whether a term reads the one-step decodes.
        uses_antithetic_noise: Whether a term runs the denoiser a second time.
        uses_editor_scales: Whether views are tiles at an image editor's scales, instead of a trainer's crops.
    """

    term_indices: tuple[int, ...]
    needs: Needs
    weight: float = 1.0
    encoder: ModelChoice | None = None
    uses_face_views: bool = False
    uses_decoder: bool = False
    uses_antithetic_noise: bool = False
    uses_editor_scales: bool = False


class ScheduledGroup(NamedTuple):
    """A loss group in one step, with the number of earlier steps in which it ran."""

    group: LossGroup
    run_index: int


def build_loss_schedule(method: Method, resolve_needs: Callable[[Needs], Needs]) -> list[list[ScheduledGroup]]:
    """Return the loss groups of every step.

    Each group advances through a photo's views by its own `run_index`. With the step index, a period that shares a
    factor with the number of views would skip some views forever.
    """
    run_counts: Counter[LossGroup] = Counter()
    schedule = []
    for step in range(method.step_rule.steps):
        groups = schedule_loss_groups(method, resolve_needs, step)
        schedule.append([ScheduledGroup(group, run_counts[group]) for group in groups])
        run_counts.update(groups)
    return schedule


def schedule_loss_groups(method: Method, resolve_needs: Callable[[Needs], Needs], step: int) -> list[LossGroup]:
    """Return the loss groups of one step.

    A term with `every = N` runs in the first of N steps. The encoders of an encoder-only term run in the following
    steps instead, one in each, which spreads the expensive passes. A term against editors always has passes of its
    own, because its views differ.

    Args:
        method: The method.
        resolve_needs: Applies the overrides of `Models` to a term's needs.
        step: The 0-based step.
    """
    terms = method.active_terms
    periods = [get_period(term, method) for term in terms]

    def create_group(indices: Sequence[int]) -> LossGroup:
        group_terms = [terms[index] for index in indices]
        needs = merge_needs(resolve_needs(term.needs) for term in group_terms)
        weight = sum(terms[index].weight * periods[index] for index in indices)
        return LossGroup(
            tuple(indices),
            needs,
            weight,
            uses_decoder=any(term.needs.denoiser and term.reads_decoded for term in group_terms),
            uses_antithetic_noise=any(isinstance(term, Denoising) and term.antithetic for term in group_terms),
            uses_editor_scales=all(term.threat is TargetThreat.EDITING for term in group_terms),
        )

    shared_indices = []
    face_indices = []
    encoder_groups = []
    for index, term in enumerate(terms):
        is_encoder_only = term.needs.encoders and not term.needs.denoiser
        if is_encoder_only and (term.every > 1 or term.threat is TargetThreat.EDITING):
            group = create_group([index])
            for offset, encoder in enumerate(group.needs.encoders, 1):
                if (step - offset) % periods[index] == 0:
                    encoder_needs = replace(group.needs, encoders=(encoder,))
                    encoder_groups.append(replace(group, needs=encoder_needs, encoder=encoder))
        elif step % periods[index] == 0:
            if term.reads_face_pixels:
                face_indices.append(index)
            else:
                shared_indices.append(index)

    groups = [create_group(shared_indices)] if shared_indices else []
    groups += encoder_groups
    if face_indices:
        groups.append(replace(create_group(face_indices), uses_face_views=True))
    return groups


def get_period(term: Term, method: Method) -> int:
    """Return the term's `every`, limited so that it runs at least once in a short job."""
    return min(term.every, method.step_rule.steps)


def count_view_cycle_steps(method: Method) -> int:
    """Return how often the most frequent term that follows a photo's view cycle runs, at least 1."""
    periods = (term.every for term in method.active_terms if not term.reads_face_pixels)
    return max(1, method.step_rule.steps // min(periods, default=1))
