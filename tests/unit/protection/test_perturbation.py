import math

import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

from haa_engine import Box, Photo, preset
from haa_engine.images.geometry import crop_and_resize
from haa_engine.images.tensors import pixels_to_tensor, tensor_to_pixels
from haa_engine.protection.perturbation import Perturbation
from haa_engine.protection.views import plan_view_cycle

from support.loops import CPU, build_photo_state, step_photo
from support.scenes import create_noise_pixels, scenes

VIEW_SIZE = 32


@given(scenes(), st.floats(1, 64), st.booleans(), st.booleans(), st.sampled_from(["paper", "standard"]))
def test_result_respects_budget_grayscale_and_alpha(scene, budget_levels, is_grayscale, has_alpha, preset_name):
    width, height, face_boxes = scene
    pixels = create_noise_pixels(width, height)[..., [0, 0, 0] if is_grayscale else [0, 1, 2]]
    alpha = create_noise_pixels(width, height, 1)[..., 0] // 64 * 85 if has_alpha else None
    photo = Photo(pixels, alpha=alpha)
    views = plan_view_cycle(width, height, face_boxes, VIEW_SIZE)
    method = preset(preset_name, budget_levels=budget_levels)
    state = build_photo_state(photo, method, views, VIEW_SIZE)
    generator = torch.Generator().manual_seed(0)
    for view in views:
        window = view.sample_window(generator, width, height)
        assert state.perturbation.render(window).isfinite().all()
        gradient = torch.randn(3, VIEW_SIZE, VIEW_SIZE, generator=generator)
        step_photo(state, method, window, gradient, budget_levels * 1.5)
    result = state.create_perturbed_photo()
    assert np.abs(result.pixels.astype(int) - photo.pixels).max() == math.floor(budget_levels)
    assert result.is_grayscale == is_grayscale
    assert alpha is None or not result.pixels[alpha == 0].any()


def test_perturbation_survives_crop_and_downscale_of_large_photo():
    photo = Photo(create_noise_pixels(4000, 3000) // 2 + 64)
    views = plan_view_cycle(4000, 3000, [Box(1000, 800, 1500, 1400)], 128)
    method = preset("paper", budget_levels=16)
    pattern = torch.randn(3, 64, 64, generator=torch.Generator().manual_seed(0)).sign()
    pattern = pattern.repeat_interleave(2, 1).repeat_interleave(2, 2)
    for view in views[:2]:
        state = build_photo_state(photo, method, views, 128)
        step_photo(state, method, view.window, pattern, 16)
        crop = crop_and_resize(state.create_perturbed_photo().pixels, view.window, 128).astype(int)
        change = crop - crop_and_resize(photo.pixels, view.window, 128)
        assert (change * pattern.movedim(0, -1).numpy()).mean() > 12
        assert np.abs(tensor_to_pixels(state.perturbation.render(view.window)) - crop).mean() < 2


def test_render_is_exact_for_photo_of_view_size():
    photo = Photo(create_noise_pixels(VIEW_SIZE, VIEW_SIZE))
    views = plan_view_cycle(VIEW_SIZE, VIEW_SIZE, [], VIEW_SIZE)
    perturbation = Perturbation(photo, views, VIEW_SIZE, CPU.device)
    assert torch.equal(perturbation.render(views[0].window), pixels_to_tensor(photo.pixels))
