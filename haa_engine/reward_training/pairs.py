"""Preference pairs in ImageRewardDB's layout: each `<split>_<n>.json` indexes the images in its own directory."""

import json
from collections import defaultdict
from dataclasses import dataclass
from itertools import permutations
from pathlib import Path, PureWindowsPath

from ..runtime.errors import wrap_errors
from .errors import RewardDatasetError

TRAIN_SPLIT = "train"
VALIDATION_SPLIT = "validation"
MAX_IMAGES_PER_PROMPT = 100  # The pair count is quadratic in it. ImageRewardDB has at most 9.


@dataclass(frozen=True)
class PreferencePair:
    """Two images for one prompt, of which `better` must get the higher reward."""

    prompt: str
    better: Path
    worse: Path


@dataclass(frozen=True)
class _RankedImage:
    rank: float
    prompt: str
    path: Path


def read_pairs(directory: Path, split: str) -> list[PreferencePair]:
    """Pair every two images that have the same `prompt_id` and different ranks. A lower rank is better.

    Args:
        directory: Searched recursively for `<split>_*.json`.
        split: `TRAIN_SPLIT` or `VALIDATION_SPLIT`.

    Raises:
        RewardDatasetError: An index is malformed, an image is missing, a `prompt_id` has more than
            `MAX_IMAGES_PER_PROMPT` images, or there are no pairs.
    """
    pairs = []
    for index_path in sorted(directory.rglob(f"{split}_*.json")):
        for prompt_id, images in _read_index(index_path).items():
            if len(images) > MAX_IMAGES_PER_PROMPT:
                raise RewardDatasetError(
                    f"prompt_id {prompt_id} in {index_path} has {len(images)} images; "
                    f"the maximum is {MAX_IMAGES_PER_PROMPT}.",
                    prompt_id=prompt_id,
                )
            for first, second in permutations(images, 2):
                if first.rank < second.rank:
                    pairs.append(PreferencePair(first.prompt, first.path, second.path))
    if not pairs:
        raise RewardDatasetError(
            f"{directory} contains no {split}_<n>.json with ranked images. Unpack any zip files first.", split=split
        )
    return pairs


def _read_index(index_path: Path) -> dict[object, list[_RankedImage]]:
    """Group the entries of one index file by `prompt_id`."""
    images_by_prompt_id = defaultdict(list)
    context = f"{index_path} is not a list of images with image_path, prompt_id, prompt and rank"
    with wrap_errors(context, RewardDatasetError):
        for entry in json.loads(index_path.read_bytes()):
            # PureWindowsPath splits at both kinds of separator.
            image_path = index_path.with_name(PureWindowsPath(entry["image_path"]).name)
            if not image_path.is_file():
                raise RewardDatasetError(
                    f"{index_path} lists {image_path.name}, which is not in the same directory.", path=image_path
                )
            image = _RankedImage(float(entry["rank"]), str(entry["prompt"]), image_path)
            images_by_prompt_id[entry["prompt_id"]].append(image)
    return images_by_prompt_id
