"""Reads and writes reward models in ImageReward's key layout, which FaceScore shares."""

import re
from collections.abc import Iterable
from pathlib import Path

from tokenizers import BertWordPieceTokenizer
from torch import Tensor

from ...runtime.errors import wrap_errors
from ..errors import InvalidModelError, ModelErrorCode
from ..reward import HEAD_LAYER_INDICES, MAX_TOKENS, RewardModel, RewardNetwork
from .weights import StateDict, build_from_state_dict, read_weights

UNUSED_KEY_PATTERN = re.compile(r"blip\.(vision|text)_proj\.|.*position_ids$")
# Substring replacements from ImageReward's keys to RewardNetwork's, applied in order. ^ matches the start of a key.
KEY_RENAMES = (
    ("^blip.visual_encoder.", "^vision."),
    ("^vision.cls_token", "^vision.embeddings.class_embedding"),
    ("^vision.pos_embed", "^vision.embeddings.position_embedding"),
    ("^vision.patch_embed.proj", "^vision.embeddings.patch_embedding"),
    ("^vision.norm.", "^vision.post_layernorm."),
    ("^vision.blocks.", "^vision.encoder.layers."),
    (".norm1.", ".layer_norm1."),
    (".norm2.", ".layer_norm2."),
    (".attn.qkv.", ".self_attn.qkv."),
    (".attn.proj.", ".self_attn.projection."),
    ("^blip.text_encoder.", "^text."),
    *((f"^mlp.layers.{mlp_index}.", f"^head.{index}.") for index, mlp_index in enumerate(HEAD_LAYER_INDICES)),
)
# BLIP appends two special tokens to BERT's vocabulary.
BLIP_EXTRA_TOKEN_COUNT = 2


def load_reward_file(path: Path, vocabulary_path: Path) -> RewardModel:
    """Read `path`, and build its model with `build_reward_model`."""
    return build_reward_model(read_weights(path), path, vocabulary_path)


def build_reward_model(weights: StateDict, path: Path, vocabulary_path: Path) -> RewardModel:
    """Build a frozen reward model of any width and depth.

    Args:
        weights: The state dict, with ImageReward's keys.
        path: The origin of `weights`, for messages.
        vocabulary_path: BERT's vocab.txt.

    Raises:
        InvalidModelError: `weights` is incomplete, or the vocabulary does not match it.
    """
    renamed_weights = {
        _rename_key(key, KEY_RENAMES): tensor for key, tensor in weights.items() if not UNUSED_KEY_PATTERN.match(key)
    }
    shapes = {key: tensor.shape for key, tensor in renamed_weights.items()}
    # RewardNetwork raises KeyError for a missing weight whose shape it reads.
    context = f"{path} is not an ImageReward or FaceScore file; it lacks"
    with wrap_errors(context, InvalidModelError, code=ModelErrorCode.MISSING_WEIGHTS):
        network = build_from_state_dict(lambda: RewardNetwork(shapes), renamed_weights, str(path))
    with wrap_errors(f"{vocabulary_path} is not a BERT vocabulary", InvalidModelError):
        tokenizer = BertWordPieceTokenizer(str(vocabulary_path), lowercase=True)
    tokenizer.enable_truncation(MAX_TOKENS)
    token_count, expected_count = tokenizer.get_vocab_size(), network.text.config.vocab_size
    if not expected_count - BLIP_EXTRA_TOKEN_COUNT <= token_count <= expected_count:
        raise InvalidModelError(
            f"{vocabulary_path} has {token_count} tokens, but {path} was trained with {expected_count}.",
            code=ModelErrorCode.VOCABULARY_MISMATCH,
        )
    return RewardModel(network, tokenizer)


def export_reward_weights(network: RewardNetwork) -> dict[str, Tensor]:
    """Return the state dict with ImageReward's keys, on the CPU and ready for safetensors."""
    inverse_renames = [(new, old) for old, new in reversed(KEY_RENAMES)]
    return {
        _rename_key(key, inverse_renames): tensor.cpu().contiguous() for key, tensor in network.state_dict().items()
    }


def _rename_key(key: str, renames: Iterable[tuple[str, str]]) -> str:
    anchored_key = f"^{key}"
    for old, new in renames:
        anchored_key = anchored_key.replace(old, new)
    return anchored_key[1:]
