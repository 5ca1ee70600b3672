"""The surrogate: a copy of the diffusion model that is fine-tuned on the photos while they are perturbed (Eq. 6)."""

import itertools
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from ..fine_tuning.class_images import load_or_generate_class_images
from ..fine_tuning.config import Recipe, Sampling
from ..fine_tuning.fine_tuner import encode_photos
from ..fine_tuning.parameters import (
    CROSS_ATTENTION_KEY_VALUE_PATTERN,
    BaseWeights,
    TrainableParameters,
    create_full_parameters,
    create_lora_parameters,
)
from ..fine_tuning.trainer import Trainer, TrainingBatch
from ..models.diffusion.model import DiffusionModel
from ..runtime.progress import ProgressCallback
from .loaded_models import LoadedModels
from .method import Method
from .photo_state import PhotoState


class SurrogateTrainer:
    """Runs DreamBooth steps between bursts of PGD steps. The base model never changes.

    Attributes:
        idle_bytes: The device memory that the trainer will allocate and hold between its steps.
    """

    def __init__(
        self,
        loaded_models: LoadedModels,
        photos: Sequence[PhotoState],
        method: Method,
        generator: torch.Generator,
        micro_batch: int,
        on_progress: ProgressCallback,
    ) -> None:
        self._base_model = loaded_models.diffusion
        self._photos = photos
        self._prompt = method.noising.prompt
        self._settings = method.surrogate
        self._generator = generator
        self._micro_batch = micro_batch
        self._sample_indices = itertools.count()

        recipe = Recipe(class_images=self._settings.surrogate_class_images)
        class_images = load_or_generate_class_images(
            loaded_models.models, self._base_model, recipe, Sampling(), on_progress
        )
        self._class_posteriors = itertools.cycle(encode_photos(self._base_model, class_images, on_progress))

        base_weights = BaseWeights(loaded_models.host_diffusion or self._base_model, self._base_model)
        self._parameters = self._create_parameters(base_weights)
        self._trainer = self._create_trainer(self._parameters)
        self.idle_bytes = self._trainer.estimate_extra_bytes(during_step=False)

    def train_for_burst(self, is_first: bool, on_step: Callable[[], None]) -> DiffusionModel:
        """Train on the perturbed photos, except before the first burst, and return the frozen model to attack.

        With `surrogate_lookahead`, that model is a temporary copy that is also trained on the clean photos.
        """
        if not is_first:
            self._train(self._trainer, on_step, perturbed=True)
        if not self._settings.surrogate_lookahead:
            return self._base_model if is_first else self._trainer.get_frozen_model()
        # ASPL uses a new optimizer for every training phase, so the two trainers never hold moments at the same time.
        self._trainer = self._create_trainer(self._parameters)
        lookahead_trainer = self._create_trainer(self._parameters.clone())
        self._train(lookahead_trainer, on_step, perturbed=False)
        return lookahead_trainer.get_frozen_model()

    def _create_parameters(self, base_weights: BaseWeights) -> TrainableParameters:
        settings = self._settings
        if settings.surrogate_rank:
            weights = create_lora_parameters(base_weights, settings.surrogate_rank, self._generator)
        elif settings.surrogate_keys_values:
            weights = create_full_parameters(base_weights, CROSS_ATTENTION_KEY_VALUE_PATTERN)
        else:
            weights = create_full_parameters(base_weights, extra_copy_count=int(settings.surrogate_lookahead))
        return TrainableParameters(weights)

    def _create_trainer(self, parameters: TrainableParameters) -> Trainer:
        learning_rate = self._settings.surrogate_learning_rate
        return Trainer(self._base_model, parameters, learning_rate, self._generator, self._micro_batch)

    def _train(self, trainer: Trainer, on_step: Callable[[], None], perturbed: bool) -> None:
        batch_size = self._settings.surrogate_batch
        for _ in range(self._settings.surrogate_steps):
            batches = [TrainingBatch([self._encode_next_view(perturbed) for _ in range(batch_size)], self._prompt)]
            if class_posteriors := list(itertools.islice(self._class_posteriors, batch_size)):
                batches.append(TrainingBatch(class_posteriors, Recipe.class_prompt))
            trainer.step(batches)
            on_step()

    def _encode_next_view(self, perturbed: bool) -> Tensor:
        """Cycle through the photos, and through the views of each."""
        cycle_index, photo_index = divmod(next(self._sample_indices), len(self._photos))
        photo = self._photos[photo_index]
        view = photo.perturbation.render(photo.sample_window(cycle_index, self._generator), perturbed)
        return self._base_model.autoencoder.encode(view[None])[0]
