"""The fine-tuning attack, from photos to scored forgeries. `verify_photos`, the nodes and experiments all use it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path

from ..fine_tuning.config import Recipe, Sampling
from ..fine_tuning.fine_tuner import FineTunedWeights, FineTuner, TrainingProvenance
from ..fine_tuning.sampling import generate_images
from ..images.geometry import crop_center_square
from ..images.photo import Photo, Pixels
from ..models.facade import Models
from ..models.resolver import list_diffusion_files, require_files
from ..runtime.device import Runtime, enable_autograd
from ..runtime.progress import Progress, ProgressCallback, ignore_progress
from . import baseline_cache
from .measurement import Measurement
from .metrics import MetricSuite


@dataclass(frozen=True, eq=False)
class GenerationProvenance:
    """How a set of images was generated.

    Attributes:
        models: Names the checkpoint.
        training: The inputs of the fine-tuning; None for the base model.
        sampling: The prompts and sampler settings.
        seed: The sampling seed.
        is_demo: Whether the checkpoint is the demo's.
    """

    models: Models
    training: TrainingProvenance | None
    sampling: Sampling
    seed: int
    is_demo: bool

    @property
    def checkpoint(self) -> Path:
        return require_files(self.models, list_diffusion_files(self.models))[0].resolve()


@dataclass(frozen=True)
class Trial:
    """One arm of an evaluation: clean, protected or untuned. `Trial()` is an arm that was not run.

    Attributes:
        training_images: The photos as the trainer received them, cropped and resized.
        images: The generated images.
        measurement: Their scores.
        provenance: How they were generated.
        lora_factory: Implements `get_or_train_lora`.
    """

    training_images: list[Pixels] = field(default_factory=list)
    images: list[Photo] = field(default_factory=list)
    measurement: Measurement = field(default_factory=lambda: Measurement([]))
    provenance: GenerationProvenance | None = None
    lora_factory: Callable[[], FineTunedWeights] | None = field(default=None, repr=False)

    @property
    def has_lora(self) -> bool:
        return self.lora_factory is not None

    def get_or_train_lora(self) -> FineTunedWeights | None:
        """Return the LoRA, or None if the attack produces none.

        LoRAs are never cached on disk, so the first call repeats the training if `images` came from the cache.
        """
        return self.lora_factory() if self.lora_factory else None


class FineTuningAttack:
    """Holds one checkpoint on the device, and attacks any number of photo sets with it.

    `run_trial` is the whole attack; the nodes call `train_weights` and `generate_images` separately. In every method,
    `label` names the photo set in progress reports.
    """

    def __init__(self, models: Models, runtime: Runtime, on_progress: ProgressCallback) -> None:
        self._models = models
        self._runtime = runtime
        self._on_progress = on_progress
        on_progress(Progress("Loading models", 0, 1))
        self._fine_tuner = FineTuner(models, runtime, on_progress)
        on_progress(Progress("Loading models", 1, 1))
        self.model = self._fine_tuner.model
        self._encode_class_images = cache(self._fine_tuner.encode_class_images)

    def train_weights(
        self, photos: Sequence[Photo], recipe: Recipe, sampling: Sampling, seed: int, label: str
    ) -> FineTunedWeights:
        """Fine-tune on `photos`. `sampling` is used only to generate the recipe's class images."""
        class_posteriors = self._encode_class_images(recipe, sampling)
        return self._fine_tuner.fine_tune(photos, recipe, class_posteriors, seed, f"Training on the {label} photos")

    def generate_images(
        self, weights: FineTunedWeights | None, sampling: Sampling, seed: int, label: str
    ) -> tuple[list[Photo], GenerationProvenance]:
        """Generate images with `weights`, or with the base model if it is None.

        Raises:
            InvalidPromptError: A prompt lacks the word that `weights` was trained on.
        """
        model = self.model
        if weights:
            weights.training.recipe.validate_prompts(*sampling.prompts)
            model = weights.apply_to(model)
        on_progress = self._on_progress if weights else self._report_without_preview
        images = generate_images(model, sampling, seed, f"Generating ({label})", on_progress)
        return images, self._create_provenance(weights.training if weights else None, sampling, seed)

    def run_trial(
        self,
        label: str,
        photos: Sequence[Photo],
        recipe: Recipe | None,
        sampling: Sampling,
        seed: int,
        metric_suite: MetricSuite | None,
        is_baseline: bool = False,
    ) -> Trial:
        """Train, generate and score.

        Args:
            label: The name of the photo set.
            photos: The training photos.
            recipe: The attack. If None, the base model generates the images.
            sampling: What to generate.
            seed: Seeds both training and sampling.
            metric_suite: If None, the measurement is empty.
            is_baseline: Read and write the images through the baseline cache. They are scored on every call.
        """
        cache_key = None
        images = None
        if is_baseline:
            files = require_files(self._models, list_diffusion_files(self._models))
            cache_key = baseline_cache.compute_baseline_key(files, photos, recipe, sampling, seed, self._runtime)
            images = baseline_cache.load_baseline_images(cache_key)

        weights = None
        if not images:
            if recipe:
                weights = self.train_weights(photos, recipe, sampling, seed, label)
            images, _ = self.generate_images(weights, sampling, seed, label)
            if cache_key:
                baseline_cache.save_baseline_images(cache_key, images)

        measurement = Measurement([])
        if metric_suite:
            measurement = metric_suite.measure_images(images, sampling.prompts, f"Measuring ({label})")
        if recipe is None:
            return Trial([], images, measurement, self._create_provenance(None, sampling, seed))

        training = TrainingProvenance(photos, recipe, seed)
        training_images = [crop_center_square(photo.pixels, self.model.image_size) for photo in photos]
        lora_factory = self._create_lora_factory(weights, training, sampling) if recipe.produces_lora else None
        provenance = self._create_provenance(training, sampling, seed)
        return Trial(training_images, images, measurement, provenance, lora_factory)

    def _report_without_preview(self, progress: Progress) -> None:
        # The base model draws other people. A preview has no caption, so it would be mistaken for the result.
        self._on_progress(replace(progress, preview=None))

    def _create_lora_factory(
        self, weights: FineTunedWeights | None, training: TrainingProvenance, sampling: Sampling
    ) -> Callable[[], FineTunedWeights]:
        # The factory must not reference `self`, or a returned Trial would keep the model on the device.
        if weights:
            return lambda: weights
        return cache(partial(_repeat_training, self._models, self._runtime, training, sampling))

    def _create_provenance(
        self, training: TrainingProvenance | None, sampling: Sampling, seed: int
    ) -> GenerationProvenance:
        is_demo = bool(self.model.autoencoder.demo_photo_digests)
        return GenerationProvenance(self._models, training, sampling, seed, is_demo)


@enable_autograd()
def _repeat_training(
    models: Models, runtime: Runtime, training: TrainingProvenance, sampling: Sampling
) -> FineTunedWeights:
    attack = FineTuningAttack(models, runtime, ignore_progress)
    return attack.train_weights(training.photos, training.recipe, sampling, training.seed, "clean")
