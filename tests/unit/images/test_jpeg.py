import numpy as np
import pytest
import torch
from PIL import Image

from haa_engine.images.jpeg import simulate_jpeg
from haa_engine.images.tensors import pixels_to_tensor, tensor_to_pixels
from haa_engine.images.transforms import compress_jpeg


def create_textured_pixels():
    noise = np.random.default_rng(0).integers(60, 200, (30, 37, 3), dtype=np.uint8)
    return np.asarray(Image.fromarray(noise).resize((75, 61), Image.Resampling.BICUBIC))


@pytest.mark.parametrize("quality", [50, 75, 88])
@pytest.mark.parametrize("grid_offset", [(0, 0), (5, 11)])
def test_simulate_jpeg_matches_pillow_on_shifted_grid(quality, grid_offset):
    pixels = create_textured_pixels()
    left, top = grid_offset
    expected = compress_jpeg(np.pad(pixels, ((top, 0), (left, 0), (0, 0)), "edge"), quality)[top:, left:].astype(int)
    actual = tensor_to_pixels(simulate_jpeg(pixels_to_tensor(pixels), quality, grid_offset))
    assert np.abs(actual - expected).mean() < 0.25 * np.abs(pixels - expected).mean()


def test_simulate_jpeg_gradient_averages_to_identity_for_brightness():
    image = pixels_to_tensor(create_textured_pixels()).requires_grad_()
    output = simulate_jpeg(image, 75)
    torch.testing.assert_close(output, simulate_jpeg(image.detach(), 75))
    (gradient,) = torch.autograd.grad(output.sum(), image)
    assert float(gradient.mean()) == pytest.approx(1, abs=0.15)
