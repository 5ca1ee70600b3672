"""Loads the configured models.

Weights are cached in RAM, in the precision of their file, and never modified; a job copies them to its device.
The cache key includes the fingerprints of the files, so a replaced file is read again.

Every public function raises `MissingModelError` if a file has not been downloaded, `InvalidModelError` if it is
corrupt or incomplete, and `UnsupportedModelError` if it holds another kind of model.
"""

from __future__ import annotations

import gc
from collections.abc import Hashable
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

import torch

from ..runtime.device import Runtime, enable_autograd
from ..runtime.errors import wrap_errors
from ..runtime.filesystem import get_file_fingerprints
from . import resolver
from .config import ModelConfig
from .errors import InvalidModelError, ModelNotConfiguredError
from .face.detector import FaceDetector
from .face.recognizer import FaceRecognizer
from .needs import ModelChoice

# diffusers and transformers take seconds to import, so the modules that use them are imported on demand.
if TYPE_CHECKING:
    from .diffusion.autoencoder import Autoencoder
    from .diffusion.model import DiffusionModel
    from .dino import Dino
    from .reward import RewardModel

# For the roles that one job can fill with several models: encoders and recognisers.
MAX_CACHED_MODELS = 8


def load_diffusion(models: ModelConfig, as_attacker: bool = False) -> DiffusionModel:
    """Load `models.checkpoint`. With `as_attacker`, it may also be a directory of SDXL, SD 3 or FLUX."""
    from .loaders.checkpoint import validate_pipeline

    paths = resolver.require_files(models, resolver.list_diffusion_files(models))
    if paths[0].is_dir():
        validate_pipeline(paths[0], as_attacker)
    return _load_diffusion_cached(tuple(paths), get_file_fingerprints(paths))


def load_encoder(models: ModelConfig, choice: ModelChoice) -> Autoencoder:
    """Load the autoencoder `choice`, which may be `CHECKPOINT`, without its decoder."""
    (path,) = resolver.require_files(models, [resolver.resolve_encoder_file(models, choice)])
    # A directory is either an autoencoder (files at depth 1) or a pipeline (depth 2).
    fingerprints = get_file_fingerprints([path], depth=1) + get_file_fingerprints([path], depth=2)
    return _load_encoder_cached(path, fingerprints)


def load_reward(models: ModelConfig, choice: ModelChoice) -> RewardModel:
    """Load the reward model `choice`."""
    paths = [path.absolute() for path in resolver.require_files(models, resolver.list_reward_files(models, choice))]
    return _load_reward_cached(tuple(paths), get_file_fingerprints(paths))


@enable_autograd()
def load_rewards_on_device(
    models: ModelConfig, runtime: Runtime, image: bool = True, face: bool = True
) -> tuple[RewardModel | None, RewardModel | None]:
    """Load the paper's RM_g and RM_l onto the device. If they are the same file, they share one copy.

    Returns:
        The image reward model, or None unless `image`; and the face reward model, or None unless `face`.
    """
    image_model = load_reward(models, models.image_reward) if image else None
    device_image_model = None if image_model is None else image_model.copy_to_device(runtime)
    if not face:
        return device_image_model, None
    face_model = load_reward(models, models.face_reward or models.image_reward)
    if face_model is image_model:
        return device_image_model, device_image_model
    return device_image_model, replace(face_model.copy_to_device(runtime), normalize_scores=models.face_reward is None)


def load_detector(models: ModelConfig, device: torch.device) -> FaceDetector:
    """Open `models.detector` on `device`.

    Raises:
        ModelNotConfiguredError: `models.detector` is None.
    """
    if models.detector is None:
        raise ModelNotConfiguredError(
            "detector is None. Pass the faces, and turn off redetect_faces.", parameter="detector"
        )
    (path,) = resolver.require_files(models, resolver.list_detector_files(models))
    return FaceDetector(path, device)


def load_recognizer(models: ModelConfig, choice: ModelChoice | None = None) -> FaceRecognizer:
    """Load the face recogniser `choice`; by default, the first of `models.recognizer`."""
    files = resolver.list_recognizer_files(models)[:1] if choice is None else [resolver.resolve_file(models, choice)]
    paths = resolver.require_files(models, files)
    return _load_recognizer_cached(paths[0], get_file_fingerprints(paths))


def load_dino(models: ModelConfig) -> Dino:
    """Load `models.dino`.

    Raises:
        ModelNotConfiguredError: `models.dino` is None.
    """
    if models.dino is None:
        raise ModelNotConfiguredError("dino is None, so DINO similarity cannot be measured.", parameter="dino")
    paths = resolver.require_files(models, resolver.list_dino_files(models))
    return _load_dino_cached(paths[0], get_file_fingerprints(paths))


def clear_model_caches() -> None:
    """Drop the cached weights. A running job keeps its own references, and the next job reads the files again."""
    for load_cached in (
        _load_diffusion_cached,
        _load_encoder_cached,
        _load_reward_cached,
        _load_recognizer_cached,
        _load_dino_cached,
    ):
        load_cached.cache_clear()
    gc.collect()


# Below, `fingerprints` is only part of the cache key. enable_autograd() keeps inference tensors out of the caches.


@lru_cache(maxsize=1)
@enable_autograd()
def _load_diffusion_cached(paths: tuple[Path, ...], fingerprints: Hashable) -> DiffusionModel:
    from .loaders.checkpoint import load_checkpoint

    return load_checkpoint(*paths)


@lru_cache(maxsize=MAX_CACHED_MODELS)
@enable_autograd()
def _load_encoder_cached(path: Path, fingerprints: Hashable) -> Autoencoder:
    from .loaders.encoder import load_encoder_from_path

    return load_encoder_from_path(path)


@lru_cache(maxsize=2)
@enable_autograd()
def _load_reward_cached(paths: tuple[Path, ...], fingerprints: Hashable) -> RewardModel:
    from .loaders.reward_file import load_reward_file

    return load_reward_file(*paths)


@lru_cache(maxsize=MAX_CACHED_MODELS)
def _load_recognizer_cached(path: Path, fingerprints: Hashable) -> FaceRecognizer:
    with wrap_errors(f"{path} cannot be read", InvalidModelError):
        return FaceRecognizer(path)


@lru_cache(maxsize=1)
@enable_autograd()
def _load_dino_cached(path: Path, fingerprints: Hashable) -> Dino:
    from .dino import Dino

    return Dino(path)
