"""ImageReward and FaceScore, which share one architecture: BLIP with a linear head."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Self

import torch
from tokenizers import BertWordPieceTokenizer
from torch import Tensor, nn
from transformers import BlipTextConfig, BlipVisionConfig
from transformers.models.blip.modeling_blip import BlipVisionModel
from transformers.models.blip.modeling_blip_text import BlipTextModel

from ..images.geometry import compute_center_window
from ..images.resample import resample_window
from ..runtime.device import Runtime, copy_to_device_async

# The statistics with which ImageReward normalises its raw output.
IMAGE_REWARD_MEAN = 0.16717362830052426
IMAGE_REWARD_STD = 1.0333394966054072
CLIP_PIXEL_MEAN = (0.48145466, 0.4578275, 0.40821073)
CLIP_PIXEL_STD = (0.26862954, 0.26130258, 0.27577711)
MAX_TOKENS = 35
HEAD_WIDTH = 64  # Of one attention head.
# The indices of the linear layers in ImageReward's MLP; the others are dropout.
HEAD_LAYER_INDICES = (0, 2, 4, 6, 7)

# The shape of each parameter, by its key in RewardNetwork's state dict.
ParameterShapes = Mapping[str, Sequence[int]]


class RewardNetwork(nn.Module):
    """A ViT, a BERT that cross-attends to it, and a linear head. Widths and depths are inferred from `shapes`."""

    def __init__(self, shapes: ParameterShapes) -> None:
        super().__init__()
        vision_width, _, patch_size, _ = shapes["vision.embeddings.patch_embedding.weight"]
        self.image_size = patch_size * math.isqrt(shapes["vision.embeddings.position_embedding"][1] - 1)
        self.vision = BlipVisionModel(
            BlipVisionConfig(
                hidden_size=vision_width,
                intermediate_size=shapes["vision.encoder.layers.0.mlp.fc1.weight"][0],
                num_hidden_layers=_count_layers(shapes, "vision.encoder.layers."),
                num_attention_heads=vision_width // HEAD_WIDTH,
                image_size=self.image_size,
                patch_size=patch_size,
                layer_norm_eps=1e-6,
            )
        )
        vocabulary_size, text_width = shapes["text.embeddings.word_embeddings.weight"]
        text_config = BlipTextConfig(
            vocab_size=vocabulary_size,
            hidden_size=text_width,
            encoder_hidden_size=vision_width,
            intermediate_size=shapes["text.encoder.layer.0.intermediate.dense.weight"][0],
            num_hidden_layers=_count_layers(shapes, "text.encoder.layer."),
            num_attention_heads=text_width // HEAD_WIDTH,
            max_position_embeddings=shapes["text.embeddings.position_embeddings.weight"][0],
            is_decoder=True,  # Builds the cross-attention. Passing it to forward() too would apply a causal mask.
            bos_token_id=None,
            sep_token_id=None,
        )
        self.text = BlipTextModel(text_config, add_pooling_layer=False)
        widths = [text_width, *(shapes[f"head.{index}.weight"][0] for index in range(len(HEAD_LAYER_INDICES)))]
        self.head = nn.Sequential(*(nn.Linear(in_width, out_width) for in_width, out_width in pairwise(widths)))

    @classmethod
    def create_random(cls, shapes: ParameterShapes) -> Self:
        """Create a network with a random initialisation that can be trained."""
        network = cls(shapes)
        for parameter in network.vision.parameters():  # transformers uses std=1e-10, at which gradients vanish.
            if parameter.ndim > 1:
                nn.init.normal_(parameter, std=0.02)
        return network

    def forward(self, images: Tensor, token_ids: Tensor, attention_mask: Tensor | None = None) -> Tensor:
        """Return the raw fp32 scores, of shape `[batch]`.

        Args:
            images: `[batch, 3, image_size, image_size]`, from `normalize_images`.
            token_ids: `[batch, token]`, or `[1, token]` for one prompt for all images.
            attention_mask: `[batch, token]`, with 0 for padding.
        """
        image_features = self.vision(images.to(self.vision.dtype))[0]
        text_features = self.text(
            input_ids=token_ids.expand(len(images), -1),
            attention_mask=attention_mask,
            encoder_hidden_states=image_features,
        )[0]
        return self.head(text_features[:, 0])[:, 0].float()


@dataclass(frozen=True, eq=False)
class RewardModel:
    """A reward network with its preprocessing."""

    network: RewardNetwork
    tokenizer: BertWordPieceTokenizer
    normalize_scores: bool = True  # ImageReward's convention; FaceScore reports the raw output.

    def copy_to_device(self, runtime: Runtime) -> Self:
        """Return a frozen copy on the runtime's device, in its precision."""
        return replace(self, network=runtime.copy_to_device(self.network))

    def score_images(self, images: list[Tensor], prompt: str) -> Tensor:
        """Score the centre square of each image. The result is differentiable.

        Args:
            images: Each `[3, height, width]` in [0, 1], of any size.
            prompt: The text against which all are scored.

        Returns:
            Scores of shape `[len(images)]`; higher is better.
        """
        size, device = self.network.image_size, self.network.vision.device
        crops = [
            resample_window(image.to(device), compute_center_window(image.shape[2], image.shape[1], size), size)
            for image in images
        ]
        token_ids = copy_to_device_async(torch.tensor([self.tokenizer.encode(prompt).ids]), device)
        scores = self.network(normalize_images(torch.stack(crops).clamp(0, 1)), token_ids)
        return (scores - IMAGE_REWARD_MEAN) / IMAGE_REWARD_STD if self.normalize_scores else scores


def normalize_images(images: Tensor) -> Tensor:
    """Normalise `[..., 3, height, width]` images in [0, 1] with the channel statistics of BLIP and CLIP."""
    mean, std = copy_to_device_async(torch.tensor([CLIP_PIXEL_MEAN, CLIP_PIXEL_STD]), images.device)[..., None, None]
    return (images - mean) / std


def build_reward_shapes(
    image_size: int,
    patch_size: int,
    vision: tuple[int, int],
    text: tuple[int, int],
    vocabulary_size: int,
    head_widths: Sequence[int],
) -> ParameterShapes:
    """Return the shapes from which `RewardNetwork` infers its architecture.

    Args:
        image_size: The side of the input, in pixels.
        patch_size: The side of a ViT patch, in pixels.
        vision: The width and the layer count of the image encoder.
        text: The width and the layer count of the text encoder.
        vocabulary_size: The number of tokens.
        head_widths: The output width of each of the five layers of the head.
    """
    vision_width, vision_depth = vision
    text_width, text_depth = text
    return {
        "vision.embeddings.patch_embedding.weight": (vision_width, 3, patch_size, patch_size),
        "vision.embeddings.position_embedding": (1, (image_size // patch_size) ** 2 + 1, vision_width),
        "text.embeddings.word_embeddings.weight": (vocabulary_size, text_width),
        "text.embeddings.position_embeddings.weight": (512, text_width),
        **{f"vision.encoder.layers.{index}.mlp.fc1.weight": (4 * vision_width,) for index in range(vision_depth)},
        **{f"text.encoder.layer.{index}.intermediate.dense.weight": (4 * text_width,) for index in range(text_depth)},
        **{f"head.{index}.weight": (width,) for index, width in enumerate(head_widths)},
    }


def _count_layers(shapes: ParameterShapes, prefix: str) -> int:
    return 1 + max(int(key.removeprefix(prefix).partition(".")[0]) for key in shapes if key.startswith(prefix))
