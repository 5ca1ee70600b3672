import numpy as np
import pytest

from haa_engine import Box, Face, Photo
from haa_engine.experiments.diagnostics import FaceChange, measure_face_change


class StubDetector:
    def detect(self, pixels):
        return [Face(Box(100, 100, 200, 200), 1.0)]


def measure_offset(region, rgb_levels):
    clean = np.full((300, 300, 3), 128, np.uint8)
    changed = clean.copy()
    changed[region] += np.array(rgb_levels, np.uint8)
    return measure_face_change([Photo(clean)], [Photo(changed)], StubDetector())


def test_measure_face_change_ignores_background():
    assert measure_offset(np.s_[:50], (9, 0, 0)) == FaceChange(ssim=1, skin_color_distance=0)


def test_measure_face_change_counts_gray_stripes_only_in_ssim():
    change = measure_offset(np.s_[::2], (8, 8, 8))
    assert change.ssim < 0.8
    assert change.skin_color_distance < 0.01


def test_measure_face_change_counts_tint_only_as_color():
    change = measure_offset(np.s_[:], (8, 0, 0))
    assert change.ssim > 0.99
    assert change.skin_color_distance == pytest.approx(3.3, abs=0.2)
