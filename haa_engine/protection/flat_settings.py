"""Maps flat setting names, such as `steps` or `identity_weight`, to the part or term that owns them."""

from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from typing import Any

from ..runtime.errors import UnknownChoiceError
from ..runtime.settings import Setting, get_settings
from .config import PART_TYPES
from .losses.base import Term
from .losses.registry import get_term_types

PART_NAME_BY_SETTING = {
    setting_name: part_name for part_name, part_type in PART_TYPES.items() for setting_name in get_settings(part_type)
}
RANDOM_REWARD = Setting(False, "Replace both rewards with a random one, as a control.")
# Every term has these fields, so their flat names start with the term's name.
_PREFIXED_FIELDS = ("weight", "every")


def get_flat_settings() -> dict[str, Setting]:
    """Return every setting of the parts and of the defined terms, by its flat name."""
    settings = {}
    for term_type in get_term_types().values():
        for field_name, setting in get_settings(term_type).items():
            settings[_get_flat_name(term_type, field_name)] = setting
    for part_type in PART_TYPES.values():
        settings.update(get_settings(part_type))
    settings["random_reward"] = RANDOM_REWARD
    return settings


def apply_term_settings(terms: Sequence[Term], settings: Mapping[str, Any]) -> tuple[Term, ...]:
    """Apply each flat setting to every term that has it.

    If no term has a setting, a term of the type that owns it is first appended with weight 0.

    Raises:
        UnknownChoiceError: No term type has a setting of that name.
        InvalidArgumentError: A value is invalid.
    """
    updated_terms = list(terms)
    # Weights come first, so that a setting that several term types have reaches the term that a weight appended.
    for flat_name in sorted(settings, key=lambda name: not name.endswith("_weight")):
        if not any(_find_field_name(term, flat_name) for term in updated_terms):
            updated_terms.append(_create_disabled_term(flat_name))
        for index, term in enumerate(updated_terms):
            if field_name := _find_field_name(term, flat_name):
                updated_terms[index] = replace(term, **{field_name: settings[flat_name]})
    return tuple(updated_terms)


def get_term_setting(terms: Sequence[Term], flat_name: str) -> Any:
    """Return a setting of the first term that has it, or else of a disabled term of the type that owns it.

    Raises:
        UnknownChoiceError: No term type has a setting of that name.
    """
    for term in terms:
        if field_name := _find_field_name(term, flat_name):
            return getattr(term, field_name)
    return get_term_setting([_create_disabled_term(flat_name)], flat_name)


def _create_disabled_term(flat_name: str) -> Term:
    for term_type in get_term_types().values():
        if _find_field_name(term_type, flat_name):
            return term_type(weight=0.0)
    raise UnknownChoiceError.from_choices("setting", flat_name, sorted(get_flat_settings()))


def _find_field_name(term: Term | type[Term], flat_name: str) -> str | None:
    return next((field.name for field in fields(term) if _get_flat_name(term, field.name) == flat_name), None)


def _get_flat_name(term: Term | type[Term], field_name: str) -> str:
    return f"{term.name}_{field_name}" if field_name in _PREFIXED_FIELDS else field_name
