"""DINOv2. The cosine similarity of its embeddings is DreamBooth's metric of subject fidelity."""

import math
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from transformers import Dinov2Config, Dinov2Model

from ..images.photo import Pixels
from ..images.tensors import pixels_to_tensor
from ..runtime.errors import wrap_errors
from .errors import InvalidModelError, ModelErrorCode
from .loaders.weights import read_weights, reject_missing_weights

DINO_IMAGE_SIZE = 224
HEAD_WIDTH = 64
IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)


class Dino:
    """A DINOv2 model, sized from its weights. It runs on the CPU, since it is small and embeds few images."""

    def __init__(self, path: Path) -> None:
        self._path = path
        weights = read_weights(path)
        with wrap_errors(f"{path} is not a DINOv2 model", InvalidModelError), torch.random.fork_rng(devices=[]):
            width, _, patch_size, _ = weights["embeddings.patch_embeddings.projection.weight"].shape
            config = Dinov2Config(
                hidden_size=width,
                num_attention_heads=width // HEAD_WIDTH,
                num_hidden_layers=len({key.split(".")[2] for key in weights if key.startswith("encoder.layer.")}),
                patch_size=patch_size,
                image_size=patch_size * math.isqrt(weights["embeddings.position_embeddings"].shape[1] - 1),
            )
            # The keys differ between releases of transformers, and only from_pretrained converts them.
            network, loading_info = Dinov2Model.from_pretrained(
                None, config=config, state_dict=weights, output_loading_info=True
            )
        reject_missing_weights(sorted(loading_info["missing_keys"]), str(path))
        self._network = network.float().eval()

    @torch.no_grad()
    def embed_image(self, pixels: Pixels) -> NDArray[np.float32]:
        """Return the unit-norm embedding of a uint8 image of shape `[DINO_IMAGE_SIZE, DINO_IMAGE_SIZE, 3]`.

        Raises:
            InvalidModelError: The embedding is zero or not finite.
        """
        mean, std = torch.tensor([IMAGENET_MEAN, IMAGENET_STD])[..., None, None]
        embedding = self._network((pixels_to_tensor(pixels)[None] - mean) / std).pooler_output[0].numpy()
        norm = np.linalg.norm(embedding)
        if not 0 < norm < np.inf:
            raise InvalidModelError(
                f"{self._path} returned an embedding of norm {norm}; the file may be corrupt.",
                code=ModelErrorCode.INVALID_EMBEDDING,
            )
        return embedding / norm
