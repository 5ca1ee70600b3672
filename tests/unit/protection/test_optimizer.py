import numpy as np
import pytest
import torch

from haa_engine import Box, Method, Photo
from haa_engine.protection.augmentation import EotTransform
from haa_engine.protection.pgd import apply_gradient_step
from haa_engine.protection.view_sample import ViewGradient, ViewSample
from haa_engine.protection.views import View

from support.loops import build_photo_state, step_photo

FULL_WINDOW = Box(0, 0, 64, 64)
FLAT_PHOTO = Photo(np.full((64, 64, 3), (90, 100, 110), np.uint8))


def measure_green_change(state):
    return state.create_perturbed_photo().pixels[..., 1].astype(int) - 100


@pytest.mark.parametrize(("momentum", "expected_levels"), [(0, 2), (0.8, 4)])
def test_momentum_outweighs_one_opposite_gradient_of_any_magnitude(momentum, expected_levels):
    method = Method(budget_levels=10, momentum=momentum)
    state = build_photo_state(FLAT_PHOTO, method)
    for gradient in (1.0, 1.0, 1.0, -1000.0):
        step_photo(state, method, FULL_WINDOW, torch.full((3, 64, 64), gradient), 1)
    assert (measure_green_change(state) == expected_levels).all()


def test_momentum_does_not_move_cells_outside_view():
    method = Method(budget_levels=10, momentum=0.8)
    state = build_photo_state(FLAT_PHOTO, method)
    for window in (FULL_WINDOW, Box(0, 0, 20, 20), Box(0, 0, 20, 20)):
        step_photo(state, method, window, torch.ones(3, 64, 64), 1)
    assert measure_green_change(state)[[10, 50], [10, 50]].tolist() == [3, 1]


def test_softness_turns_patch_edge_into_ramp():
    def compute_row(softness):
        method = Method(budget_levels=8, softness=softness)
        state = build_photo_state(FLAT_PHOTO, method)
        for _ in range(30):
            step_photo(state, method, FULL_WINDOW, (torch.arange(64) - 31.5).expand(3, 64, 64), 2)
        return measure_green_change(state)[32]

    assert np.diff(compute_row(0)).max() == 16
    assert np.diff(compute_row(0.8)).max() == 3
    assert compute_row(0.8)[[0, -1]].tolist() == [-8, 8]


@pytest.mark.parametrize("gradient_scale", [1e-25, 1, 1e25])
def test_concentration_changes_only_cells_with_large_gradient(gradient_scale):
    method = Method(budget_levels=12, concentration=1.2)
    state = build_photo_state(FLAT_PHOTO, method)
    gradient = torch.full((3, 64, 64), 0.01)
    gradient[:, :8] = 1
    for _ in range(20):
        step_photo(state, method, FULL_WINDOW, gradient_scale * gradient, 6)
    assert measure_green_change(state)[[4, 40], 32].tolist() == [12, 0]


def test_concentration_treats_large_and_small_faces_alike():
    method = Method(budget_levels=12, concentration=4)
    windows = [Box(0, 0, 512, 512), Box(600, 100, 664, 164)]
    photo = Photo(np.full((512, 700, 3), (90, 100, 110), np.uint8))
    state = build_photo_state(photo, method, [View(window) for window in windows], 32)
    samples = [ViewSample(state.perturbation, window, None, EotTransform(), []) for window in windows]
    view_gradients = [ViewGradient(sample, torch.ones(3, 32, 32)) for sample in samples]
    apply_gradient_step(state, view_gradients, method.step_rule, 24)
    # The small face makes the grid finer in rows 100 to 164, across the large face too.
    assert measure_green_change(state)[[130, 400, 130], [250, 250, 630]].tolist() == [6, 6, 6]


def test_step_follows_rule_of_current_round():
    def measure_change(initial_concentration, round_concentration):
        state = build_photo_state(FLAT_PHOTO, Method(budget_levels=12, concentration=initial_concentration))
        round_method = Method(budget_levels=12, concentration=round_concentration)
        for _ in range(20):
            step_photo(state, round_method, FULL_WINDOW, torch.ones(3, 64, 64), 3)
        return measure_green_change(state)[32, 32]

    assert measure_change(4, 4) < measure_change(4, 2) == measure_change(2, 2)


@pytest.mark.parametrize(("overshoot", "expected_levels"), [(0, -4), (0.5, 0), (1, 4)])
def test_overshoot_absorbs_opposite_steps_up_to_its_limit(overshoot, expected_levels):
    method = Method(budget_levels=8, overshoot=overshoot)
    state = build_photo_state(FLAT_PHOTO, method)
    for gradient in [1.0] * 10 + [-1.0] * 3:
        step_photo(state, method, FULL_WINDOW, torch.full((3, 64, 64), gradient), 4)
        assert state.perturbation.delta.abs().max() <= 8
    assert (measure_green_change(state) == expected_levels).all()


@pytest.mark.parametrize("gradient_scale", [1e-25, 1, 1e25])
def test_overshoot_step_is_proportional_to_gradient_within_neighborhood(gradient_scale):
    method = Method(budget_levels=16, overshoot=1)
    state = build_photo_state(FLAT_PHOTO, method)
    gradient = torch.tensor([1.0, 2, 3]).repeat(3, 64, 22)[..., :64]
    gradient[:, 32:] *= 1000
    step_photo(state, method, FULL_WINDOW, gradient_scale * gradient, 4)
    assert measure_green_change(state)[[10, 54], 30:33].tolist() == [[2, 4, 6], [2, 4, 6]]


def test_overshoot_does_not_move_cells_outside_view():
    method = Method(budget_levels=8, overshoot=1)
    state = build_photo_state(FLAT_PHOTO, method)
    step_photo(state, method, FULL_WINDOW, torch.ones(3, 64, 64), 12)
    gradient = torch.zeros(3, 64, 64)
    gradient[:, :32] = -1
    for _ in range(10):
        step_photo(state, method, FULL_WINDOW, gradient, 4)
    assert measure_green_change(state)[[10, 50], 32].tolist() == [-8, 8]
