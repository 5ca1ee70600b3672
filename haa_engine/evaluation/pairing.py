"""Matching each protected photo to its original by content, even if a site has downscaled or cropped it.

File names cannot identify a pair: a.jpg and a.png are saved as a.png and a-2.png. Without this check, a directory of
another person's photos would be reported as perfect protection.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from ..images.geometry import Box
from ..images.photo import Photo
from ..storage.history import find_targeted_recognizers, find_targeted_threats
from .crop_alignment import create_matching_thumbnail, estimate_crop, refine_crop
from .errors import PairingError

THUMBNAIL_SIZE = (32, 32)
# A pair is confirmed by the maximum difference over small cells, so that a small face weighs as much as a large one.
CELL_PIXELS = 3
MAX_CELL_DIFFERENCE_LEVELS = 48
MIN_CROP_CORRELATION = 0.8
MAX_CROP_CANDIDATES = 4


@dataclass(frozen=True)
class PhotoPair:
    """An original and its copy.

    Attributes:
        original: The clean photo.
        copy: The protected photo.
        copy_index: The index of `copy` in the list that was paired.
        crop: The region of `original` that `copy` shows, in pixels; None for the whole photo.
    """

    original: Photo
    copy: Photo
    copy_index: int
    crop: Box | None = None

    @property
    def is_reduced(self) -> bool:
        """Whether the copy is cropped or downscaled."""
        return self.crop is not None or self.copy.width < self.original.width

    def create_control(self) -> Photo:
        """Return the original with the copy's crop and size, so that their effect is not credited to the protection."""
        if not self.is_reduced:
            return self.original
        image = self.original.to_pil().resize((self.copy.width, self.copy.height), Image.Resampling.LANCZOS, self.crop)
        return Photo(np.asarray(image), self.original.name)


class _Match(NamedTuple):
    copy_index: int
    crop: Box | None


def pair_photos(
    originals: Sequence[Photo], copies: Sequence[Photo], labels: tuple[str, str] = ("clean", "protected")
) -> list[PhotoPair]:
    """Match two sets one to one.

    Args:
        originals: The clean photos.
        copies: The same photos in any order, possibly perturbed, recompressed, resized or cropped.
        labels: The names of the two sets in error messages.

    Returns:
        The pairs in the order of `originals`. Each copy has passed through `attach_history`.

    Raises:
        PairingError: A set is empty, or a photo has no partner.
    """
    original_label, copy_label = labels
    if not originals or not copies:
        raise PairingError(f"Both {original_label} and {copy_label} photos are required.", unpaired=[])
    matches = _match_uncropped(originals, copies)
    matches |= _match_cropped(originals, copies, matches)

    matched_copies = {match.copy_index for match in matches.values()}
    unpaired = [f"{original_label} {photo.name}" for index, photo in enumerate(originals) if index not in matches]
    unpaired += [f"{copy_label} {photo.name}" for index, photo in enumerate(copies) if index not in matched_copies]
    if unpaired:
        raise PairingError(
            f"Both sides must hold the same photos. These have no partner: {', '.join(unpaired)}.", unpaired=unpaired
        )
    pairs = []
    for index, original in enumerate(originals):
        copy_index, crop = matches[index]
        pairs.append(PhotoPair(original, attach_history(copies[copy_index], original), copy_index, crop))
    return pairs


def attach_history(photo: Photo, original: Photo) -> Photo:
    """Return `photo` with its protection's targets from the history, since a saved file carries no provenance."""
    if photo.provenance.target_recognizers is not None:
        return photo
    digests = (photo.digest, original.digest)
    provenance = replace(
        photo.provenance,
        target_recognizers=find_targeted_recognizers(*digests),
        target_threats=find_targeted_threats(*digests),
    )
    return replace(photo, provenance=provenance)


def _match_uncropped(originals: Sequence[Photo], copies: Sequence[Photo]) -> dict[int, _Match]:
    """Solve the assignment problem on thumbnails, and return the confirmed matches by the original's index."""
    distances = cdist(_flatten_thumbnails(originals), _flatten_thumbnails(copies))
    return {
        int(original_index): _Match(int(copy_index), None)
        for original_index, copy_index in zip(*linear_sum_assignment(distances), strict=True)
        if _is_same_content(originals[original_index], None, copies[copy_index])
    }


def _match_cropped(
    originals: Sequence[Photo], copies: Sequence[Photo], existing_matches: dict[int, _Match]
) -> dict[int, _Match]:
    """Search the remaining originals for each remaining copy, and return the new matches by the original's index."""
    get_thumbnail = cache(lambda photo: create_matching_thumbnail(photo.to_pil()))
    matched_copies = {match.copy_index for match in existing_matches.values()}
    matches: dict[int, _Match] = {}
    for copy_index, copy in enumerate(copies):
        if copy_index in matched_copies:
            continue
        candidates = [
            (estimate_crop(get_thumbnail(original), get_thumbnail(copy)), index)
            for index, original in enumerate(originals)
            if index not in existing_matches and index not in matches
        ]
        for estimate, index in sorted(candidates, reverse=True)[:MAX_CROP_CANDIDATES]:
            if estimate.correlation < MIN_CROP_CORRELATION:
                break
            crop = refine_crop(originals[index].to_pil(), copy.to_pil(), estimate.relative_box)
            if crop and _is_same_content(originals[index], crop, copy):
                matches[index] = _Match(copy_index, crop)
                break
    return matches


def _flatten_thumbnails(photos: Sequence[Photo]) -> NDArray[np.float32]:
    thumbnails = [photo.to_pil().resize(THUMBNAIL_SIZE, Image.Resampling.BOX) for photo in photos]
    return np.stack([np.asarray(thumbnail, np.float32).ravel() for thumbnail in thumbnails])


def _is_same_content(original: Photo, crop: Box | None, copy: Photo) -> bool:
    region = crop or Box(0, 0, original.width, original.height)
    column_count = max(1, round(min(region.width, copy.width) / CELL_PIXELS))
    row_count = max(1, round(min(region.height, copy.height) / CELL_PIXELS))
    original_cells = original.to_pil().resize((column_count, row_count), Image.Resampling.BILINEAR, crop)
    copy_cells = copy.to_pil().resize((column_count, row_count), Image.Resampling.BILINEAR)
    difference = np.asarray(original_cells, np.int16) - np.asarray(copy_cells, np.int16)
    return bool(np.abs(difference).max() <= MAX_CELL_DIFFERENCE_LEVELS)
