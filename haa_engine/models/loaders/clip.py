"""Builds a CLIP text encoder from weights in either of transformers' key layouts."""

from typing import Any

from accelerate import init_empty_weights
from transformers import CLIPTextConfig, CLIPTextModel

from .weights import StateDict, build_from_state_dict

KEY_PREFIX = "text_model."
UNUSED_KEY_SUFFIXES = ("position_ids", "text_projection.weight")


def build_clip_text_model(config: CLIPTextConfig, weights: StateDict, source: str) -> Any:
    """Return a frozen `CLIPTextModel`. Both files and releases of transformers vary in whether keys have `KEY_PREFIX`.

    Raises:
        InvalidModelError: `weights` does not match `config`. `source` is the subject of the message.
    """
    with init_empty_weights():
        first_key = next(iter(CLIPTextModel(config).state_dict()))
    prefix = KEY_PREFIX if first_key.startswith(KEY_PREFIX) else ""
    renamed_weights = {
        prefix + key.removeprefix(KEY_PREFIX): tensor
        for key, tensor in weights.items()
        if not key.endswith(UNUSED_KEY_SUFFIXES)
    }
    return build_from_state_dict(lambda: CLIPTextModel(config), renamed_weights, source)
