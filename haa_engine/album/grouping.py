"""Clustering an album's faces by person, and splitting its photos into the batches that are protected together."""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from ..models.face.clustering import cluster_embeddings, compute_centroids
from .scanning import PhotoScan

MAX_BATCH_PHOTOS = 4
MAX_BATCH_PIXELS = 50_000_000


def cluster_faces(scans: Sequence[PhotoScan]) -> list[list[int]]:
    """Assign each face to a person by the first recogniser's embeddings.

    Returns:
        For each scan, the cluster index of each face; an empty list if the scan has no embeddings.
    """
    scan_embeddings = [next(iter(scan.embeddings.values()), ()) for scan in scans]
    labels = iter(cluster_embeddings([embedding for embeddings in scan_embeddings for embedding in embeddings]))
    return [list(islice(labels, len(embeddings))) for embeddings in scan_embeddings]


def compute_identity_embeddings(scans: Sequence[PhotoScan]) -> dict[str, NDArray[np.float32]]:
    """Return each person's mean embedding over the whole album, so that every batch optimises against the same one.

    Returns:
        For each recogniser's digest, unit vectors of shape (person, dimension).
    """
    labels = [label for scan_labels in cluster_faces(scans) for label in scan_labels]
    embeddings: dict[str, list[NDArray[np.float32]]] = defaultdict(list)
    for scan in scans:
        for digest, scan_embeddings in scan.embeddings.items():
            embeddings[digest].extend(scan_embeddings)
    return {digest: compute_centroids(vectors, labels) for digest, vectors in embeddings.items()}


def create_batches(scans: Sequence[PhotoScan]) -> list[list[PhotoScan]]:
    """Group photos by the person of their largest face, or by directory if they have no embeddings, into batches."""
    groups: dict[Hashable, list[PhotoScan]] = defaultdict(list)
    for scan, cluster_indices in zip(scans, cluster_faces(scans), strict=True):
        if cluster_indices:
            groups[cluster_indices[0]].append(scan)
        else:
            groups[scan.source.relative_path.parent, bool(scan.faces)].append(scan)
    # Photos with faces come first, because they matter most if the job is interrupted.
    ordered_groups = sorted(groups.values(), key=lambda group: not group[0].faces)
    return [batch for group in ordered_groups for batch in _split_group(group)]


def _split_group(group: list[PhotoScan]) -> Iterator[list[PhotoScan]]:
    """Split into batches of nearly equal length. A photo above MAX_BATCH_PIXELS forms a batch by itself."""
    batch_count = math.ceil(len(group) / MAX_BATCH_PHOTOS)
    batch_length = math.ceil(len(group) / batch_count)
    batch: list[PhotoScan] = []
    for scan in group:
        pixel_count = sum(member.pixel_count for member in batch) + scan.pixel_count
        if len(batch) == batch_length or (batch and pixel_count > MAX_BATCH_PIXELS):
            yield batch
            batch = []
        batch.append(scan)
    yield batch
