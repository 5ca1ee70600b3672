import numpy as np
import pytest
import torch
from PIL import Image

from haa_engine import Box
from haa_engine.images.resample import resample_window

from support.scenes import create_noise_pixels


@pytest.mark.parametrize("window", [Box(0, 0, 200, 200), Box(13.3, 40.7, 113.3, 140.7), Box(50, 50, 70, 70)])
def test_resample_window_matches_pillow_bicubic(window):
    plane = create_noise_pixels(300, 200)[..., 0].astype(np.float32)
    expected = Image.fromarray(plane).resize((32, 32), Image.Resampling.BICUBIC, box=window)
    np.testing.assert_allclose(resample_window(torch.from_numpy(plane), window, 32), expected, atol=0.01)
