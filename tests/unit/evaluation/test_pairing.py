"""Pairing on real faces and on cropped copies is tested in tests/integration/test_false_safety.py."""

import numpy as np
import pytest
from skimage import data

from haa_engine import Photo
from haa_engine.evaluation.errors import PairingError
from haa_engine.evaluation.pairing import pair_photos

from support.random_perturbation import perturb_randomly


def test_pair_photos_rejects_patch_changed_beyond_tolerance():
    clean = Photo(data.astronaut() // 2)

    def brighten_patch(levels):
        pixels = clean.pixels.copy()
        pixels[200:230, 200:230] += levels
        return Photo(pixels)

    assert len(pair_photos([clean], [brighten_patch(40)])) == 1
    with pytest.raises(PairingError):
        pair_photos([clean], [brighten_patch(60)])


def test_pair_photos_matches_downscaled_copies_by_content():
    clean = [Photo(data.astronaut(), "astronaut"), Photo(data.chelsea(), "cat"), Photo(data.coffee(), "coffee")]
    copies = [Photo(np.asarray(perturb_randomly(photo, 32).to_pil().reduce(2))) for photo in clean]
    assert [pair.copy_index for pair in pair_photos(clean, copies[::-1])] == [2, 1, 0]
    with pytest.raises(PairingError) as raised:
        pair_photos(clean, [*copies[:2], Photo(data.rocket(), "rocket")])
    assert raised.value.details["unpaired"] == ["clean coffee", "protected rocket"]
