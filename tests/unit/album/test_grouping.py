from pathlib import Path, PurePosixPath

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from haa_engine.album.discovery import SourceFile
from haa_engine.album.grouping import MAX_BATCH_PHOTOS, MAX_BATCH_PIXELS, cluster_faces, create_batches
from haa_engine.album.scanning import PhotoScan

# For each photo: the person index of each face, and the pixel count.
ALBUMS = st.lists(st.tuples(st.lists(st.integers(0, 3), max_size=3), st.integers(1, 80_000_000)), max_size=30)


def create_scan(index, person_indices, pixel_count):
    """Return a scan with nearly orthogonal people, whose `faces` are the true person indices."""
    noise = np.random.default_rng(index).normal(0, 0.05, (len(person_indices), 64))
    vectors = (np.eye(64)[person_indices] + noise).astype(np.float32)
    embeddings = {"digest": vectors / np.linalg.norm(vectors, axis=1, keepdims=True)} if person_indices else {}
    return PhotoScan(SourceFile(Path(), PurePosixPath(str(index))), "", pixel_count, person_indices, embeddings)


@given(ALBUMS)
def test_create_batches_partitions_photos_by_person_within_limits(photos):
    scans = [create_scan(index, *photo) for index, photo in enumerate(photos)]
    batches = create_batches(scans)
    assert sorted(id(scan) for batch in batches for scan in batch) == sorted(map(id, scans))
    for batch in batches:
        assert len({tuple(scan.faces[:1]) for scan in batch}) == 1
        assert len(batch) <= MAX_BATCH_PHOTOS
        assert len(batch) == 1 or sum(scan.pixel_count for scan in batch) <= MAX_BATCH_PIXELS


@given(ALBUMS)
def test_cluster_faces_recovers_separable_people(photos):
    scans = [create_scan(index, *photo) for index, photo in enumerate(photos)]
    actual = [index for cluster_indices in cluster_faces(scans) for index in cluster_indices]
    expected = [index for scan in scans for index in scan.faces]
    assert len(set(zip(actual, expected, strict=True))) == len(set(actual)) == len(set(expected))
