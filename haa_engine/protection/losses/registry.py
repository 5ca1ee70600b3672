"""Looks up loss terms by name."""

import hashlib
import inspect
import marshal
from dataclasses import fields
from typing import Any

from ...runtime.errors import UnknownChoiceError
from .base import DEFINED_TERM_TYPES, Term
from .denoising import Denoising, DenoisingTarget, Feature, ScoreDistillation
from .identity import DecodedIdentity, PixelIdentity
from .latent import EditorDistance, LatentDistance, LatentTarget
from .reward import FaceReward, ImageReward, RandomDirection

# The order matters: a flat setting that no term of a method has appends the first type that owns it.
BUILT_IN_TERMS: dict[str, type[Term]] = {
    term_type.name: term_type
    for term_type in (
        Denoising,
        Feature,
        LatentTarget,
        LatentDistance,
        DecodedIdentity,
        PixelIdentity,
        ImageReward,
        FaceReward,
        RandomDirection,
        DenoisingTarget,
        ScoreDistillation,
        EditorDistance,
    )
}


def get_term_types() -> dict[str, type[Term]]:
    """Return the built-in and then the custom term types by name."""
    return BUILT_IN_TERMS | DEFINED_TERM_TYPES


def compute_source_digest(term_type: type[Term]) -> str:
    """Hash the code of a custom term and its custom base classes, so that an edit invalidates cached results.

    The whole file counts, because the term may call other functions in it. A class from a notebook has no file, so
    the bytecode of its methods counts instead.
    """
    digest = hashlib.sha256()
    for base in term_type.__mro__:
        if not issubclass(base, Term) or base is Term or base in BUILT_IN_TERMS.values():
            continue
        if base._source_hash:
            digest.update(base._source_hash)
        else:
            for member in vars(base).values():
                function = member.fget if isinstance(member, property) else member
                if inspect.isfunction(function):
                    digest.update(marshal.dumps(function.__code__, 2))  # Later versions depend on reference counts.
    return digest.hexdigest()


def get_term_type(name: str) -> type[Term]:
    """Return the term type of this name.

    Raises:
        UnknownChoiceError: No term has that name.
    """
    term_types = get_term_types()
    if name not in term_types:
        raise UnknownChoiceError.from_choices("term", name, term_types)
    return term_types[name]


def term(name: str, /, **settings: Any) -> Term:
    """Create a loss term.

    Args:
        name: The name of a built-in or custom term.
        **settings: `weight`, `every` and the term's own fields.

    Raises:
        InvalidArgumentError: The term or a setting is unknown, or a value is invalid.
    """
    term_type = get_term_type(name)
    field_names = [field.name for field in fields(term_type)]
    for setting_name in settings:
        if setting_name not in field_names:
            raise UnknownChoiceError.from_choices(f"{name} setting", setting_name, field_names)
    return term_type(**settings)
