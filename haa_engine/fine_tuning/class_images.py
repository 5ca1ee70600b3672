"""Class images for DreamBooth's prior preservation loss: generated images of other people, cached on disk."""

from ..images.io.formats import QUALITY, get_file_format
from ..images.io.reader import read_photo
from ..images.io.writer import encode_photo
from ..images.photo import Photo
from ..models.diffusion.model import DiffusionModel
from ..models.facade import Models
from ..models.resolver import list_diffusion_files, require_files
from ..runtime.filesystem import get_file_fingerprints
from ..runtime.progress import Progress, ProgressCallback
from ..storage.cache_key import compute_cache_key
from ..storage.class_images import get_class_image_path, save_class_image
from .config import Recipe, Sampling
from .sampling import sample_images

CACHE_KEY_VERSION = 1
# The third element of a class image's seed, which makes its noise independent of every (seed, index) of a sample.
CLASS_IMAGE_STREAM = 1


def load_or_generate_class_images(
    models: Models, model: DiffusionModel, recipe: Recipe, sampling: Sampling, on_progress: ProgressCallback
) -> list[Photo]:
    """Return `recipe.class_images` images of `recipe.class_prompt`, generating those that are not cached.

    Args:
        models: Names the checkpoint, whose files are part of the cache key.
        model: That checkpoint on the device.
        recipe: Provides the image count and the prompt.
        sampling: Provides the guidance scale and the step count.
        on_progress: Called only while images are generated.
    """
    checkpoint_files = require_files(models, list_diffusion_files(models))
    key = compute_cache_key(
        "class_images",
        CACHE_KEY_VERSION,
        checkpoint=get_file_fingerprints([path.absolute() for path in checkpoint_files]),
        prompt=recipe.class_prompt,
        guidance=sampling.guidance,
        sampling_steps=sampling.sampling_steps,
    )
    paths = [get_class_image_path(key, index) for index in range(recipe.class_images)]
    missing_indices = [index for index, path in enumerate(paths) if not path.exists()]
    generated_count = 0

    def report_progress() -> None:
        on_progress(Progress("Generating class images", generated_count, len(missing_indices)))

    if missing_indices:
        seeds = [(0, index, CLASS_IMAGE_STREAM) for index in missing_indices]
        images = sample_images(model, recipe.class_prompt, seeds, sampling, report_progress)
        for index, pixels in zip(missing_indices, images, strict=True):
            save_class_image(key, index, encode_photo(Photo(pixels), get_file_format("png"), QUALITY.default))
            generated_count += 1
        report_progress()
    return [read_photo(path) for path in paths]
