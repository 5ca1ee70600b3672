from types import SimpleNamespace

import numpy as np
import pytest
import torch

from haa_engine import Box, Face
from haa_engine.protection.similarity_meter import SimilarityMeter

from support import tiny

KNOWN_FACE = Face(Box(200, 20, 300, 120), 1.0, ((220, 50),) * 5)
RELOCATED_FACE = Face(Box(0, 0, 9, 9), 1.0, ((5, 5),) * 5)


def create_meter(is_match, relocated_face=None):
    """Return a meter whose similarity is 1 if `is_match(pixels, face, aliased)`, and 0 otherwise."""
    recognizer = SimpleNamespace(
        name="recognizer",
        digest="digest",
        embed_face=lambda *arguments: np.array([1, 0] if is_match(*arguments) else [0, 1], np.float32),
    )
    face = SimpleNamespace(detection=KNOWN_FACE, identity_embeddings={"digest": torch.tensor([1.0, 0])})
    return SimilarityMeter([recognizer], [face], SimpleNamespace(relocate=lambda *_: relocated_face))


@pytest.mark.parametrize("matching_face", [KNOWN_FACE, RELOCATED_FACE])
@pytest.mark.parametrize("is_aliased", [False, True])
def test_measure_takes_maximum_over_alignments_and_warps(matching_face, is_aliased):
    meter = create_meter(lambda pixels, face, aliased: (face, aliased) == (matching_face, is_aliased), RELOCATED_FACE)
    assert meter.measure(tiny.create_photo()) == [{"recognizer": 1.0}]


def test_measure_posted_reads_undetected_face_in_downscaled_copy():
    meter = create_meter(lambda pixels, face, aliased: pixels.shape[1] == 1080 and face == KNOWN_FACE.scale(0.5))
    photo = tiny.create_photo(2160, 128)
    assert meter.measure_posted(photo) == [{"recognizer": 1.0}]
    assert meter.measure(photo) == [{"recognizer": 0.0}]
