import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

from haa_engine import Box, Method, Photo

from support.loops import build_photo_state, step_photo

FULL_WINDOW = Box(0, 0, 64, 64)


def compute_saturated_change(pixels, method, face_boxes=()):
    state = build_photo_state(Photo(pixels), method, face_boxes=face_boxes)
    step_photo(state, method, FULL_WINDOW, torch.ones(3, 64, 64), 99)
    return state.create_perturbed_photo().pixels - pixels


STEP_RULES = st.fixed_dictionaries({}, optional={"softness": st.floats(0, 1), "overshoot": st.floats(0, 8)})


@given(st.integers(0, 2**32), st.floats(1, 32), st.floats(0, 1), st.floats(0, 1), STEP_RULES)
def test_steps_respect_budget_and_chroma_bound(seed, budget_levels, masking, colour_masking, step_rule):
    pixels = np.random.default_rng(seed).integers(40, 216, (64, 64, 3), np.uint8)
    method = Method(
        momentum=0.5, budget_levels=budget_levels, masking=masking, colour_masking=colour_masking, **step_rule
    )
    state = build_photo_state(Photo(pixels), method)
    generator = torch.Generator().manual_seed(seed)
    for _ in range(3):
        step_photo(state, method, FULL_WINDOW, torch.randn(3, 64, 64, generator=generator), budget_levels)
    change = state.create_perturbed_photo().pixels.astype(int) - pixels
    assert np.abs(change).max() <= budget_levels
    assert np.ptp(change, axis=2).max() <= 2 * (1 - colour_masking) * budget_levels + 1


def test_masking_reduces_budget_in_smooth_areas():
    pixels = np.random.default_rng(0).integers(50, 200, (64, 64, 3), np.uint8)
    pixels[:32] = (120, 160, 220)
    change = compute_saturated_change(pixels, Method(budget_levels=10, masking=0.6))
    assert (change[:29].max(), change[35:].min()) == (4, 10)


def test_masking_reduces_budget_less_in_face():
    pixels = np.full((64, 64, 3), (200, 160, 140), np.uint8)
    change = compute_saturated_change(pixels, Method(budget_levels=10, masking=0.8), [Box(30, 10, 60, 40)])
    assert change[[25, 55], [45, 10], 0].tolist() == [8, 2]
