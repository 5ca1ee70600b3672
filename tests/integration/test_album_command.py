"""`haa protect` and `haa verify` on an album, and `haa forget`."""

import json
import re
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest
import typer
from PIL import Image

from haa_engine.album import planning
from haa_engine.album.pairing import find_album_pairs
from haa_engine.album.sampling import PersonSample
from haa_engine.cli.verify_album import verify_samples
from haa_engine.evaluation.errors import PairingError
from haa_engine.evaluation.verdict import Verdict, VerdictLevel, VerdictReason, VerifiedThreat
from haa_engine.runtime.errors import MemoryKind
from haa_engine.storage.personal_data import list_personal_data
from haa_engine.storage.private_files import register_private_path, write_private_file
from haa_engine.storage.registry import get_data_directory

from support import synthetic_faces
from support.albums import list_files, read_files, write_photos
from support.command import build_protect_options, build_verify_options
from support.launch import run_on_two_processes

pytestmark = pytest.mark.usefixtures("isolated_storage")


@pytest.fixture
def protect_arguments(tmp_path, models):
    write_photos(tmp_path / "album", "a.png", "2024/b.png")
    write_photos(tmp_path / "album", "wall.png", face=False)
    options = ["--preset=quick", "--steps=1", "--keep-weak", "--device=cpu", *build_protect_options(models)]
    return ["protect", tmp_path / "album", "--out", tmp_path / "out", *options]


def parse_private_path(stdout):
    """Return the path of the review page or the preview, which is on the last line."""
    return Path(stdout.splitlines()[-1].partition(": ")[2])


def test_protect_totals_and_exit_code_cover_every_photo(run_cli, protect_arguments, tmp_path):
    (tmp_path / "album" / "cut.jpg").write_bytes(b"\xff\xd8\xff")

    exit_code, stdout, stderr = run_cli(*protect_arguments)

    assert exit_code == 1
    assert list_files(tmp_path / "out") == ["2024/b.png", "a.png"]
    assert "FAILED: cut.jpg" in stderr
    assert re.search(r"Total: 2 protected.*, 1 no face \(1 not saved\), 0 skipped, 1 failed\.\n.*fine-tuning", stdout)
    assert "fine-tuning" in parse_private_path(stdout).read_text("utf-8")


def test_protect_repeats_warning_of_skipped_photo(run_cli, protect_arguments):
    arguments = [*protect_arguments, "--budget=2", "--steps=3"]
    assert "2 protected (2 TOO WEAK)" in run_cli(*arguments).stdout
    rerun = run_cli(*arguments)
    assert rerun.exit_code == 0
    assert "2 skipped (2 TOO WEAK)" in rerun.stdout


def inject_planning_error(monkeypatch, error_type):
    def raise_error(scans):
        raise error_type

    monkeypatch.setattr(planning, "create_batches", raise_error)


def test_protect_reports_interrupt_in_one_line(run_cli, protect_arguments, tmp_path, monkeypatch):
    inject_planning_error(monkeypatch, KeyboardInterrupt)
    exit_code, _, stderr = run_cli(*protect_arguments)
    assert exit_code == 130
    assert str(tmp_path / "out") in stderr.splitlines()[-1]


def test_protect_reports_out_of_ram_in_one_line(capture_cli_error, protect_arguments, monkeypatch):
    inject_planning_error(monkeypatch, MemoryError)
    assert capture_cli_error(*protect_arguments).code is MemoryKind.RAM


def test_protect_preview_shows_each_strength_and_saves_no_photo(run_cli, protect_arguments, tmp_path):
    exit_code, stdout, _ = run_cli(*protect_arguments, "--preview", "--steps=5")

    assert exit_code == 0
    assert not (tmp_path / "out").exists()
    assert re.findall(r"largest change (\d+) levels", stdout) == ["8", "12", "16"]
    assert "2 photos to protect: about 0:00:" in stdout
    with Image.open(parse_private_path(stdout)) as sheet:
        assert sheet.width > 3 * 256


def test_protect_on_two_processes_equals_one_process(run_cli, protect_arguments, tmp_path):
    write_photos(tmp_path / "album", "c.png", "d.png", "e.png")

    assert run_on_two_processes(*protect_arguments, "--precision=fp32").stdout.count("Total: 5 protected") == 1

    distributed_files = read_files(tmp_path / "out")
    assert "5 skipped" in run_cli(*protect_arguments).stdout
    run_cli(*protect_arguments, "--out", tmp_path / "single")
    assert read_files(tmp_path / "single") == distributed_files


def test_forget_deletes_all_personal_data_and_nothing_else(run_cli, protect_arguments, tmp_path, isolated_storage):
    run_cli(*protect_arguments, "--review", tmp_path / "private")
    run_cli(*protect_arguments, "--preview")
    for stem in ("report", "since_replaced"):
        write_private_file(tmp_path / "private", stem, ".html", b"faces")
    (tmp_path / "private" / "since_replaced.html").write_text("the user's own page")
    write_photos(tmp_path / "comfy", "input/haa_uploads/1/a.png", "input/own.png", "output/haa_private/a.png")
    register_private_path(write_photos(tmp_path / "moved" / "haa_uploads", "a.png"))
    write_photos(get_data_directory() / "models", "model.png")
    files_before = read_files(tmp_path)

    listing = run_cli("forget", "--comfyui", tmp_path / "comfy").stdout
    assert read_files(tmp_path) == files_before
    assert all(name in listing for name in ("report.html", "haa_uploads", "haa_private", "albums", "history"))

    run_cli("forget", "--delete", "--comfyui", tmp_path / "comfy")
    remaining_files = [name for name in list_files(tmp_path) if not name.startswith(("album/", "out/"))]
    assert remaining_files == ["comfy/input/own.png", "private/since_replaced.html"]
    assert len(list_files(tmp_path / "out")) == 2
    assert [Path(name).name for name in list_files(isolated_storage)] == ["model.png"]
    assert list_personal_data() == []
    assert len(run_cli("forget").stdout.splitlines()) == 1


@pytest.fixture(params=["synthetic", "miniature"])
def portrait_source(request, models, tmp_path):
    """Models, and a function that loads an image by person number and photo index."""
    if request.param == "miniature":
        people_directory = request.getfixturevalue("miniature_directory") / "people"

        def load_portrait(person_number, index):
            return Image.open(sorted((people_directory / f"P00{person_number}" / "photos").iterdir())[index])

        return request.getfixturevalue("miniature_models"), load_portrait
    detector, recognizer = tmp_path / "detector.onnx", tmp_path / "recognizer.onnx"
    synthetic_faces.write_detector(detector)
    synthetic_faces.write_recognizer(recognizer)
    synthetic_models = replace(models, detector=detector, recognizer=recognizer, protecting_recognizer=recognizer)
    return synthetic_models, synthetic_faces.create_portrait


def test_verify_tests_a_sample_of_each_person(run_cli, portrait_source, tmp_path):
    models, load_portrait = portrait_source
    album_directory = tmp_path / "album"
    output_directory = album_directory / "out"
    report_directory = tmp_path / "private"
    for person_number, photo_count in ((1, 3), (2, 2)):
        for index in range(photo_count):
            (album_directory / str(index)).mkdir(parents=True, exist_ok=True)
            load_portrait(person_number, index).save(album_directory / str(index) / f"P00{person_number}.png")
    write_photos(album_directory, "wall.png", face=False)
    protect_options = ["--preset=quick", "--steps=1", "--budget=2", "--keep-weak", *build_protect_options(models)]
    run_cli("protect", album_directory, "--out", output_directory, *protect_options)

    directories = ["--clean", album_directory, "--protected", output_directory, "--out", report_directory]
    verify_options = ["--attack=swap", "--photos=2", *build_verify_options(models)]
    exit_code, stdout, _ = run_cli("verify", *directories, *verify_options)

    overview = json.loads((report_directory / "report.json").read_bytes())
    assert (exit_code, overview["verdict"]) == (3, "not protected")
    assert [person["photos"] for person in overview["people"]] == [
        ["0/P001.png", "1/P001.png"],
        ["0/P002.png", "1/P002.png"],
    ]
    (exclusion,) = overview["left_out"]
    assert exclusion.startswith("wall.png")
    assert stdout.count("fine-tuning NOT TESTED, face swap NOT PROTECTED") == 2
    assert json.loads((report_directory / "person-2" / "report.json").read_bytes())["verdict"] == "not protected"


def test_find_album_pairs_restores_site_size_and_reports_unpaired_file(run_cli, protect_arguments, tmp_path):
    album_directory = write_photos(tmp_path / "tall", "a.png", "b/b.png", "b/c.png", width=90, height=150)
    output_directory = tmp_path / "out"
    run_cli("protect", album_directory, *protect_arguments[2:], "--for=instagram", "--steps=3")

    originals, copies = PersonSample("", find_album_pairs(album_directory, output_directory).pairs, 3).load_photos()
    assert [photo.pixels.shape for photo in originals + copies] == [(150, 113, 3)] * 6

    Image.open(album_directory / "b" / "c.png").save(output_directory / "b" / "c.jpg")
    write_photos(output_directory, "stray.png")
    album_pairs = find_album_pairs(album_directory, output_directory)
    (exclusion,) = album_pairs.exclusions
    assert exclusion.startswith(str(output_directory / "stray.png"))
    assert [pair.copy.name for pair in album_pairs.pairs if pair.record is None] == ["b/c.jpg"]


def test_verify_samples_continues_after_failure_and_reports_it(tmp_path, capsys):
    def run_verification(originals, copies, notes, directory):
        if directory.name == "first":
            raise PairingError("Injected error.")
        verdict = Verdict(VerdictLevel.PROTECTED, VerdictReason.NOT_RUN)
        return SimpleNamespace(threats={VerifiedThreat.FACE_SWAP: verdict}, verdict=verdict)

    with pytest.raises(typer.Exit) as raised:
        verify_samples([PersonSample("first", [], 0), PersonSample("second", [], 0)], [], run_verification, tmp_path)

    overview = json.loads((tmp_path / "report.json").read_bytes())
    assert overview["verdict"] == "not tested"
    assert [person["verdict"] for person in overview["people"]] == ["not tested", "protected"]
    assert raised.value.exit_code == 1
    assert "Injected error." in capsys.readouterr().err
