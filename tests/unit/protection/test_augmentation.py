import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from haa_engine import Box
from haa_engine.images import transforms
from haa_engine.images.tensors import pixels_to_tensor, tensor_to_pixels
from haa_engine.protection.augmentation import EotTransform

from support import tiny


@given(st.integers(0, 2**32))
def test_sampled_transform_stays_in_window_and_is_differentiable(seed):
    transform = EotTransform.sample(1, torch.Generator().manual_seed(seed))
    window = transform.crop_window(Box(10, 20, 110, 120))
    assert window.left >= 10 and window.top >= 20 and window.right <= 110.001 and window.bottom <= 120.001
    assert window.width == pytest.approx(window.height)
    view = pixels_to_tensor(tiny.create_photo().pixels).requires_grad_()
    (gradient,) = torch.autograd.grad(transform.apply(view).square().sum(), view)
    assert gradient.isfinite().all() and gradient.any()


@pytest.mark.parametrize(
    ("transform", "apply_reference"),
    [
        (EotTransform(flip=True), transforms.flip_horizontally),
        (EotTransform(blur_sigma=1), lambda pixels: transforms.blur_gaussian(pixels, 1)),
        (EotTransform(scale=0.5), lambda pixels: transforms.resize_pixels(transforms.resize_pixels(pixels, 0.5), 2)),
        (EotTransform(jpeg_quality=75), lambda pixels: transforms.compress_jpeg(pixels, 75)),
    ],
    ids=["flip", "blur", "rescale", "jpeg"],
)
def test_transform_approximates_pixel_transform(transform, apply_reference):
    pixels = tiny.create_photo().pixels
    actual = tensor_to_pixels(transform.apply(pixels_to_tensor(pixels))).astype(int)
    expected = apply_reference(pixels).astype(int)
    assert np.abs(actual - expected).mean() < 0.3 * np.abs(pixels - expected).mean()
