import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from haa_engine.models.face import clustering
from haa_engine.models.face.clustering import cluster_embeddings, compute_centroids
from haa_engine.models.face.thresholds import CLUSTER_SIMILARITY


def create_unit_vectors(angles):
    return np.stack([np.cos(angles), np.sin(angles)], axis=1).astype(np.float32)


@pytest.mark.parametrize("chunk_size", [1, 4, clustering.CHUNK_SIZE])
@given(st.lists(st.integers(0, 5), max_size=20))
def test_cluster_embeddings_labels_people_in_order_of_first_occurrence(chunk_size, people):
    vectors = np.eye(64)[people] + np.random.default_rng(0).normal(0, 0.05, (len(people), 64))
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(clustering, "CHUNK_SIZE", chunk_size)
        assert cluster_embeddings(vectors) == [list(dict.fromkeys(people)).index(person) for person in people]


@pytest.mark.parametrize("chunk_size", [1, 2])
@pytest.mark.parametrize(("offset", "expected"), [(0.01, [0, 0]), (-0.01, [0, 1])])
def test_cluster_embeddings_merges_at_threshold(monkeypatch, chunk_size, offset, expected):
    monkeypatch.setattr(clustering, "CHUNK_SIZE", chunk_size)
    assert cluster_embeddings(create_unit_vectors([0, np.arccos(CLUSTER_SIMILARITY + offset)])) == expected


def test_cluster_embeddings_does_not_chain_through_intermediate_face():
    assert cluster_embeddings(create_unit_vectors(np.radians([0, 50, 110]))) == [0, 0, 1]


def test_compute_centroids_returns_unit_mean_of_each_label():
    centroids = compute_centroids(create_unit_vectors([0.0, 2.0, 0.4]), [0, 1, 0])
    assert centroids == pytest.approx(create_unit_vectors([0.2, 2.0]), abs=1e-6)
