"""The resume key of release 0.5.0, so that the albums which that release protected are not protected again.

That key was the SHA-256 of `ascii((method, models_digest, seed, save_options))`. This module rebuilds the string from
the class names and field orders of that release. They are a stored format: never update them to follow a rename.
"""

import hashlib
from dataclasses import fields
from typing import Any

from ..protection.losses.base import Term
from ..protection.losses.registry import BUILT_IN_TERMS
from ..protection.method import Method
from .config import SaveOptions

# For each field of a method, and for each term's name: the class name and its fields.
PART_LAYOUTS = {
    "budget": ("Budget", "budget_levels masking faces_only colour_masking"),
    "step_rule": ("StepRule", "steps step_fraction step_decay momentum random_start balance_terms softness"),
    "viewing": ("Viewing", "edit_chance view_size"),
    "noising": ("Noising", "prompt min_timestep max_timestep search_timesteps"),
    "surrogate": (
        "Surrogate",
        "surrogate_steps burst_steps surrogate_learning_rate surrogate_rank surrogate_keys_values "
        "surrogate_lookahead surrogate_batch surrogate_class_images",
    ),
}
TERM_LAYOUTS = {
    "denoising": ("Denoising", "weight every"),
    "feature": ("Feature", "weight every"),
    "latent": ("LatentTarget", "weight every tiled_target encoders"),
    "latent_distance": ("LatentDistance", "weight every encoders"),
    "identity": ("DecodedIdentity", "weight every recognizers"),
    "pixel_identity": ("PixelIdentity", "weight every recognizers coarse"),
    "image_reward": ("ImageReward", "weight every"),
    "face_reward": ("FaceReward", "weight every face_prompt redetect_faces face_availability"),
    "random_direction": ("RandomDirection", "weight every"),
}
FILE_FORMAT_FIELDS = {
    "PNG": "suffix='.png', lossy=False, holds_alpha=True, holds_grey=True, longest_side=2147483647",
    "JPEG": "suffix='.jpg', lossy=True, holds_alpha=False, holds_grey=True, longest_side=65500",
    "WEBP": "suffix='.webp', lossy=True, holds_alpha=True, holds_grey=False, longest_side=16383",
}
SITE_FIELDS = {
    "instagram": "most_width=1080, most_height=1350, most_bytes=8000000, shapes=(0.8, 1.91)",
    "whatsapp": "most_width=1600, most_height=1600, most_bytes=5000000, shapes=(0, inf)",
    "facebook": "most_width=2048, most_height=2048, most_bytes=8000000, shapes=(0, inf)",
    "x": "most_width=4096, most_height=4096, most_bytes=5000000, shapes=(0, inf)",
}


def compute_legacy_resume_key(method: Method, model_digests: list[str], seed: int, options: SaveOptions) -> str | None:
    """Return the key that release 0.5.0 stored for a job.

    Returns:
        None if the job uses a custom term, or a setting, term, format or site that the release did not have.
    """
    try:
        method_text = _format_method(method)
        options_text = _format_save_options(options)
    except KeyError:
        return None
    return _hash_text(f"({method_text}, {_hash_text(repr(model_digests))!r}, {seed!r}, {options_text})")


def _hash_text(text: str) -> str:
    return hashlib.sha256(text.encode("ascii", "backslashreplace")).hexdigest()


def _format_method(method: Method) -> str:
    parts = [f"{name}={_format_dataclass(getattr(method, name), *layout)}" for name, layout in PART_LAYOUTS.items()]
    terms = ", ".join(map(_format_term, method.terms))
    if len(method.terms) == 1:
        terms += ","
    return f"Method({', '.join(parts)}, terms=({terms}), random_reward={method.random_reward!r})"


def _format_term(term: Term) -> str:
    if type(term) not in BUILT_IN_TERMS.values():
        raise KeyError(term.name)  # That key omitted a custom term's source, which may have been edited since.
    return _format_dataclass(term, *TERM_LAYOUTS[term.name])


def _format_dataclass(instance: Any, class_name: str, field_names: str) -> str:
    """Raise KeyError if a newer setting differs from its default, since the key cannot express that."""
    names = field_names.split()
    for field in fields(instance):
        if field.name not in names and getattr(instance, field.name) != field.default:
            raise KeyError(field.name)
    return f"{class_name}({', '.join(f'{name}={getattr(instance, name)!r}' for name in names)})"


def _format_save_options(options: SaveOptions) -> str:
    file_format = f"FileFormat(name={options.file_format.name!r}, {FILE_FORMAT_FIELDS[options.file_format.name]})"
    site = f"Site(name={options.site.name!r}, {SITE_FIELDS[options.site.name]})" if options.site else "None"
    return (
        f"Saving(file_format={file_format}, quality={options.quality!r}, site={site}, "
        f"keep_rights={options.keep_rights!r})"
    )
