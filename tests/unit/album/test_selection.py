import math
from pathlib import Path, PurePosixPath

import numpy as np
import pytest

from haa_engine import Box, Face
from haa_engine.album.discovery import SourceFile
from haa_engine.album.outcome import FaceMatch
from haa_engine.album.references import SelectionMode
from haa_engine.album.scanning import PhotoScan
from haa_engine.album.selection import select_faces

ONLY, EXCEPT = SelectionMode


def create_scan(*similarities, axis=1, face_size=100):
    """Return a scan whose faces have these similarities to the reference, and otherwise point along `axis`."""
    vectors = np.zeros((len(similarities), 3), np.float32)
    vectors[:, 0] = similarities
    vectors[:, axis] = [math.sqrt(1 - similarity**2) for similarity in similarities]
    faces = [Face(Box(0, 0, face_size, face_size), 1) for _ in similarities]
    return PhotoScan(SourceFile(Path(), PurePosixPath("a.png")), "", 1, faces, {"digest": vectors})


def select_choices(scan, mode, matched_scan=None):
    (selected, _), _ = select_faces([scan, matched_scan or create_scan(1)], [create_scan(1)], mode)
    assert len(selected.faces) == sum(choice.is_chosen for choice in selected.choices)
    return [(choice.is_chosen, choice.match) for choice in selected.choices]


@pytest.mark.parametrize(
    ("mode", "similarity", "expected"),
    [
        (ONLY, 0.7, (True, FaceMatch.MATCHED)),
        (ONLY, 0.25, (True, FaceMatch.DOUBTFUL)),
        (ONLY, 0.1, (False, FaceMatch.OTHER)),
        (ONLY, math.nan, (True, FaceMatch.UNIDENTIFIABLE)),
        (EXCEPT, 0.7, (False, FaceMatch.MATCHED)),
        (EXCEPT, 0.55, (True, FaceMatch.DOUBTFUL)),
        (EXCEPT, 0.1, (True, FaceMatch.OTHER)),
    ],
)
def test_select_faces_protects_doubtful_match(mode, similarity, expected):
    assert select_choices(create_scan(similarity), mode) == [expected]


@pytest.mark.parametrize(("mode", "similarity"), [(ONLY, 0), (EXCEPT, 0.9)])
def test_select_faces_protects_face_too_small_to_identify(mode, similarity):
    assert select_choices(create_scan(similarity, face_size=16), mode) == [(True, FaceMatch.UNIDENTIFIABLE)]


@pytest.mark.parametrize("mode", SelectionMode)
def test_select_faces_doubts_two_faces_that_match_one_person(mode):
    assert select_choices(create_scan(0.9, 0.7), mode) == [(True, FaceMatch.DOUBTFUL)] * 2


def test_select_faces_protects_face_that_resembles_a_matched_face():
    assert select_choices(create_scan(0.1), ONLY, create_scan(0.6, axis=1)) == [(True, FaceMatch.DOUBTFUL)]
    assert select_choices(create_scan(0.1), ONLY, create_scan(0.6, axis=2)) == [(False, FaceMatch.OTHER)]
