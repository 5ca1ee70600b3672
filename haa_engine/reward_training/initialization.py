"""The initial weights of a reward model, and which of them are frozen."""

from collections.abc import Iterable
from pathlib import Path

import torch
from tokenizers import BertWordPieceTokenizer
from torch import nn

from ..models import resolver
from ..models.facade import Models
from ..models.loaders.reward_file import build_reward_model
from ..models.loaders.weights import read_weights
from ..models.reward import HEAD_LAYER_INDICES, HEAD_WIDTH, RewardModel, RewardNetwork, build_reward_shapes
from .config import SMALL_MODEL

MLP_HEAD_WIDTHS = (1024, 128, 64, 16, 1)  # As in ImageReward.
SPECIAL_TOKENS = ("[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]")
BLIP_ENCODER_PREFIXES = ("visual_encoder.", "text_encoder.")


def create_initial_model(start: str, models: Models, prompts: Iterable[str]) -> RewardModel:
    """Create a trainable fp32 reward model. New weights are drawn from torch's global generator.

    Args:
        start: `SMALL_MODEL` for a random network, or the path or catalog name of a reward file or BLIP checkpoint.
            A BLIP checkpoint gets a randomly initialised MLP head.
        models: Resolves `start`.
        prompts: The vocabulary of `SMALL_MODEL`; unused otherwise.

    Raises:
        ModelError: `start` is missing, or is not a reward model or BLIP checkpoint.
    """
    if start == SMALL_MODEL:
        return _create_small_model(prompts)
    weights_path, vocabulary_path = resolver.require_files(models, resolver.list_reward_files(models, start))
    weights = read_weights(weights_path)
    blip_weights = {f"blip.{key}": value for key, value in weights.items() if key.startswith(BLIP_ENCODER_PREFIXES)}
    if blip_weights:
        text_width = blip_weights["blip.text_encoder.embeddings.word_embeddings.weight"].shape[1]
        weights = blip_weights | _create_head_weights(text_width)
    model = build_reward_model(weights, Path(weights_path), vocabulary_path)
    model.network.float().requires_grad_()
    return model


def freeze_first_layers(network: RewardNetwork, fraction: float) -> None:
    """Freeze the embeddings and the first `fraction` of the layers of both encoders; nothing if `fraction` is 0."""
    if not fraction:
        return
    encoders = (
        (network.vision.embeddings, network.vision.encoder.layers),
        (network.text.embeddings, network.text.encoder.layer),
    )
    for embeddings, layers in encoders:
        embeddings.requires_grad_(False)
        for layer in layers[: int(fraction * len(layers))]:
            layer.requires_grad_(False)


def _create_head_weights(input_width: int) -> dict[str, torch.Tensor]:
    input_widths = (input_width, *MLP_HEAD_WIDTHS[:-1])
    head = nn.ModuleDict()
    for layer_index, in_features, out_features in zip(HEAD_LAYER_INDICES, input_widths, MLP_HEAD_WIDTHS, strict=True):
        head[str(layer_index)] = nn.Linear(in_features, out_features)
    return head.state_dict(prefix="mlp.layers.")


def _create_small_model(prompts: Iterable[str]) -> RewardModel:
    """Create a random 64-pixel model whose vocabulary is the words of `prompts`."""
    splitter = BertWordPieceTokenizer(lowercase=True)
    words: set[str] = set()
    for prompt in set(prompts):
        normalized = splitter.normalizer.normalize_str(prompt)
        words.update(word for word, _ in splitter.pre_tokenizer.pre_tokenize_str(normalized))
    vocabulary = {token: token_id for token_id, token in enumerate([*SPECIAL_TOKENS, *sorted(words)])}
    shapes = build_reward_shapes(
        image_size=64,
        patch_size=8,
        vision=(HEAD_WIDTH, 2),
        text=(HEAD_WIDTH, 1),
        vocabulary_size=len(vocabulary),
        head_widths=(HEAD_WIDTH, HEAD_WIDTH, HEAD_WIDTH, HEAD_WIDTH, 1),
    )
    return RewardModel(RewardNetwork.create_random(shapes), BertWordPieceTokenizer(vocabulary, lowercase=True))
