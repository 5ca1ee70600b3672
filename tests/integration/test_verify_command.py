"""`haa verify` on the tiny models, from its options to its report."""

import json
import os
import re
import tomllib

import pytest

from haa_engine import save_photo
from haa_engine.cli.exit_codes import ExitCode
from haa_engine.evaluation.errors import PairingError, UnchangedPhotosError
from haa_engine.evaluation.report import PRIVACY_NOTICE
from haa_engine.fine_tuning.errors import InvalidPromptError
from haa_engine.images.errors import ImageError
from haa_engine.models.errors import DownloadError, ModelPathError
from haa_engine.runtime.errors import InvalidArgumentError, UnknownChoiceError
from haa_engine.runtime.version import VERSION
from haa_engine.storage.private_files import write_private_file

from support import tiny
from support.command import build_verify_options
from support.paths import PROJECT_ROOT
from support.random_perturbation import perturb_randomly

# The prompt and one photo's name contain characters that HTML must escape.
SHORT_ATTACK = ["--steps=2", "--samples=2", "--prompt=<b>sks</b>"]
PHOTO_NAMES = ("a & 'b'.png", "c.png")


@pytest.fixture
def directory_options(tmp_path):
    for seed, name in enumerate(PHOTO_NAMES):
        photo = tiny.create_photo(96, 64, seed, name=name)
        save_photo(photo, tmp_path / "clean")
        save_photo(perturb_randomly(photo), tmp_path / "protected")
    return [f"--{name}={tmp_path / name}" for name in ("clean", "protected", "out")]


@pytest.fixture
def run_verify(run_cli, models, directory_options):
    """A function that runs the command with extra options, checks its exit code, and returns its stdout."""

    def run_command(*options):
        result = run_cli("verify", *directory_options, *build_verify_options(models), *options)
        assert result.exit_code == ExitCode.NOT_PROTECTED, result.stderr  # Noise does not stop a face swap.
        return result.stdout

    return run_command


def read_report(tmp_path, name="report.json"):
    return json.loads((tmp_path / "out" / name).read_text())


def test_verify_writes_json_and_self_contained_page(run_verify, tmp_path):
    stdout = run_verify(*SHORT_ATTACK, "--edit=flip", "--edit=diffpure:20")
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["report.html", "report.json"]

    report = read_report(tmp_path)
    assert report["verdict"] == "inconclusive"
    assert report["threats"]["face swap"]["verdict"] == "not protected"
    assert report["version"] == VERSION
    assert all(value in report["explanation"] for value in ("tiny", "2 steps", "flip, diffpure:20 at seed 1"))
    assert f"Fine-tuning: INCONCLUSIVE. {report['threats']['fine-tuning']['summary']}" in stdout
    assert report["threats"]["fine-tuning"]["details"] in stdout
    assert "Image editors: NOT TESTED" in stdout
    assert "Face swap: NOT PROTECTED" in stdout
    assert isinstance(report["clean"]["dino_similarity"], float)
    for label in ("clean", "protected"):
        metrics = report[label]
        assert (metrics["fdsr"], metrics["face_similarity"], metrics["fid"]) == (0, 0, "not measured")
        assert isinstance(metrics["image_reward"], float)
    assert [(row["largest_change_levels"], row["lpips"]) for row in report["visibility"]] == [(8, "not measured")] * 2
    (diffpure_note,) = [note for note in report["notes"] if "diffpure" in note]
    assert "tiny" in diffpure_note

    page = (tmp_path / "out/report.html").read_text()
    assert all(text in page for text in (VERSION, report["date"][:10], diffpure_note, *report["not_tested"]))
    assert re.search(rf"<body>\s*<p[^>]*>{re.escape(PRIVACY_NOTICE)}", page)
    assert "<b>" not in page
    assert "a & 'b'" not in page
    urls = re.findall(r'(?:src|href)="([^"]*)"', page)
    assert len(urls) == 12
    assert all(url.startswith("data:image/") for url in urls)


def test_verify_attacks_both_sets_identically_and_keeps_earlier_report(run_verify, tmp_path, monkeypatch):
    # Only identical sets show that the attacks are identical, and the command refuses those.
    monkeypatch.setattr("haa_engine.evaluation.input_validation.validate_roles", lambda *arguments: None)
    options = [f"--protected={tmp_path / 'clean'}", *SHORT_ATTACK, "--edit=noise"]
    run_verify(*options)
    run_verify(*options, "--save-lora")
    first = read_report(tmp_path)
    assert first | {"date": ""} == read_report(tmp_path, "report-2.json") | {"date": ""}
    assert first["clean"] == first["protected"] != first["untuned"]
    assert (tmp_path / "out/clean.safetensors").read_bytes() == (tmp_path / "out/protected.safetensors").read_bytes()
    if os.name == "posix":
        assert {path.stat().st_mode & 0o777 for path in (tmp_path / "out").iterdir()} == {0o600}


@pytest.mark.parametrize(
    ("option", "error_type", "value"),
    [
        ("--out={}/protected", InvalidArgumentError, "--out"),
        ("--out={}/clean/../protected/report", InvalidArgumentError, "--out"),
        ("--attack=magic", UnknownChoiceError, "magic"),
        ("--dino=absent.pt", ModelPathError, "absent.pt"),
        ("--edit=jpeg:500", InvalidArgumentError, "500"),
        ("--prompt=a person", InvalidPromptError, "sks"),
        ("--image-reward=absent.pt", ModelPathError, "absent.pt"),
        ("--reference=absent", ImageError, "absent"),
        ("--protected={}/protected/c.png", PairingError, PHOTO_NAMES[0]),
        ("--protected={}/clean", UnchangedPhotosError, PHOTO_NAMES[0]),
    ],
)
def test_verify_rejects_invalid_option_before_download(
    capture_cli_error, directory_options, tmp_path, option, error_type, value
):
    # The default models are absent, and the isolated environment fails any test that tries to download them.
    error = capture_cli_error("verify", *directory_options, option.format(tmp_path))
    assert isinstance(error, error_type)
    (line,) = str(error).splitlines()
    assert value in line


@pytest.mark.parametrize(
    ("options", "expected_edits", "expected_rank"),
    [
        ([], ["post:1080", "reframe:1.7"], 32),
        (["--edit=none"], [], 32),
        (["--edit=flip"], ["flip"], 32),
        (["--attack=lora"], [], 4),
    ],
)
def test_verify_uses_default_edits_unless_overridden(run_verify, tmp_path, options, expected_edits, expected_rank):
    run_verify("--steps=1", "--samples=1", "--prompt=sks", *options)
    report = read_report(tmp_path)
    assert (report["edits"], report["recipe"]["rank"]) == (expected_edits, expected_rank)


def test_verify_continues_if_dino_download_fails(run_verify, tmp_path, monkeypatch):
    def fail_download(entry, *arguments):
        raise DownloadError(f"Cannot download {entry.name}.")

    monkeypatch.setattr("haa_engine.models.catalog.transfer.download_file", fail_download)
    assert "download dino" in run_verify(*SHORT_ATTACK, "--dino=dino")
    assert read_report(tmp_path)["clean"]["dino_similarity"] == "not measured"


def test_report_version_matches_pyproject():
    assert tomllib.loads((PROJECT_ROOT / "pyproject.toml").read_text())["project"]["version"] == VERSION


@pytest.mark.parametrize("album_name", ["clean", "protected"])
def test_forgetting_album_deletes_its_reports_and_loras_only(run_verify, run_cli, tmp_path, album_name):
    run_verify(*SHORT_ATTACK, "--save-lora")
    other_report = write_private_file(tmp_path / "other", "report", ".html", b"faces", [tmp_path / "clean2" / "a.png"])
    assert {path.suffix for path in (tmp_path / "out").iterdir()} == {".json", ".html", ".safetensors"}

    assert run_cli("forget", "--album", tmp_path / album_name, "--delete").exit_code == 0

    assert list((tmp_path / "out").iterdir()) == []
    assert other_report.exists()
    assert len(list((tmp_path / album_name).iterdir())) == len(PHOTO_NAMES)
