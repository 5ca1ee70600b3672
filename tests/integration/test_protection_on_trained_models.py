"""Protection and face detection with small trained models and realistic photos."""

import re

import numpy as np
import pytest
from PIL import Image

from haa_engine import Box, find_photos, preset, protect_photos, read_photo
from haa_engine.images.geometry import crop_and_resize
from haa_engine.models.loading import load_detector
from haa_engine.protection.losses.denoising import Denoising

from support.command import build_protect_options
from support.loops import CPU

PHOTO_NAMES = ("amateur_posture", "amateur_selfie", "studio_portrait", "studio_posture")


def test_paper_lowers_both_rewards_on_full_size_photos(run_cli, miniature_models, openpeople_directory, tmp_path):
    paths = [openpeople_directory / "P001" / "assets" / f"{name}.jpg" for name in PHOTO_NAMES[:2]]
    options = ["--preset=paper", "--steps=30", "--budget=16", "--verbose", *build_protect_options(miniature_models)]
    exit_code, stdout, _ = run_cli("protect", *paths, "--out", tmp_path, *options)
    decreases = [float(before) - float(after) for before, after in re.findall(r"score (\S+) to ([-+.\d]+)", stdout)]
    assert exit_code == 0
    assert len(decreases) == 2 * len(paths)
    assert min(decreases) > 0, stdout
    for path in paths:
        change = read_photo(tmp_path / f"{path.stem}.png").pixels.astype(np.int16) - read_photo(path).pixels
        assert np.abs(change).max() == 16


def test_standard_moves_every_posted_score(miniature_models, openpeople_directory):
    """Denoising has the larger weight where the terms conflict, so one photo's reward may rise."""
    photos = [read_photo(openpeople_directory / "P001" / "assets" / f"{name}.jpg") for name in PHOTO_NAMES]
    results = protect_photos(photos, preset(steps=30, budget_levels=16), miniature_models)
    for result in results:
        (change,) = (change for change in result.score_changes if change.score == Denoising.score)
        assert change.after > 1.15 * change.before
        assert result.after.identity <= 0.2
        assert result.warnings == []
    assert sum(result.after.image - result.before.image for result in results) < 0
    assert sum(result.after.face - result.before.face for result in results) < 0


@pytest.mark.parametrize("photo_count", [1, 2, 4])
@pytest.mark.parametrize(("reward", "disabled_reward"), [("image", "face"), ("face", "image")])
def test_single_reward_term_lowers_score_of_every_photo(
    miniature_models, miniature_directory, reward, disabled_reward, photo_count
):
    paths = find_photos([miniature_directory / "people/P002/photos"]).files[:photo_count]
    zero_weights = {"denoising_weight": 0, f"{disabled_reward}_reward_weight": 0}
    method = preset("frozen", steps=10, budget_levels=16, step_fraction=0.2, max_timestep=400, **zero_weights)
    for result in protect_photos([read_photo(path) for path in paths], method, miniature_models):
        assert getattr(result.after, reward) < getattr(result.before, reward) - 0.3


@pytest.fixture(scope="module")
def detector(miniature_models):
    return load_detector(miniature_models, CPU.device)


@pytest.mark.parametrize("person", ["P001", "P003", "P005"])
@pytest.mark.parametrize("image_size", [128, 512, 2000])
@pytest.mark.parametrize("face_fraction", [0.5, 0.8, 1.0])
def test_detector_finds_close_up_face(detector, openpeople_directory, person, image_size, face_fraction):
    photo = read_photo(openpeople_directory / person / "assets" / "amateur_posture.jpg")
    box = detector.detect(photo.pixels)[0].box
    window = Box.from_center(*box.center, box.height / face_fraction).clip(photo.width, photo.height)
    (face,) = detector.detect(crop_and_resize(photo.pixels, window, image_size))
    assert face.box.height == pytest.approx(face_fraction * image_size, rel=0.2)


def test_detector_finds_small_faces_in_large_photo(detector, miniature_directory):
    group_photo = Image.new("RGB", (4000, 3000), "grey")
    for index, path in enumerate(sorted(miniature_directory.glob("people/*/photos/studio_portrait.png"))):
        group_photo.paste(Image.open(path).resize((80, 80)), (300 + 600 * index, 1400))
    faces = detector.detect(np.asarray(group_photo))
    assert sorted(round((face.box.center[0] - 340) / 600, 1) for face in faces) == [0, 1, 2, 3, 4, 5]
