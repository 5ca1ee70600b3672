import shutil
import sys
from dataclasses import replace

import pytest
import torch

from haa_engine import Models, preset, protect_photos
from haa_engine.models.errors import ModelNotConfiguredError
from haa_engine.models.loading import (
    load_detector,
    load_diffusion,
    load_dino,
    load_encoder,
    load_reward,
    load_rewards_on_device,
)
from haa_engine.runtime.device import Runtime

from support import tiny

CPU = Runtime.select("cpu")


@pytest.fixture
def reward_path(tmp_path):
    """A second reward file with the tiny model's weights."""
    tiny.write_reward(tmp_path / "reward.safetensors")
    torch.save(tiny.create_reward_weights(), tmp_path / "reward.pt")
    return tmp_path / "reward.pt"


def test_load_rewards_on_device_shares_one_model_by_default(models):
    image_model, face_model = load_rewards_on_device(models, CPU)
    assert face_model is image_model


def test_load_rewards_on_device_does_not_normalize_separate_face_model(models, reward_path):
    image_model, face_model = load_rewards_on_device(replace(models, face_reward=reward_path), CPU)
    images = [torch.rand(3, 50, 40)]
    raw_scores = face_model.score_images(images, "A face.")
    torch.testing.assert_close((raw_scores - 0.1671736) / 1.0333395, image_model.score_images(images, "A face."))


def test_load_reward_reloads_only_changed_file(models, reward_path):
    model = load_reward(models, reward_path)
    assert load_reward(models, reward_path) is model
    torch.save(tiny.create_reward_weights(128), reward_path)
    assert load_reward(models, reward_path) is not model


def test_load_encoder_of_checkpoint_needs_no_other_network(models, tmp_path):
    directory = shutil.copytree(models.checkpoint, tmp_path / "copy", ignore=shutil.ignore_patterns("text_encoder"))
    (directory / "unet" / "diffusion_pytorch_model.safetensors").unlink()
    encoder = load_encoder(Models(directory), "checkpoint")
    assert encoder.image_size == tiny.IMAGE_SIZE
    assert encoder.network.decoder is None
    images = torch.rand(1, 3, tiny.IMAGE_SIZE, tiny.IMAGE_SIZE)
    assert torch.equal(encoder.encode(images), load_diffusion(models).autoencoder.encode(images))


def test_load_detector_and_load_dino_reject_none():
    with pytest.raises(ModelNotConfiguredError, match="detector"):
        load_detector(Models(detector=None), CPU.device)
    with pytest.raises(ModelNotConfiguredError, match="dino"):
        load_dino(Models(dino=None))


def test_second_job_reads_no_model_file(models, models_directory):
    (first_result,) = protect_photos([tiny.create_photo()], preset(steps=2), models)
    opened_paths = []
    is_recording = True  # An audit hook cannot be removed.

    def record_open(event, arguments):
        if is_recording and event == "open":
            opened_paths.append(str(arguments[0]))

    sys.addaudithook(record_open)
    try:
        (second_result,) = protect_photos([tiny.create_photo()], preset(steps=2), models)
    finally:
        is_recording = False
    model_paths = [path for path in opened_paths if path.startswith(str(models_directory))]
    assert model_paths == [str(models.checkpoint / "model_index.json")]
    assert first_result.photo.digest == second_result.photo.digest
