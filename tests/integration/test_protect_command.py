"""What `haa protect` delivers, prints and returns, and `haa forget` on its records, with synthetic faces."""

import json
import re

import numpy as np
import pytest

from haa_engine import ModelStore, read_photo
from haa_engine.album.config import RETENTION_NOTICE
from haa_engine.runtime.errors import InvalidArgumentError

from support.albums import create_synthetic_models, list_files, write_group_photo
from support.command import build_protect_options

pytestmark = pytest.mark.usefixtures("isolated_storage")

WEAK_OPTIONS = ("--steps=1", "--budget=2")


@pytest.fixture
def run_protect(run_cli, tmp_path):
    """A function that protects `tmp_path / album_name` into `tmp_path / f"{album_name}-out"`."""
    models = create_synthetic_models(tmp_path)
    write_group_photo(tmp_path / "album" / "a.png", 1)

    def run_command(*options, album_name="album"):
        model_options = [f"--detector={models.detector}", f"--recognizer={models.protecting_recognizer}"]
        paths = [tmp_path / album_name, "--out", tmp_path / f"{album_name}-out"]
        return run_cli("protect", *paths, "--preset=quick", "--steps=6", "--device=cpu", *model_options, *options)

    return run_command


def test_weak_photo_is_held_back_unless_kept(run_protect, tmp_path):
    result = run_protect(*WEAK_OPTIONS, "--review", tmp_path / "private")
    (held_back_path,) = (tmp_path / "private").rglob("a*.png")
    assert result.exit_code == 1
    assert list_files(tmp_path / "album-out") == []
    assert re.search(r"^a\.png: HELD BACK", result.stderr, re.MULTILINE)
    assert re.search("Total: 0 protected.* 1 held back", result.stdout)
    assert f"Private, do not share: {held_back_path.parent}" in result.stdout

    assert run_protect(*WEAK_OPTIONS, "--keep-weak").exit_code == 0
    assert list_files(tmp_path / "album-out") == ["a.png"]


def test_photo_line_has_saved_name_and_scores_only_if_verbose(run_protect, tmp_path):
    write_group_photo(tmp_path / "album" / "a.bmp", 2)
    result = run_protect()
    assert result.exit_code == 0
    assert sorted(result.stdout.splitlines()[:2]) == [
        "a.bmp -> a.png: protected, 1 face",
        "a.png -> a-2.png: protected, 1 face",
    ]
    assert RETENTION_NOTICE in result.stdout
    assert run_protect("--verbose").stdout.count("PSNR") == 2


@pytest.mark.parametrize(
    ("options", "expected_exit_code", "expected_status"), [((), 0, "protected"), (WEAK_OPTIONS, 1, "held back")]
)
def test_json_is_only_output_on_stdout(run_protect, tmp_path, options, expected_exit_code, expected_status):
    (tmp_path / "album" / "notes.txt").write_text("stray")
    result = run_protect("--json", *options)
    (photo,) = json.loads(result.stdout)["photos"]
    assert (result.exit_code, photo["status"]) == (expected_exit_code, expected_status)
    assert photo["scores"]
    assert "Total: " in result.stderr


@pytest.mark.parametrize(("option", "expected_changes"), [("--only", [True, False]), ("--except", [False, True])])
def test_reference_photos_select_faces(run_protect, tmp_path, option, expected_changes):
    original_path = write_group_photo(tmp_path / "album" / "group.png", 1, 2)
    write_group_photo(tmp_path / "album" / "wall.png")
    reference_path = write_group_photo(tmp_path / "reference.png", 1, variant=1)
    assert run_protect(option, reference_path, "--copy-untouched").exit_code == 0
    is_changed = read_photo(tmp_path / "album-out" / "group.png").pixels != read_photo(original_path).pixels
    assert [half.any() for half in np.hsplit(is_changed, 2)] == expected_changes
    assert list_files(tmp_path / "album-out") == ["a.png", "group.png", "wall.png"]


def test_remove_outdated_moves_result_of_deleted_original(run_protect, tmp_path):
    deleted_path = write_group_photo(tmp_path / "album" / "b.png", 2)
    run_protect()
    deleted_path.unlink()
    assert "--remove-outdated" in run_protect().stdout
    run_protect("--remove-outdated")
    assert list_files(tmp_path / "album-out") == ["a.png"]


@pytest.mark.parametrize("preset_name", ["standard", "subtle"])
def test_checkpoint_none_runs_without_denoiser_and_says_so(run_cli, models, tmp_path, monkeypatch, preset_name):
    monkeypatch.setattr(ModelStore, "find_file", lambda store, entry: models.checkpoint if entry.name == "sd" else None)
    photo_path = write_group_photo(tmp_path / "album" / "a.png", 1)
    options = [option for option in build_protect_options(models) if not option.startswith("--checkpoint")]
    options += [f"--preset={preset_name}", "--checkpoint=none", "--steps=2"]
    result = run_cli("protect", photo_path, "--out", tmp_path / "out", "--keep-weak", *options)
    assert result.exit_code == 0, result.stderr
    assert "weaker" in result.stdout


def test_forget_album_keeps_other_albums(run_cli, run_protect, tmp_path):
    write_group_photo(tmp_path / "other" / "b.png", 2)
    run_protect()
    run_protect(album_name="other")

    assert f"--album={tmp_path / 'album'}" in run_cli("forget", "--album", tmp_path / "album").stdout
    assert run_cli("forget", "--album", tmp_path / "album", "--delete").exit_code == 0

    assert run_cli("forget", "--album", tmp_path / "album", "--delete").exit_code == 1
    assert list_files(tmp_path / "album-out") == ["a.png"]
    assert json.loads(run_protect("--json", album_name="other").stdout)["totals"]["skipped"] == 1


def test_forget_names_unreachable_files_until_they_are_deleted(run_cli, run_protect, tmp_path):
    review_directory = tmp_path / "disk" / "review"
    run_protect("--review", review_directory)
    (tmp_path / "disk").rename(tmp_path / "unplugged")

    for _ in range(2):
        result = run_cli("forget", "--delete")
        assert result.exit_code == 1
        assert str(review_directory) in result.stderr

    (tmp_path / "unplugged").rename(tmp_path / "disk")
    assert run_cli("forget", "--delete").exit_code == 0
    assert list_files(tmp_path / "disk") == []


def test_forget_abandons_unreachable_files_on_request(run_cli, run_protect, tmp_path):
    run_protect("--review", tmp_path / "disk" / "review")
    (tmp_path / "disk").rename(tmp_path / "unplugged")
    assert run_cli("forget", "--delete", "--abandon-unreachable").exit_code == 0
    assert str(tmp_path / "disk") not in run_cli("forget").stdout


@pytest.mark.parametrize("options", [["--abandon-unreachable"], ["--delete", "--album=a", "--comfyui=b"]])
def test_forget_rejects_conflicting_options(capture_cli_error, options):
    assert isinstance(capture_cli_error("forget", *options), InvalidArgumentError)
