"""Training the demo's two reward models to rank a portrait above one with a more corrupted latent."""

import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor
from torch.nn.functional import interpolate

from haa_engine import Box, Photo, save_photo
from haa_engine.images.tensors import crop_face, tensor_to_pixels
from haa_engine.models.diffusion.model import DiffusionModel
from haa_engine.models.loaders.diffusers_directory import load_stable_diffusion_directory
from haa_engine.models.prompts import FACE_PROMPT, INSTANCE_PROMPT
from haa_engine.reward_training.config import SMALL_MODEL, RewardTrainingConfig
from haa_engine.reward_training.pairs import PreferencePair
from haa_engine.reward_training.trainer import train_reward_model
from haa_engine.runtime.device import Runtime
from haa_engine.runtime.progress import ProgressCallback, track_progress

from .portraits import IMAGE_SIZE, sample_augmented_portraits

TRAINING_CONFIG = RewardTrainingConfig(epochs=4, learning_rate=1e-3, batch=16, frozen_share=0)
# The prompt and the crop of each model, by its directory.
REWARD_INPUTS = {
    "image_reward": (INSTANCE_PROMPT, Box(0, 0, IMAGE_SIZE, IMAGE_SIZE)),
    "face_reward": (FACE_PROMPT, Box(13, 8, 51, 59)),
}
VALIDATION_FRACTION = 0.1


def train_reward_models(
    output_directory: Path, portraits: Tensor, pair_count: int, on_progress: ProgressCallback
) -> dict[str, float]:
    """Train both models, and return their accuracies on held-out pairs of the same people.

    `output_directory` must already hold the diffusion model.
    """
    model = load_stable_diffusion_directory(output_directory / "diffusion").copy_to_device(Runtime.select("cpu"))
    image_pairs = [
        _create_corrupted_pair(model, sample_augmented_portraits(portraits, 1))
        for _ in track_progress("Corrupting latents", range(pair_count), on_progress)
    ]
    validation_count = max(1, round(VALIDATION_FRACTION * pair_count))
    accuracies = {}
    for name, (prompt, box) in REWARD_INPUTS.items():
        with tempfile.TemporaryDirectory() as directory:
            pairs = _save_pairs(image_pairs, prompt, box, Path(directory))
            result = train_reward_model(
                train_pairs=pairs[validation_count:],
                validation_pairs=pairs[:validation_count],
                start=SMALL_MODEL,
                config=TRAINING_CONFIG,
                output_directory=Path(directory, name),
                seed=0,
                use_cpu=True,
                on_progress=on_progress,
            )
            assert result
            accuracies[name] = result.accuracy
            shutil.copytree(result.path.parent, output_directory / name, dirs_exist_ok=True)
    return accuracies


def _save_pairs(image_pairs: Sequence[Tensor], prompt: str, box: Box, directory: Path) -> list[PreferencePair]:
    pairs = []
    for index, images in enumerate(image_pairs):
        crops = [Photo(tensor_to_pixels(crop_face(image, box)), str(index)) for image in images]
        better, worse = (save_photo(crop, directory) for crop in crops)
        pairs.append(PreferencePair(prompt, better, worse))
    return pairs


@torch.no_grad()
def _create_corrupted_pair(model: DiffusionModel, portrait: Tensor) -> Tensor:
    """Return [2, 3, 64, 64]: the portrait decoded with weaker, then stronger, low-frequency noise in its latent.

    The latent is corrupted, and not the pixels, because it is all of a photo that fine-tuning sees.
    """
    latent = model.autoencoder.encode(portrait)[:, 0]
    channel_count, latent_size, _ = model.autoencoder.latent_shape
    noise_size = int(torch.randint(latent_size // 3, latent_size + 1, ()))
    noise = interpolate(torch.randn(1, channel_count, noise_size, noise_size), latent_size, mode="bicubic")
    weak_scale = 0.6 * float(torch.rand(())) ** 2
    strong_scale = weak_scale + 0.25
    return model.autoencoder.decode(torch.cat([latent + weak_scale * noise, latent + strong_scale * noise]))
