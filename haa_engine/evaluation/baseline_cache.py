"""The cache of images from the two baselines: the model trained on the clean photos, and the base model.

Neither depends on the protection, so a second evaluation of the same originals reuses them. The images are forgeries
of the user's face; `storage.controls` keeps them owner-only, and `haa forget` deletes them.
"""

import io
import logging
import zipfile
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from ..fine_tuning.config import Recipe, Sampling
from ..images.photo import Photo
from ..runtime.device import Runtime
from ..runtime.engine_digest import FINE_TUNING_SOURCES, compute_engine_digest
from ..runtime.filesystem import get_file_fingerprints
from ..storage.cache_key import compute_cache_key
from ..storage.controls import load_control, mark_control_used, save_control

CACHE_KEY_VERSION = 1


def compute_baseline_key(
    checkpoint_files: Sequence[Path],
    photos: Sequence[Photo],
    recipe: Recipe | None,
    sampling: Sampling,
    seed: int,
    runtime: Runtime,
) -> str:
    """Return a cache key over everything that the generated images depend on. `recipe` is None for the base model."""
    return compute_cache_key(
        "control",
        CACHE_KEY_VERSION,
        engine=compute_engine_digest(FINE_TUNING_SOURCES),
        checkpoint=get_file_fingerprints([path.absolute() for path in checkpoint_files]),
        photos=[photo.digest for photo in photos],
        recipe=asdict(recipe) if recipe else None,
        sampling=asdict(sampling),
        seed=seed,
        device=str(runtime.device),
        dtype=str(runtime.dtype),
        speedups=sorted(runtime.speedups),
    )


def load_baseline_images(key: str) -> list[Photo] | None:
    """Return the cached images and mark the entry as recently used, or return None if it is absent or damaged."""
    content = load_control(key)
    if content is None:
        return None
    try:
        images = [Photo(pixels, name) for name, pixels in np.load(io.BytesIO(content)).items()]
    except (OSError, ValueError, EOFError, zipfile.BadZipFile) as error:
        logging.getLogger(__name__).warning("Ignoring the damaged cached control %s: %s", key, error)
        return None
    mark_control_used(key)
    return images


def save_baseline_images(key: str, images: Sequence[Photo]) -> None:
    """Cache the images as an .npz archive. A failed write is logged, so that it does not lose a finished training."""
    arrays: dict[str, Any] = {image.name: image.pixels for image in images}
    buffer = io.BytesIO()
    np.savez(buffer, **arrays)
    save_control(key, buffer.getvalue())
