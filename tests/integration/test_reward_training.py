"""`haa train-reward` and `haa face-pairs`."""

import json
import re

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from haa_engine import HaaError, Photo, read_photo, save_photo
from haa_engine.images.tensors import pixels_to_tensor
from haa_engine.images.transforms import blur_gaussian
from haa_engine.models.loaders.reward_file import export_reward_weights
from haa_engine.models.loading import load_reward
from haa_engine.reward_training import trainer
from haa_engine.reward_training.errors import CheckpointMismatchError, OutputDirectoryNotEmptyError, RewardDatasetError
from haa_engine.reward_training.pairs import read_pairs

from support import tiny
from support.command import build_protect_options
from support.launch import run_on_two_processes


@pytest.fixture(scope="module")
def dataset_directory(tmp_path_factory):
    """In ImageRewardDB's layout. Per prompt, a sharp image ranks above two blurred ones, which tie."""
    root = tmp_path_factory.mktemp("dataset")
    for split, seeds in (("train", range(9)), ("validation", range(50, 55))):
        directory = root / "images" / split / f"{split}_1"
        entries = []
        for seed in seeds:
            sharp = tiny.create_photo(seed=seed, face=False).pixels
            prompt = "a photo" + " of sks" * (seed % 3)
            for rank, pixels in ((2, blur_gaussian(sharp, 1.5)), (1, sharp), (2, blur_gaussian(sharp, 3))):
                path = save_photo(Photo(pixels, str(seed)), directory, "webp")
                image_path = path.relative_to(root).as_posix()
                entries.append({"prompt_id": f"id{seed}", "prompt": prompt, "rank": rank, "image_path": image_path})
        (directory / f"{split}_1.json").write_text(json.dumps(entries))
    return root


def test_read_pairs_pairs_only_different_ranks(dataset_directory):
    pairs = read_pairs(dataset_directory, "validation")
    assert len(pairs) == 10
    assert {pair.better.stem[2:] for pair in pairs} == {"-2"}  # The sharp image is saved second.


def test_read_pairs_rejects_missing_split(dataset_directory):
    with pytest.raises(RewardDatasetError) as raised:
        read_pairs(dataset_directory, "test")
    assert raised.value.details == {"split": "test"}


def test_small_model_learns_ranking_and_serves_as_face_reward(
    run_cli, capture_cli_error, models, dataset_directory, tmp_path
):
    command = ["train-reward", dataset_directory, "--out", tmp_path, "--start=small", "--cpu"]
    result = run_cli(*command, "--epochs=12")
    assert result.exit_code == 0, result.stderr
    assert float(re.search(r"([\d.]+)% of 10 ", result.stdout)[1]) >= 90

    weights_path = tmp_path / "reward.safetensors"
    sharp = tiny.create_photo(seed=99, face=False).pixels
    images = [pixels_to_tensor(sharp), pixels_to_tensor(blur_gaussian(sharp, 2))]
    sharp_reward, blurred_reward = load_reward(models, weights_path).score_images(images, "a photo")
    assert sharp_reward > blurred_reward

    photo_path = save_photo(tiny.create_photo(), tmp_path)
    options = [*build_protect_options(models), f"--face-reward={weights_path}", "--steps=2", "--keep-weak", "--verbose"]
    assert "face score" in run_cli("protect", photo_path, "--out", tmp_path / "out", *options).stdout
    assert isinstance(capture_cli_error(*command), OutputDirectoryNotEmptyError)


def test_exported_weights_have_image_reward_keys(models):
    network = load_reward(models, models.image_reward).network
    assert export_reward_weights(network).keys() == tiny.create_reward_weights().keys()


@pytest.mark.parametrize("start_kind", ["reward", "blip"])
def test_training_keeps_embeddings_frozen(run_cli, models, dataset_directory, tmp_path, start_kind):
    initial_weights = tiny.create_reward_weights()
    start_path = models.image_reward
    if start_kind == "blip":
        start_path = tmp_path / "blip.pth"
        blip_weights = {
            key.removeprefix("blip."): value for key, value in initial_weights.items() if key.startswith("blip.")
        }
        torch.save({"model": blip_weights | {"text_encoder_m.x": torch.ones(1), "temp": torch.ones(())}}, start_path)
        (tmp_path / "vocab.txt").write_text("\n".join(tiny.VOCABULARY))
    options = ["--out", tmp_path / "out", "--start", start_path, "--epochs=1", "--cpu"]
    assert run_cli("train-reward", dataset_directory, *options).exit_code == 0
    trained_weights = load_file(tmp_path / "out" / "reward.safetensors")
    changed_keys = {key for key, value in initial_weights.items() if not torch.equal(value, trained_weights[key])}
    assert not [key for key in changed_keys if "embed" in key]
    assert {"blip.visual_encoder.blocks.0.mlp.fc1.weight", "mlp.layers.0.weight"} <= changed_keys


def test_resumed_and_distributed_training_match_uninterrupted_training(
    run_cli, capture_cli_error, models, dataset_directory, tmp_path, monkeypatch
):
    def build_command(name):
        options = ["--epochs=2", "--batch=17", "--learning-rate=1e-4", "--cpu"]  # The last batch has one pair.
        return ["train-reward", dataset_directory, "--out", tmp_path / name, "--start", models.image_reward, *options]

    def load_weight_update(name):
        key = "mlp.layers.0.weight"
        return load_file(tmp_path / name / "reward.safetensors")[key] - tiny.create_reward_weights()[key]

    run_cli(*build_command("uninterrupted"))
    run_on_two_processes(*build_command("distributed"))

    accumulate_gradients = trainer._accumulate_gradients
    step_count = 0

    def fail_fourth_step(*args):
        nonlocal step_count
        step_count += 1
        if step_count == 4:
            raise HaaError("interrupted")
        return accumulate_gradients(*args)

    monkeypatch.setattr(trainer, "CHECKPOINT_INTERVAL_STEPS", 2)
    monkeypatch.setattr(trainer, "_accumulate_gradients", fail_fourth_step)
    assert run_cli(*build_command("resumed")).exit_code == 1
    assert isinstance(capture_cli_error(*build_command("resumed"), "--seed=1"), CheckpointMismatchError)
    assert run_cli(*build_command("resumed")).exit_code == 0
    assert step_count == 4 + 2

    expected_update = load_weight_update("uninterrupted")
    assert torch.equal(load_weight_update("resumed"), expected_update)
    assert (load_weight_update("distributed") - expected_update).norm() < 0.02 * expected_update.norm()


def test_face_pairs_keeps_each_person_in_one_split(run_cli, capture_cli_error, models, tmp_path):
    for person, photo_count in (("a", 1), ("b", 2)):
        for seed in range(photo_count):
            save_photo(tiny.create_photo(150, 150, seed), tmp_path / "people" / person)
    model_options = [f"--checkpoint={models.checkpoint}", f"--detector={models.detector}"]
    command = ["face-pairs", tmp_path / "people", "--out", tmp_path / "pairs", *model_options]
    assert run_cli(*command).exit_code == 0

    splits = [read_pairs(tmp_path / "pairs", split) for split in ("train", "validation")]
    photo_indices = sorted(sorted({pair.better.name[0] for pair in pairs}) for pairs in splits)
    assert photo_indices == [["0"], ["1", "2"]]
    pair = splits[0][0]
    real = read_photo(pair.better).pixels
    inpainted = read_photo(pair.worse).pixels
    assert real.shape == inpainted.shape
    assert real[..., 0].max() == 255  # The tiny face is saturated red.
    assert not np.array_equal(real, inpainted)
    assert pair.prompt == "A face."
    assert isinstance(capture_cli_error(*command), OutputDirectoryNotEmptyError)
