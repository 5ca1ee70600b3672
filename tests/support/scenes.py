"""Random photo sizes, face boxes and pixels for tests of views and perturbations."""

import numpy as np
from hypothesis import strategies as st

from haa_engine import Box


@st.composite
def scenes(draw, max_face_count=3):
    """A Hypothesis strategy for (width, height, face boxes)."""
    width = draw(st.integers(32, 500))
    height = draw(st.integers(32, 500))
    squares = draw(st.lists(st.tuples(st.floats(0, 1), st.floats(0, 1), st.floats(4, 300)), max_size=max_face_count))
    return width, height, [Box.from_center(x * width, y * height, side).clip(width, height) for x, y, side in squares]


def create_noise_pixels(width, height, seed=0):
    return np.random.default_rng(seed).integers(0, 256, (height, width, 3), dtype=np.uint8)
