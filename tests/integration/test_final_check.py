"""The final check, the extra steps and the choice of faces, on whole jobs."""

from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from haa_engine import Box, Face, Models, Photo, preset, term
from haa_engine.models.loading import load_detector, load_recognizer
from haa_engine.protection import pipeline
from haa_engine.protection.loaded_models import LoadedModels
from haa_engine.protection.marks import WeaknessCause
from haa_engine.protection.pipeline import compute_protection
from haa_engine.protection.result import NOT_REDETECTED_CAVEAT

from support import synthetic_faces, tiny
from support.loops import CPU

QUICK = preset("quick", steps=12, view_size=128)


@pytest.fixture(scope="module")
def synthetic_models(tmp_path_factory):
    directory = tmp_path_factory.mktemp("face_models")
    synthetic_faces.write_detector(directory / "detector.onnx")
    synthetic_faces.write_recognizer(directory / "recognizer.onnx")
    recognizer = directory / "recognizer.onnx"
    return Models(detector=directory / "detector.onnx", recognizer=recognizer, protecting_recognizer=recognizer)


@pytest.fixture(scope="module")
def pair_photo():
    return Photo(np.hstack([synthetic_faces.create_portrait(person) for person in (1, 2)]))


def list_weaknesses(result):
    return [(warning.cause, warning.face_index) for warning in result.warnings]


def assert_straightened_face_is_protected(models, portrait, large_portrait, degrees):
    """Protect `portrait` rotated beside an upright face, and read it as a forger who rotates it back."""
    scene = Image.new("RGB", (160 + large_portrait.width, max(160, large_portrait.height)), "grey")
    scene.paste(portrait, (80 - portrait.width // 2,) * 2)
    scene.paste(scene.crop((0, 0, 160, 160)).rotate(degrees, Image.Resampling.BICUBIC))
    scene.paste(large_portrait, (160, 0))
    photo = Photo(np.asarray(scene))
    (result,) = compute_protection([photo], QUICK, models)

    clean, protected = (
        np.asarray(version.to_pil().crop((0, 0, 160, 160)).rotate(-degrees, Image.Resampling.BICUBIC))
        for version in (photo, result.photo)
    )
    (face,) = load_detector(models, CPU.device).detect_upright(clean)
    recognizer = load_recognizer(models)
    assert len(result.faces) == 2
    assert recognizer.embed_face(protected, face) @ recognizer.embed_face(clean, face) < 0.3


def test_upside_down_face_beside_upright_one_is_protected(synthetic_models):
    portrait, other = (synthetic_faces.create_portrait(person) for person in (1, 2))
    assert_straightened_face_is_protected(synthetic_models, portrait, other.resize((192, 192)), 180)


@pytest.mark.parametrize(("degrees", "side"), [(135, 128), (215, 128), (180, 70)])
def test_tilted_face_is_protected_on_trained_models(miniature_models, miniature_directory, degrees, side):
    portrait, other = (Image.open(miniature_directory / f"people/P00{n}/photos/studio_portrait.png") for n in (1, 2))
    assert_straightened_face_is_protected(
        miniature_models, portrait.resize((side, side)), other.resize((200, 200)), degrees
    )


def test_box_beside_face_is_caught(synthetic_models):
    photo = Photo(np.vstack([synthetic_faces.create_portrait(1), tiny.create_photo(128, 128, face=False).pixels // 2]))
    (result,) = compute_protection([photo], QUICK, synthetic_models, faces=[[Face(Box(30, 160, 94, 224), 1.0)]])
    assert (WeaknessCause.FACE_OMITTED, 1) in list_weaknesses(result)
    assert result.after.identity == pytest.approx(1, abs=0.01)


def test_loose_box_is_caught_only_with_detector(synthetic_models):
    (photo,) = synthetic_faces.create_photos(1, [0])
    faces = [[Face(Box(0, 0, 128, 128), 1.0)]]
    (checked,) = compute_protection([photo], QUICK, synthetic_models, faces=faces)
    assert list_weaknesses(checked) == [(WeaknessCause.FACE_RECOGNIZED, 0)]
    assert checked.is_redetected and NOT_REDETECTED_CAVEAT not in checked.summary()

    (unchecked,) = compute_protection([photo], QUICK, replace(synthetic_models, detector=None), faces=faces)
    assert not unchecked.is_redetected and NOT_REDETECTED_CAVEAT in unchecked.summary()


def test_small_budget_names_every_weak_face(synthetic_models, pair_photo):
    (result,) = compute_protection([pair_photo], preset("quick", steps=1, budget_levels=2), synthetic_models)
    assert list_weaknesses(result) == [(WeaknessCause.FACE_RECOGNIZED, 0), (WeaknessCause.FACE_RECOGNIZED, 1)]
    assert result.photo.provenance.weakness == result.weakness


def test_extra_steps_make_short_job_sound(synthetic_models, pair_photo, monkeypatch):
    method = QUICK.but(steps=8, step_fraction=0.075, step_decay=0)
    assert not compute_protection([pair_photo], method, synthetic_models)[0].is_too_weak
    monkeypatch.setattr("haa_engine.protection.strengthening.MAX_EXTRA_STEP_FACTOR", 0)
    assert compute_protection([pair_photo], method, synthetic_models)[0].is_too_weak


def test_untouched_face_is_unchanged_and_not_weak(synthetic_models, pair_photo):
    untouched = Face(Box(160, 32, 224, 96), 1.0)
    (result,) = compute_protection([pair_photo], QUICK, synthetic_models, untouched_faces=[[untouched]])
    assert (len(result.faces), result.warnings) == (1, [])
    assert np.array_equal(result.photo.pixels[:, 128:], pair_photo.pixels[:, 128:])


@pytest.mark.parametrize("quarter_turns", [0, 1])
@pytest.mark.parametrize("preset_name", ["quick", "noise"])
def test_untouched_box_is_unchanged_where_it_overlaps_target(models, preset_name, quarter_turns):
    photo = tiny.create_photo(600, 600, face=False)
    landmarks = ((220, 250), (380, 250), (300, 320), (240, 400), (360, 400))
    target = Face(Box(100, 100, 500, 500), 1.0, landmarks).rotate(quarter_turns, 600, 600)
    untouched = Face(Box(303.5, 201.5, 550.5, 302.5), 1.0)
    method = preset(preset_name, steps=1, step_fraction=1, view_size=64)  # A cell spans several pixels.
    (result,) = compute_protection([photo], method, models, faces=[[target]], untouched_faces=[[untouched]])
    is_changed = (result.photo.pixels != photo.pixels).any(2)
    assert not is_changed[201:303, 303:551].any()
    assert is_changed[201:303, 290:303].any()


def test_heaviest_term_is_decisive_on_largest_face_and_on_large_crops(models):
    photo = tiny.create_photo(400, 200, face=False)
    sides = {0: 100, 110: 90, 210: 92}  # The crops are 140, 126 and 129 pixels.
    faces = [Face(Box(left, 40, left + side, 40 + side), 1.0) for left, side in sides.items()]
    method = preset(
        "frozen", terms=[term("denoising", weight=0.5), term("image_reward", weight=1)], steps=2, step_fraction=1
    )
    large, small = compute_protection([photo, photo], method, models, faces=[faces, faces[1:2]])
    for result, expected_indices in ((large, [0, 2]), (small, [0])):
        decisive = [(change.label, change.face_index) for change in result.score_changes if change.is_decisive]
        assert decisive == [("image score", index) for index in expected_indices]


def test_job_without_checkpoint_replaces_denoiser_terms(models, monkeypatch):
    method = preset("advdm", steps=2, step_fraction=1, view_size=64)
    # The tiny checkpoint's encoder stands in for the default one, which would need a download.
    monkeypatch.setattr(pipeline, "LoadedModels", lambda method, _, runtime: LoadedModels(method, models, runtime))
    (result,) = compute_protection([tiny.create_photo()], method, replace(models, checkpoint=None))
    assert result.method == method.without_denoiser()
