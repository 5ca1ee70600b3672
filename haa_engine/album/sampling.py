"""Selecting a few photos of each person in an album, to verify instead of all of them."""

from collections import defaultdict
from dataclasses import dataclass, replace

import torch

from ..images.io.reader import read_photo
from ..images.photo import Photo
from ..models.facade import Models
from ..models.resolver import list_recognizer_files, require_files
from ..runtime.progress import ProgressCallback, track_progress
from .config import SaveOptions
from .errors import NoUsablePhotosError
from .grouping import cluster_faces
from .pairing import AlbumPair, AlbumPairs
from .photo_io import load_source_photo
from .scanning import PhotoScan, PhotoScanner

MAX_REPORTED_EXCLUSIONS = 3


@dataclass(frozen=True)
class PersonSample:
    """The pairs selected for one person, out of the `album_photo_count` in which that person is the largest face."""

    name: str
    pairs: list[AlbumPair]
    album_photo_count: int

    def load_photos(self) -> tuple[list[Photo], list[Photo]]:
        """Return the originals, at the size at which they were protected, and their saved copies."""
        originals = [load_source_photo(pair.original, _get_save_options(pair)) for pair in self.pairs]
        copies = [replace(read_photo(pair.copy.path), name=pair.copy.name) for pair in self.pairs]
        return originals, copies

    def __str__(self) -> str:
        names = ", ".join(pair.original.name for pair in self.pairs)
        return f"{self.name} ({len(self.pairs)} of {self.album_photo_count} photos: {names})"


def select_person_samples(
    album_pairs: AlbumPairs,
    models: Models,
    device: torch.device,
    max_photos: int,
    max_people: int,
    on_progress: ProgressCallback,
    requires_training: bool = True,
) -> tuple[list[PersonSample], list[str]]:
    """Group the pairs by the person of their largest face, and select a sample of each person.

    Args:
        album_pairs: The album.
        models: Provides the detector, and the recogniser that judges.
        device: The device for face detection.
        max_photos: The maximum number of pairs in a sample.
        max_people: The maximum number of samples; 0 means no limit.
        on_progress: Receives progress, and cancels by raising.
        requires_training: Whether the attack fine-tunes.

    Returns:
        The samples, most photographed person first, and one message for each file or person that they exclude.

    Raises:
        NoUsablePhotosError: No pair has a face.
    """
    scanner = PhotoScanner(models, require_files(models, list_recognizer_files(models))[:1], device)
    pairs_by_scan: dict[PhotoScan, AlbumPair] = {}
    exclusions = list(album_pairs.exclusions)
    for pair in track_progress("Finding faces", album_pairs.pairs, on_progress):
        if pair.record and pair.record.is_copy:
            exclusions.append(f"{pair.original.name} was copied unchanged.")
            continue
        scan = scanner.scan_photo(pair.original, _get_save_options(pair))
        if not isinstance(scan, PhotoScan):
            exclusions.append(scan.format_details())
        elif not scan.embeddings:
            exclusions.append(f"{pair.original.name} has no face.")
        else:
            pairs_by_scan[scan] = pair
    if not pairs_by_scan:
        reasons = " ".join(exclusions[:MAX_REPORTED_EXCLUSIONS])
        raise NoUsablePhotosError(f"No photo with a face has a protected copy. {reasons}")

    assignments = cluster_faces(list(pairs_by_scan))
    pairs_by_person = defaultdict(list)
    for pair, cluster_indices in zip(pairs_by_scan.values(), assignments, strict=True):
        pairs_by_person[cluster_indices[0]].append(pair)

    samples = [
        PersonSample(f"person-{number}", select_pairs(pairs, max_photos), len(pairs))
        for number, pairs in enumerate(sorted(pairs_by_person.values(), key=len, reverse=True), 1)
    ]
    sample_count = max_people or len(samples)
    exclusions += [f"{sample}, beyond the number of people asked for." for sample in samples[sample_count:]]
    samples = samples[:sample_count]

    # The face swap attack reads every face of a sampled photo, but fine-tuning learns only the largest.
    people_by_copy = dict(zip((pair.copy for pair in pairs_by_scan.values()), assignments, strict=True))
    minor_people = {person for people in assignments for person in people} - pairs_by_person.keys()
    sampled_people = {person for sample in samples for pair in sample.pairs for person in people_by_copy[pair.copy]}
    if count := len(minor_people - sampled_people):
        exclusions.append(f"People who are in no sampled photo, and never a photo's largest face ({count}).")
    if requires_training and (count := len(minor_people & sampled_people)):
        exclusions.append(
            f"Fine-tuning on people who are never a photo's largest face ({count}); the swap test read them."
        )
    return samples, exclusions


def select_pairs(pairs: list[AlbumPair], max_count: int) -> list[AlbumPair]:
    """Select the doubtful pairs first, because a forger needs only the weakest photo, then evenly spaced others."""
    doubtful_pairs = [pair for pair in pairs if pair.is_doubtful]
    other_pairs = [pair for pair in pairs if not pair.is_doubtful]
    selected = _select_evenly(doubtful_pairs, max_count)
    return selected + _select_evenly(other_pairs, max_count - len(selected))


def _select_evenly(pairs: list[AlbumPair], max_count: int) -> list[AlbumPair]:
    count = min(max_count, len(pairs))
    return [pairs[index * len(pairs) // count] for index in range(count)]


def _get_save_options(pair: AlbumPair) -> SaveOptions:
    return SaveOptions.create(site=pair.record.site if pair.record else None)
