"""Protection against the encoders that `Models.encoders` and `--encoder` select."""

from dataclasses import replace

import pytest
import torch
from skimage import data

from haa_engine import Photo, preset, protect_photos, save_photo
from haa_engine.demo.config import get_demo_models
from haa_engine.images.geometry import crop_center_square
from haa_engine.images.tensors import pixels_to_tensor
from haa_engine.models.errors import DemoPhotoError, UnusedEncodersError
from haa_engine.models.loading import load_encoder
from haa_engine.runtime.device import Runtime
from haa_engine.runtime.errors import InvalidArgumentError

from support import tiny


def test_demo_encoder_rejects_other_photos(models):
    models = replace(models, encoders=[get_demo_models().checkpoint])
    with pytest.raises(DemoPhotoError, match=r"photo\.png"):
        protect_photos([tiny.create_photo()], preset("photoguard"), models)


def test_protect_command_rejects_invalid_encoder_options(capture_cli_error, tmp_path):
    arguments = ["protect", save_photo(tiny.create_photo(), tmp_path / "in"), "--out", tmp_path / "out", "--encoder=sd"]
    error = capture_cli_error(*arguments, "--encoder=none")
    assert isinstance(error, InvalidArgumentError)
    assert error.details["parameter"] == "--encoder"
    assert isinstance(capture_cli_error(*arguments, "--preset=paper"), UnusedEncodersError)


def test_photoguard_moves_both_real_latents_towards_target_without_checkpoint(require_real_models, models):
    real_models = replace(require_real_models("sd", "sdxl"), detector=models.detector, encoders=["sd", "sdxl"])
    photo = Photo(crop_center_square(data.astronaut(), 64))
    (result,) = protect_photos([photo], preset("photoguard", steps=10, view_size=64), real_models)
    clean_image = pixels_to_tensor(photo.pixels)
    images = torch.stack([torch.full_like(clean_image, 0.5), clean_image, pixels_to_tensor(result.photo.pixels)])
    for name in real_models.encoders:
        encoder = load_encoder(real_models, name).copy_to_device(Runtime.select("cpu"))
        target, before, after = encoder.encode(images)[:, 0]
        assert (after - target).norm() < 0.985 * (before - target).norm()
        assert f"distance to the target ({name})" in result.summary()
