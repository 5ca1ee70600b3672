"""A protection method as data: a constraint, an optimizer, augmentation, a surrogate and weighted loss terms."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING, Any, Self

from ..models.needs import Needs, merge_needs
from ..runtime.errors import InvalidArgumentError, UnknownChoiceError
from ..runtime.settings import get_settings
from .config import PART_TYPES, Budget, MethodPart, Noising, StepRule, Surrogate, Viewing
from .flat_settings import PART_NAME_BY_SETTING, RANDOM_REWARD, apply_term_settings, get_term_setting
from .losses.base import TargetThreat, Term
from .losses.denoising import Denoising
from .losses.latent import LatentDistance
from .losses.registry import BUILT_IN_TERMS, compute_source_digest
from .losses.reward import FaceReward, ImageReward, RandomDirection

PAPER_TERMS = Denoising(1.0), ImageReward(0.2), FaceReward(0.2)

SERIALIZATION_VERSION = 1
# A setting of a later release is serialized only if it differs from its default, so adding one keeps all keys valid.
LAST_ALWAYS_SERIALIZED_RELEASE = 1

NO_DENOISER_CAVEAT = "no denoiser was targeted, which is weaker against fine-tuning"
_THREAT_DESCRIPTIONS = {
    TargetThreat.FINE_TUNING: "fine-tuning",
    TargetThreat.FACE_SWAP: "face swaps and identity adapters",
    TargetThreat.EDITING: "image editors",
}


@dataclass(frozen=True, init=False)
class Method:
    """The settings of a protection job. The defaults are the paper's HAA.

    At run time every flat setting is also an attribute (`method.steps`). Type checkers see only the declared fields,
    so typed code reads `method.step_rule.steps` or `method.get_setting("steps")`.

    Args:
        terms: The weighted loss terms.
        random_reward: Replace the reward terms with a random direction, as a control.
        **settings: Whole parts (`budget=Budget(8)`) and flat settings (`steps=50`, `identity_weight=1`).

    Raises:
        InvalidArgumentError: A setting is unknown or invalid, or all weights are 0.
    """

    budget: Budget
    step_rule: StepRule
    viewing: Viewing
    noising: Noising
    surrogate: Surrogate
    terms: tuple[Term, ...]
    random_reward: bool

    def __init__(self, *, terms: Sequence[Term] = PAPER_TERMS, random_reward: bool = False, **settings: Any) -> None:
        RANDOM_REWARD.validate("random_reward", random_reward)
        if not isinstance(terms, Sequence) or not all(isinstance(term, Term) for term in terms):
            raise InvalidArgumentError(
                f"terms must be a list of Term objects, such as [haa.term('denoising')], got {terms!r}.",
                parameter="terms",
            )
        parts = {part_name: _build_part(part_name, settings) for part_name in PART_TYPES}
        term_settings = {
            name: value for name, value in settings.items() if name not in parts and name not in PART_NAME_BY_SETTING
        }
        vars(self).update(parts, terms=apply_term_settings(terms, term_settings), random_reward=random_reward)
        if not self.active_terms and not self.step_rule.random_start:
            raise InvalidArgumentError("At least one of the terms must have a weight above 0.", parameter="terms")

    # Hidden from type checkers, which would otherwise accept any misspelled attribute.
    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            # pickle and copy look up attributes before they restore the fields.
            if "terms" not in vars(self):
                raise AttributeError(name)
            try:
                return self.get_setting(name)
            except UnknownChoiceError:
                raise AttributeError(f"Method has no attribute or setting {name!r}") from None

    def get_setting(self, name: str) -> Any:
        """Return the value of a flat setting. The weight of a term that the method lacks is 0.

        Raises:
            UnknownChoiceError: There is no setting of that name.
        """
        if name == "random_reward":
            return self.random_reward
        if name in PART_NAME_BY_SETTING:
            return getattr(getattr(self, PART_NAME_BY_SETTING[name]), name)
        return get_term_setting(self.terms, name)

    def but(self, **changes: Any) -> Self:
        """Return a copy with some fields or flat settings changed."""
        return replace(self, **changes)

    def without_denoiser(self) -> Self:
        """Return the method for a job with no checkpoint: encoder losses take over the denoiser terms' weight."""
        denoiser_weight = sum(term.weight for term in self.terms if term.needs.denoiser)
        if not denoiser_weight:
            return self
        other_terms = [term for term in self.terms if not term.needs.denoiser]
        return self.but(terms=[LatentDistance(denoiser_weight, log_variance=True), *other_terms])

    def serialize(self) -> dict[str, Any]:
        """Return the method as JSON data for cache keys. It uses only setting names and `Term.name`."""
        return {
            "format_version": SERIALIZATION_VERSION,
            **{part_name: _serialize_fields(getattr(self, part_name)) for part_name in PART_TYPES},
            "terms": [_serialize_term(term) for term in self.terms],
            "random_reward": self.random_reward,
        }

    def get_step_levels(self, step: int) -> float:
        """Return the step size at a 0-based step, in 8-bit levels. It decays linearly."""
        rule = self.step_rule
        return rule.step_fraction * self.budget.budget_levels * (1 - rule.step_decay * step / rule.steps)

    @property
    def active_terms(self) -> tuple[Term, ...]:
        """The terms with a nonzero weight, after `random_reward` is applied."""
        terms = tuple(term for term in self.terms if term.weight)
        reward_terms = [term for term in terms if isinstance(term, ImageReward | FaceReward)]
        if not (self.random_reward and reward_terms):
            return terms
        control_term = RandomDirection(sum(term.weight for term in reward_terms), every=reward_terms[0].every)
        return *(term for term in terms if term not in reward_terms), control_term

    @property
    def needs(self) -> Needs:
        """The models that the active terms declare."""
        return merge_needs(term.needs for term in self.active_terms)

    @property
    def needs_face(self) -> bool:
        """Whether the method cannot change a photo that has no face."""
        terms = self.active_terms
        return self.budget.faces_only or (bool(terms) and all(term.requires_face for term in terms))

    @property
    def trains_surrogate(self) -> bool:
        """Whether the surrogate takes at least one training step."""
        surrogate = self.surrogate
        trains_before_a_burst = self.step_rule.steps > surrogate.burst_steps or surrogate.surrogate_lookahead
        return self.needs.denoiser and surrogate.surrogate_steps > 0 and trains_before_a_burst

    @property
    def is_control(self) -> bool:
        """Whether the method is an experimental control, which is not expected to protect."""
        return not self.active_terms or any(term.is_control for term in self.active_terms)

    @property
    def threats(self) -> set[TargetThreat]:
        """The threats that the active terms target."""
        return {term.threat for term in self.active_terms}

    @property
    def caveat(self) -> str:
        """Display text that names what the method does not target; empty for a control."""
        if self.is_control:
            return ""
        caveats = []
        targeted = [text for threat, text in _THREAT_DESCRIPTIONS.items() if threat in self.threats]
        if untargeted := [text for text in _THREAT_DESCRIPTIONS.values() if text not in targeted]:
            caveats.append(f"against {', '.join(targeted)}, NOT {' or '.join(untargeted)}")
        if TargetThreat.FINE_TUNING in self.threats and not self.needs.denoiser:
            caveats.append(NO_DENOISER_CAVEAT)
        return "; ".join(caveats)


def _build_part(part_name: str, settings: dict[str, Any]) -> MethodPart:
    part_type = PART_TYPES[part_name]
    part = settings.get(part_name, part_type())
    if not isinstance(part, part_type):
        raise InvalidArgumentError(
            f"{part_name} must be a {part_type.__name__}, got {part!r}. "
            f"Its flat settings are: {', '.join(get_settings(part_type))}.",
            parameter=part_name,
            value=part,
        )
    changes = {name: value for name, value in settings.items() if PART_NAME_BY_SETTING.get(name) == part_name}
    return replace(part, **changes)


def _serialize_term(term: Term) -> dict[str, Any]:
    serialized = {"term": term.name, **_serialize_fields(term)}
    if type(term) is not BUILT_IN_TERMS.get(term.name):
        serialized["source_digest"] = compute_source_digest(type(term))
    return serialized


def _serialize_fields(owner: MethodPart | Term) -> dict[str, Any]:
    settings = get_settings(owner)
    serialized = {}
    for field in fields(owner):
        value = getattr(owner, field.name)
        setting = settings.get(field.name)
        if setting and setting.release > LAST_ALWAYS_SERIALIZED_RELEASE and value == setting.default:
            continue
        serialized[field.name] = _serialize_value(value)
    return serialized


def _serialize_value(value: object) -> Any:
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, tuple | list):
        return [_serialize_value(element) for element in value]
    return repr(value)  # Only a field of a custom term can have another type.
