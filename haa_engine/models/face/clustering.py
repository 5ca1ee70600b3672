"""Groups face embeddings by person, for protection, albums and evaluation alike."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from .thresholds import CLUSTER_SIMILARITY

Embeddings = Sequence[NDArray[np.float32]] | NDArray[np.float32]

# Agglomerative clustering needs memory quadratic in the number of faces, so a large album is clustered in chunks.
CHUNK_SIZE = 2048


def cluster_embeddings(embeddings: Embeddings) -> list[int]:
    """Label unit vectors by average-linkage agglomerative clustering.

    Two clusters merge while their mean pairwise cosine similarity reaches `CLUSTER_SIMILARITY`. A face after the
    first `CHUNK_SIZE` joins a cluster of an earlier chunk by the same rule.

    Returns:
        A label for each embedding. Labels count from 0 in order of first occurrence.
    """
    vectors = np.asarray(embeddings, np.float32)
    labels = np.full(len(vectors), -1)
    for start in range(0, len(vectors), CHUNK_SIZE):
        chunk = vectors[start : start + CHUNK_SIZE]
        chunk_labels = labels[start : start + CHUNK_SIZE]
        if start:
            # The product with a cluster's mean vector is the mean similarity to its members.
            similarities = chunk @ _compute_means(vectors[:start], labels[:start]).T
            chunk_labels[:] = np.where(similarities.max(1) >= CLUSTER_SIMILARITY, similarities.argmax(1), -1)
        is_unassigned = chunk_labels < 0
        chunk_labels[is_unassigned] = labels.max() + 1 + _cluster_agglomeratively(chunk[is_unassigned])
    new_labels: dict[int, int] = {}
    return [new_labels.setdefault(label, len(new_labels)) for label in labels.tolist()]


def compute_centroids(embeddings: Embeddings, labels: Sequence[int]) -> NDArray[np.float32]:
    """Return the unit-norm mean of each cluster, `[label, dimension]`, for at least one labelled embedding."""
    means = _compute_means(np.asarray(embeddings, np.float32), np.asarray(labels))
    return means / np.linalg.norm(means, axis=1, keepdims=True)


def _compute_means(vectors: NDArray[np.float32], labels: NDArray[np.intp]) -> NDArray[np.float32]:
    sums = np.zeros((labels.max() + 1, vectors.shape[1]), np.float32)
    np.add.at(sums, labels, vectors)
    return sums / np.bincount(labels)[:, None].astype(np.float32)


def _cluster_agglomeratively(vectors: NDArray[np.float32]) -> NDArray[np.intp]:
    if len(vectors) < 2:
        return np.zeros(len(vectors), np.intp)
    # scipy is installed with the face packages, which a job without a recognizer does not need.
    from scipy.cluster.hierarchy import fcluster, linkage

    distances = (1 - vectors @ vectors.T)[np.triu_indices(len(vectors), 1)].clip(min=0)
    return fcluster(linkage(distances, "average"), 1 - CLUSTER_SIMILARITY, "distance") - 1
