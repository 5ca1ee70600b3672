"""Generating preference pairs for a face reward model: a real face ranks above its inpainted variants."""

import json
import random
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from ..fine_tuning.config import Sampling
from ..fine_tuning.sampling import inpaint_box
from ..images.geometry import compute_face_window, crop_and_resize
from ..images.io.reader import read_photo
from ..images.io.writer import save_photos
from ..images.photo import MIN_SIDE, Photo, Pixels
from ..images.tensors import crop_face, pixels_to_tensor, tensor_to_pixels
from ..models.diffusion.model import DiffusionModel
from ..models.facade import Models
from ..models.face.detector import FaceDetector
from ..models.loading import load_detector, load_diffusion
from ..models.prompts import FACE_PROMPT
from ..runtime.device import Runtime
from ..runtime.filesystem import replace_file
from ..runtime.progress import ProgressCallback, track_progress
from .errors import OutputDirectoryNotEmptyError, RewardDatasetError
from .pairs import TRAIN_SPLIT, VALIDATION_SPLIT

VALIDATION_FRACTION = 0.2
MIN_FACE_HEIGHT_PIXELS = 48
REAL_RANK = 1
INPAINTED_RANK = 2

type IndexEntry = dict[str, Any]


def generate_face_pairs(
    groups: Sequence[Sequence[Path]],
    output_directory: Path,
    models: Models,
    sampling: Sampling,
    seed: int,
    runtime: Runtime,
    on_progress: ProgressCallback,
) -> dict[str, int]:
    """Inpaint every face, and write the crops in ImageRewardDB's layout.

    Args:
        groups: Photo paths. All photos of a group, such as one person's, go to the same split.
        output_directory: Receives `train_1/` and `validation_1/`.
        models: Names the checkpoint and the face detector.
        sampling: The inpainting prompt and guidance; `samples` is the number of variants per face.
        seed: Seeds the split and the inpainting noise.
        runtime: The device and precision.
        on_progress: Receives progress; it cancels by raising.

    Returns:
        The number of pairs, by split.

    Raises:
        RewardDatasetError: There are fewer than two groups, or a split has no usable face.
        OutputDirectoryNotEmptyError: `output_directory` already holds a JSON file.
    """
    if len(groups) < 2:
        raise RewardDatasetError(
            f"At least 2 photos or subdirectories are needed for a validation split, got {len(groups)}.",
            group_count=len(groups),
        )
    if any(output_directory.rglob("*.json")):
        raise OutputDirectoryNotEmptyError(
            f"{output_directory} already contains pairs. Choose a new output directory.", path=output_directory
        )
    model = load_diffusion(models, as_attacker=True).copy_to_device(runtime)
    detector = load_detector(models, runtime.device)

    entries_by_split: dict[str, list[IndexEntry]] = {TRAIN_SPLIT: [], VALIDATION_SPLIT: []}
    assignments = _assign_splits(groups, seed)
    for photo_index, (split, path) in enumerate(track_progress("Painting faces", assignments, on_progress)):
        face_crops = _generate_face_crops(read_photo(path), model, detector, sampling, (seed, photo_index))
        for face_index, crops in enumerate(face_crops):
            prompt_id = f"{photo_index}_{face_index}"
            entries_by_split[split] += _save_crops(crops, prompt_id, output_directory / f"{split}_1")

    for split, entries in entries_by_split.items():
        if not entries:
            raise RewardDatasetError(
                f"No face of {MIN_FACE_HEIGHT_PIXELS} pixels or more was found for the split '{split}'.", split=split
            )
    pair_counts = {}
    for split, entries in entries_by_split.items():
        replace_file(output_directory / f"{split}_1" / f"{split}_1.json", json.dumps(entries, indent=1).encode())
        pair_counts[split] = sum(entry["rank"] == INPAINTED_RANK for entry in entries)
    return pair_counts


def _assign_splits(groups: Sequence[Sequence[Path]], seed: int) -> list[tuple[str, Path]]:
    validation_count = max(1, round(VALIDATION_FRACTION * len(groups)))
    validation_indices = set(random.Random(seed).sample(range(len(groups)), validation_count))
    assignments = []
    for group_index, paths in enumerate(groups):
        split = VALIDATION_SPLIT if group_index in validation_indices else TRAIN_SPLIT
        assignments += [(split, path) for path in paths]
    return assignments


def _generate_face_crops(
    photo: Photo, model: DiffusionModel, detector: FaceDetector, sampling: Sampling, seed_prefix: tuple[int, int]
) -> Iterator[list[Pixels]]:
    """Yield per face the real crop, then the inpainted ones. All have one size, so that size cannot leak the rank."""
    size = model.image_size
    for face_index, face in enumerate(detector.detect(photo.pixels)):
        window = compute_face_window(face.box, photo.width, photo.height)
        box = face.box.to_window_coordinates(window, size).clip(size, size)
        if face.box.height < MIN_FACE_HEIGHT_PIXELS or min(box.width, box.height) < MIN_SIDE:
            continue
        real = crop_and_resize(photo.pixels, window, size)
        seeds = [(*seed_prefix, face_index, sample_index) for sample_index in range(sampling.samples)]
        inpainted = inpaint_box(model, real, box, seeds, sampling)
        yield [tensor_to_pixels(crop_face(pixels_to_tensor(pixels), box)) for pixels in (real, *inpainted)]


def _save_crops(crops: Sequence[Pixels], prompt_id: str, directory: Path) -> list[IndexEntry]:
    paths = save_photos([Photo(pixels, f"{prompt_id}_{index}") for index, pixels in enumerate(crops)], directory)
    return [
        {
            "prompt_id": prompt_id,
            "prompt": FACE_PROMPT,
            "image_path": path.name,
            "rank": REAL_RANK if index == 0 else INPAINTED_RANK,
        }
        for index, path in enumerate(paths)
    ]
