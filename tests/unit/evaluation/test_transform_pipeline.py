import numpy as np
import pytest
import torch

from haa_engine import Edit, Photo
from haa_engine.evaluation.errors import InvalidEditError
from haa_engine.evaluation.transform_pipeline import TransformPipeline
from haa_engine.evaluation.transforms import EDIT_SETTINGS
from haa_engine.models.loading import load_detector, load_diffusion
from haa_engine.runtime.errors import InvalidArgumentError
from haa_engine.runtime.progress import ignore_progress

from support import tiny

PHOTO = tiny.create_photo(150, 100)


@pytest.fixture(scope="module")
def apply_edit(models):
    pipeline = TransformPipeline(
        lambda: load_detector(models, torch.device("cpu")), lambda: load_diffusion(models), ignore_progress
    )

    def apply_parsed_edit(specification, photos=(PHOTO,), clean_photos=None):
        return pipeline.apply_edit(Edit.parse(specification), photos, clean_photos, 0)

    return apply_parsed_edit


@pytest.mark.parametrize("name", [name for name in EDIT_SETTINGS if name != "mix"])
def test_apply_edit_changes_pixels_deterministically(apply_edit, name):
    (first_result,) = apply_edit(name)
    (second_result,) = apply_edit(name)
    assert not np.array_equal(first_result.pixels, PHOTO.pixels)
    assert np.array_equal(first_result.pixels, second_result.pixels)


@pytest.mark.parametrize(
    ("specification", "expected_size"),
    [
        ("resize", (75, 50)),
        ("resize:64", (96, 64)),
        ("crop:0.8", (120, 80)),
        ("centre-crop", (100, 100)),
        ("diffpure", (64, 64)),
        ("post:75", (75, 50)),
        ("post", (150, 100)),
    ],
)
def test_apply_edit_output_size(apply_edit, specification, expected_size):
    (edited,) = apply_edit(specification)
    assert (edited.width, edited.height) == expected_size


@pytest.mark.parametrize(
    ("weak_edit", "strong_edit"),
    [("jpeg:95", "jpeg:10"), ("blur:0.4", "blur:3"), ("noise:0.01", "noise"), ("edge-filter", "edge-filter:200")],
)
def test_edit_value_controls_strength(apply_edit, weak_edit, strong_edit):
    def measure_mean_change(specification):
        return np.abs(apply_edit(specification)[0].pixels.astype(int) - PHOTO.pixels).mean()

    assert measure_mean_change(weak_edit) < measure_mean_change(strong_edit)


def test_noise_has_requested_standard_deviation(apply_edit):
    (noisy,) = apply_edit("noise:0.05", [Photo(np.full((200, 200, 3), 128, np.uint8))])
    assert noisy.pixels.std() == pytest.approx(0.05 * 255, rel=0.02)


def test_mix_replaces_protected_photos_with_originals(apply_edit):
    clean = [tiny.create_photo(seed=seed) for seed in range(3)]
    protected = [tiny.create_photo(seed=seed) for seed in range(3, 6)]
    mixed = apply_edit("mix:2", protected, clean)
    assert [photo.digest for photo in mixed] == [clean[0].digest, clean[1].digest, protected[2].digest]
    assert [photo.provenance.unedited for photo in mixed] == protected


def test_mix_rejects_count_above_photo_count(apply_edit):
    photos = [tiny.create_photo(seed=seed) for seed in range(3)]
    with pytest.raises(InvalidEditError, match=r"\b3\b"):
        apply_edit("mix:4", photos, photos)


def test_face_crop_uses_face_of_original_when_protected_face_is_undetected(apply_edit):
    undetected = tiny.create_photo(150, 100, face=False)
    shape = apply_edit("face-crop:1", [undetected], [PHOTO])[0].pixels.shape
    assert shape == apply_edit("face-crop:1")[0].pixels.shape
    assert shape != apply_edit("face-crop:1", [undetected])[0].pixels.shape


@pytest.mark.parametrize(
    "specification", ["sharpen", "jpeg:0", "jpeg:high", "blur:0,5", "flip:1", "noise:nan", "jpeg:"]
)
def test_edit_parse_rejects_invalid_specification(specification):
    with pytest.raises(InvalidArgumentError, match=specification.partition(":")[0]):
        Edit.parse(specification)
