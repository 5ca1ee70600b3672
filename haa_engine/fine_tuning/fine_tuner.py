"""A complete fine-tuning run on one person's photos."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor

from ..images.geometry import crop_center_square
from ..images.photo import Photo
from ..images.tensors import pixels_to_tensor
from ..models.diffusion.model import DiffusionModel, WeightOverrides
from ..models.facade import Models
from ..models.loading import load_diffusion
from ..runtime.device import Runtime
from ..runtime.progress import Progress, ProgressCallback, track_progress
from ..storage.private_files import write_private_file
from .class_images import load_or_generate_class_images
from .config import Recipe, Sampling
from .errors import UnsupportedAttackError
from .parameters import BaseWeights, TrainableParameters, create_attack_parameters
from .trainer import Trainer, TrainingBatch

MEMORY_ADVICE = "The attack 'lora' needs the least; closing other GPU programs also helps."


@dataclass(frozen=True, eq=False)
class TrainingProvenance:
    """The inputs of a fine-tuning run."""

    photos: Sequence[Photo]
    recipe: Recipe
    seed: int


@dataclass(frozen=True, eq=False)
class FineTunedWeights:
    """The result of a fine-tuning run, held in RAM separately from its base model.

    Attributes:
        training: The inputs of the run.
        weights: The weights that differ from the base model's.
        placeholder_word: The word with new token embeddings, if any.
        lora_state_dict: The LoRA factors under ComfyUI's keys; empty unless the attack produces a LoRA.
    """

    training: TrainingProvenance
    weights: WeightOverrides
    placeholder_word: str | None
    lora_state_dict: dict[str, Tensor]

    def apply_to(self, model: DiffusionModel) -> DiffusionModel:
        """Return a view of the base `model` that uses these weights."""
        weights = _move_weights(self.weights, model.runtime.device, model.runtime.dtype)
        return model.with_weights(weights, self.placeholder_word)

    def save_lora(self, directory: Path, stem: str) -> Path:
        """Write the LoRA to a new owner-only .safetensors file, and return its path.

        Raises:
            UnsupportedAttackError: The attack does not produce a LoRA.
        """
        self.training.recipe.validate_produces_lora()
        return write_private_file(directory, stem, ".safetensors", safetensors.torch.save(self.lora_state_dict))


class FineTuner:
    """Loads a checkpoint onto the device, and fine-tunes it any number of times without modifying it."""

    def __init__(self, models: Models, runtime: Runtime, on_progress: ProgressCallback) -> None:
        self._models = models
        self._runtime = runtime
        self._on_progress = on_progress
        loaded_model = load_diffusion(models, as_attacker=True)
        self.model = loaded_model.copy_to_device(runtime)
        self._base_weights = BaseWeights(loaded_model, self.model)

    def encode_class_images(self, recipe: Recipe, sampling: Sampling) -> list[Tensor]:
        """Return the posteriors of the recipe's class images, which are generated with `sampling` unless cached."""
        self._validate_attack(recipe)
        images = load_or_generate_class_images(self._models, self.model, recipe, sampling, self._on_progress)
        return encode_photos(self.model, images, self._on_progress)

    def fine_tune(
        self,
        photos: Sequence[Photo],
        recipe: Recipe,
        class_posteriors: list[Tensor],
        seed: int,
        stage: str = "Training",
    ) -> FineTunedWeights:
        """Train on the center square of each photo.

        Args:
            photos: The instance images.
            recipe: The attack and its hyperparameters.
            class_posteriors: From `encode_class_images`. An empty list disables prior preservation.
            seed: Determines the initialization, the data order, the timesteps and the noise.
            stage: The stage name in progress reports.

        Raises:
            UnsupportedAttackError: The model family does not support the attack.
            DivergenceError: The loss is NaN or infinite.
        """
        self._validate_attack(recipe)
        generator = torch.Generator().manual_seed(seed)
        instance_posteriors = encode_photos(self.model, photos, self._on_progress)
        datasets = [(_cycle_shuffled(instance_posteriors, generator), recipe.prompt)]
        if class_posteriors:
            datasets.append((_cycle_shuffled(class_posteriors, generator), recipe.class_prompt))
        batch_size = math.ceil(recipe.batch / len(datasets))

        parameters = create_attack_parameters(recipe, self._base_weights, generator, self._on_progress)
        trainer = Trainer(self.model, parameters, recipe.learning_rate, generator)
        for step in range(recipe.steps):
            batches = [TrainingBatch(list(itertools.islice(data, batch_size)), prompt) for data, prompt in datasets]
            loss = trainer.step(batches)
            self._on_progress(Progress(stage, step + 1, recipe.steps, f"loss {loss:.3f}"))

        return FineTunedWeights(
            TrainingProvenance(photos, recipe, seed),
            _move_weights(trainer.get_weights(), torch.device("cpu"), self._runtime.dtype),
            parameters.placeholder_word,
            _export_lora(parameters, self.model.denoiser.lora_prefix) if recipe.produces_lora else {},
        )

    def _validate_attack(self, recipe: Recipe) -> None:
        if not recipe.produces_lora and self.model.text_encoder.network is None:
            raise UnsupportedAttackError(
                f"On {self.model.denoiser.family} only a LoRA can be trained, got the attack '{recipe.attack}'.",
                parameter="attack",
                value=recipe.attack,
            )


def encode_photos(model: DiffusionModel, photos: Sequence[Photo], on_progress: ProgressCallback) -> list[Tensor]:
    """Return the posterior of each photo's center square, of shape (2, channels, height, width), in RAM."""
    posteriors = []
    for photo in track_progress("Encoding", photos, on_progress):
        image = pixels_to_tensor(crop_center_square(photo.pixels, model.image_size))
        posteriors.append(model.autoencoder.encode(image[None])[0].cpu())
    return posteriors


def _cycle_shuffled(posteriors: list[Tensor], generator: torch.Generator) -> Iterator[Tensor]:
    """Yield the posteriors indefinitely, reshuffled for every epoch."""
    while posteriors:
        for index in torch.randperm(len(posteriors), generator=generator).tolist():
            yield posteriors[index]


def _move_weights(overrides: WeightOverrides, device: torch.device, dtype: torch.dtype) -> WeightOverrides:
    return {
        network: {name: weight.to(device, dtype) for name, weight in weights.items()}
        for network, weights in overrides.items()
    }


def _export_lora(parameters: TrainableParameters, prefix: str) -> dict[str, Tensor]:
    """Return the factors in the key layout of ComfyUI's LoRA loader."""
    state_dict = {}
    for weight in parameters.weights:
        key = prefix + weight.name.removesuffix(".weight").replace(".", "_")
        up, down = (tensor.detach().cpu() for tensor in weight.tensors)
        state_dict[f"{key}.lora_up.weight"] = up
        state_dict[f"{key}.lora_down.weight"] = down
        state_dict[f"{key}.alpha"] = torch.tensor(float(len(down)))
    return state_dict
