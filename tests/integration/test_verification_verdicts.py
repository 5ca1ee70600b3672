"""What a verification refuses, and what its verdicts say about faces, the order of the sets and image editors."""

import json
from dataclasses import replace

import pytest
from PIL import Image

from haa_engine import preset, protect_photos, read_photo, recipe, save_photo, verify_photos, write_report
from haa_engine.cli.exit_codes import ExitCode
from haa_engine.evaluation.errors import ReversedSetsError, UnchangedPhotosError
from haa_engine.evaluation.verdict import VerdictCaveat, VerdictLevel, VerifiedThreat

from support import synthetic_faces, tiny
from support.albums import create_synthetic_models, write_group_photo
from support.random_perturbation import perturb_randomly, write_noisy_copies

pytestmark = pytest.mark.usefixtures("isolated_storage")


@pytest.fixture
def face_models(tmp_path):
    models = create_synthetic_models(tmp_path)
    return replace(models, recognizer=models.protecting_recognizer)


@pytest.fixture
def verify_arguments(face_models, tmp_path):
    model_options = [f"--detector={face_models.detector}", f"--recognizer={face_models.recognizer}"]
    return ["verify", "--attack=swap", f"--out={tmp_path / 'report'}", *model_options]


def test_swap_verdict_names_photo_and_face(face_models, tmp_path):
    clean = read_photo(write_group_photo(tmp_path / "a & b.png", 1, 3, 5))
    (result,) = protect_photos([clean], preset("quick", steps=12), face_models)
    pixels = result.photo.pixels.copy()
    last_portrait = slice(2 * synthetic_faces.PORTRAIT_SIZE, None)
    pixels[:, last_portrait] = clean.pixels[:, last_portrait]

    verification = verify_photos([clean], [clean.with_pixels(pixels)], recipe("swap"), models=face_models)

    assert verification.verdict.level is VerdictLevel.NOT_PROTECTED
    ((face, image),) = verification.list_recognized_faces()
    assert (face.photo, face.number, face.face_count) == ("a & b.png", 3, 3)
    assert image[80, 80, 0] > 200  # The center of a synthetic face is red.
    assert face.label in verification.headlines()[0]
    json_path, html_path = write_report(verification, tmp_path / "report")
    assert json.loads(json_path.read_bytes())["threats"]["face swap"]["recognized_faces"][0]["number"] == 3
    assert "<figcaption>a &amp; b.png, face 3" in html_path.read_text()


def test_verdict_says_what_has_no_record(face_models):
    clean = synthetic_faces.create_photos(1, [0])
    verification = verify_photos(clean, [perturb_randomly(clean[0])], recipe("swap"), models=face_models)
    assert verification.verdict.caveats == (VerdictCaveat.ORDER_UNCHECKED,)
    assert verification.threats[VerifiedThreat.EDITING].evidence.aimed_at is None


@pytest.mark.parametrize(("preset_name", "expected"), [("editors", True), ("quick", False)])
def test_report_says_whether_saved_photo_aimed_at_editors(models, tmp_path, preset_name, expected):
    clean = tiny.create_photo()
    models = replace(models, encoders=["checkpoint"] if expected else [])
    (result,) = protect_photos([clean], preset(preset_name, steps=1), models)
    saved = read_photo(save_photo(result.photo, tmp_path, "jpeg", keep_weak=True))

    verification = verify_photos([clean], [saved], recipe("swap"), models=models)

    assert verification.verdict.caveats == ()
    json_path, html_path = write_report(verification, tmp_path / "report")
    entry = json.loads(json_path.read_bytes())["threats"]["image editors"]
    assert (entry["verdict"], entry["aimed_at"]) == ("not tested", expected)
    assert entry["summary"] in html_path.read_text()
    assert entry["summary"] in verification.headlines()[2]


@pytest.mark.parametrize("name", ["a.png", "2024/a.png"], ids=["flat", "album"])
def test_command_rejects_reversed_sets(capture_cli_error, face_models, verify_arguments, tmp_path, name):
    clean = read_photo(write_group_photo(tmp_path / "clean" / name, 1))
    (result,) = protect_photos([clean], preset("quick", steps=6), face_models)
    save_photo(result.photo, (tmp_path / "protected" / name).parent, keep_weak=True)
    error = capture_cli_error(*verify_arguments, "--clean", tmp_path / "protected", "--protected", tmp_path / "clean")
    assert isinstance(error, ReversedSetsError)
    assert error.details["photos"] == [name, name]


def test_command_rejects_original_outside_album_sample(capture_cli_error, verify_arguments, tmp_path):
    for variant in range(3):
        path = write_group_photo(tmp_path / "clean" / "2024" / f"{variant}.png", 1, variant=variant)
    Image.open(path).save(write_noisy_copies(path.parent, tmp_path / "protected" / "2024") / path.name)
    directory_options = ["--clean", tmp_path / "clean", "--protected", tmp_path / "protected"]
    error = capture_cli_error(*verify_arguments, *directory_options, "--photos=1")
    assert isinstance(error, UnchangedPhotosError)
    assert error.details["photos"] == ["2024/2.png"]


def test_album_swap_test_covers_every_face_of_group_photo(run_cli, verify_arguments, tmp_path):
    path = write_group_photo(tmp_path / "clean" / "2024" / "group.png", 1, 3, 5)
    write_noisy_copies(path.parent, tmp_path / "protected" / "2024")
    result = run_cli(*verify_arguments, "--clean", tmp_path / "clean", "--protected", tmp_path / "protected")
    assert result.exit_code == ExitCode.NOT_PROTECTED
    assert all(f"2024/group.png, face {number} of 3" in result.stdout for number in (1, 2, 3))
    assert "Not tested:" not in result.stdout
