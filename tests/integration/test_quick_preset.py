"""The preset against face swaps."""

import re
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from haa_engine import Box, Face, Models, preset, protect_photos, read_photo, save_photo
from haa_engine.cli.exit_codes import ExitCode
from haa_engine.images.rotation import rotate_photo
from haa_engine.images.transforms import compress_jpeg, resize_pixels
from haa_engine.models.loading import load_detector, load_recognizer
from haa_engine.protection.errors import NoFaceFoundError
from haa_engine.protection.marks import ProtectionWarning, WarningKind, WeaknessCause
from haa_engine.protection.presets import PRESET_HELP

from support import synthetic_faces, tiny
from support.loops import CPU
from support.paths import PROJECT_ROOT
from support.random_perturbation import write_noisy_copies

DOCUMENTED_CAVEAT = "against face swaps and identity adapters, NOT fine-tuning"


def select_face_models(models, *recognizers):
    return Models(detector=models.detector, protecting_recognizer=recognizers or models.protecting_recognizer)


@settings(max_examples=8)
@given(st.lists(st.tuples(st.integers(0, 500), st.integers(0, 300), st.integers(20, 400)), min_size=1, max_size=3))
def test_quick_changes_every_face_and_nothing_else(models, positions):
    photo = tiny.create_photo(560, 360, face=False)
    boxes = [Box(x, y, x + 0.8 * side, y + side).clip(560, 360) for x, y, side in positions]
    method = preset("quick", steps=3, step_fraction=1)
    (result,) = protect_photos([photo], method, select_face_models(models), faces=[[Face(box, 1.0) for box in boxes]])
    change = np.abs(result.photo.pixels.astype(int) - photo.pixels).max(2)
    regions = [np.s_[round(box.top) : round(box.bottom), round(box.left) : round(box.right)] for box in boxes]
    assert [change[region].max() for region in regions] == [12] * len(boxes)
    for region in regions:
        change[region] = 0
    assert not change.any()


def test_quick_never_saves_photo_without_face(run_cli, models, tmp_path):
    wall = tiny.create_photo(face=False, name="wall.png")
    with pytest.raises(NoFaceFoundError, match=r"wall\.png") as raised:
        protect_photos([tiny.create_photo(), wall], preset("quick"), select_face_models(models))
    assert raised.value.details["photos"] == ["wall.png"]
    options = f"--detector={models.detector}", f"--recognizer={models.protecting_recognizer}", "--preset=quick"
    run_cli("protect", save_photo(wall, tmp_path / "in"), "--out", tmp_path / "out", *options)
    assert not list((tmp_path / "out").glob("*"))


def test_quick_output_names_every_recognizer_and_caveat(run_cli, models, tmp_path):
    options = [f"--recognizer={path}" for path in (models.protecting_recognizer, models.recognizer)]
    options += [f"--detector={models.detector}", "--preset=quick", "--steps=8", "--keep-weak", "--verbose"]
    path = save_photo(tiny.create_photo(), tmp_path / "in")
    stdout = run_cli("protect", path, "--out", tmp_path / "out", *options).stdout
    assert "(w600k_r50)" in stdout and "(w600k_mbf)" in stdout
    assert DOCUMENTED_CAVEAT in stdout
    assert f"quick: {DOCUMENTED_CAVEAT.lower()}" in PRESET_HELP


def test_quick_lowers_similarity_under_every_recognizer(models):
    face_models = select_face_models(models, models.protecting_recognizer, models.recognizer)
    (result,) = protect_photos([tiny.create_photo()], preset("quick", steps=8), face_models)
    before = result.clean_likenesses[0]
    after = result.likenesses[0]
    assert [after[name] < before[name] for name in after] == [True, True]


@pytest.mark.parametrize("job", ["quick", "swap"])
def test_face_only_job_imports_no_diffusion_library(models, tmp_path, job):
    path = save_photo(tiny.create_photo(), tmp_path / "in")
    noisy_directory = write_noisy_copies(path.parent, tmp_path / "noisy")
    arguments = {
        "quick": ["protect", path, "--preset=quick", "--steps=2", "--keep-weak"],
        "swap": ["verify", f"--clean={path}", f"--protected={noisy_directory}", "--attack=swap"],
    }[job]
    arguments += [f"--out={tmp_path / 'out'}", f"--detector={models.detector}", f"--recognizer={models.recognizer}"]
    command = [sys.executable, "-X", "importtime", "-m", "haa_engine", *arguments]
    process = subprocess.run(command, cwd=PROJECT_ROOT, capture_output=True, text=True)
    assert process.returncode == {"quick": ExitCode.SUCCESS, "swap": ExitCode.NOT_PROTECTED}[job]
    imported_modules = set(re.findall(r"\| +(\w+)\n", process.stderr))
    assert imported_modules & {"torch", "diffusers", "transformers"} == {"torch"}


@pytest.mark.parametrize("quarter_turns", range(4))
def test_quick_defeats_recognizer_after_upload_for_any_rotation(miniature_models, openpeople_directory, quarter_turns):
    portrait = read_photo(openpeople_directory / "P002" / "assets" / "studio_portrait.jpg")
    stored_photo = rotate_photo(portrait, quarter_turns)
    (result,) = protect_photos([stored_photo], preset("quick"), select_face_models(miniature_models))
    assert result.largest_change_levels == 12
    assert result.warnings == []
    assert result.faces[0].quarter_turns == -quarter_turns % 4

    detector = load_detector(miniature_models, CPU.device)
    recognizer = load_recognizer(miniature_models)

    def embed_largest_face(pixels):
        return recognizer.embed_face(pixels, detector.detect_upright(pixels)[0], True)

    uploaded_pixels = compress_jpeg(resize_pixels(rotate_photo(result.photo, -quarter_turns).pixels, 1080), 75)
    similarity = embed_largest_face(uploaded_pixels) @ embed_largest_face(portrait.pixels)
    assert similarity < 0.2
    assert result.after.identity == pytest.approx(similarity, abs=0.2)


def test_short_job_is_too_weak_and_as_saved_measures_again(tmp_path):
    detector_path = tmp_path / "detector.onnx"
    recognizer_path = tmp_path / "recognizer.onnx"
    synthetic_faces.write_detector(detector_path)
    synthetic_faces.write_recognizer(recognizer_path)
    (portrait,) = synthetic_faces.create_photos(0, [0])
    method = preset("quick", steps=1, step_fraction=0.2)
    (result,) = protect_photos(
        [portrait], method, Models(detector=detector_path, protecting_recognizer=recognizer_path)
    )

    assert result.warnings == [ProtectionWarning(WarningKind.TOO_WEAK, WeaknessCause.FACE_RECOGNIZED, face_index=0)]
    assert result.summary().startswith(f"{portrait.name}: {result.marks[0]}")
    assert result.summary().endswith(result.caveat) and result.caveat.startswith(DOCUMENTED_CAVEAT)
    assert result.after.identity < result.before.identity
    reverted = result.as_saved(replace(result.photo, pixels=portrait.pixels))
    assert reverted.after.identity == result.before.identity
    assert reverted.largest_change_levels == 0
