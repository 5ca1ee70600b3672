"""The first run: what `haa protect` states and asks before it downloads."""

import pytest

from haa_engine import Models, preset
from haa_engine.cli import preset_offer
from haa_engine.models.catalog.summary import summarize_downloads
from haa_engine.models.errors import DownloadError

from support.albums import write_photos
from support.terminal import attach_terminal

CPU_THROUGHPUT = 1e11
GPU_THROUGHPUT = 2e13


@pytest.fixture
def run_until_download(run_cli, tmp_path, monkeypatch):
    """A function that runs `haa protect` with no model on disk, and returns its result and the requested files."""

    def run_command(*options, throughput=CPU_THROUGHPUT, memory_shortage=None):
        requested_files = []

        def refuse_download(models, files, on_progress):
            requested_files.extend(files)
            raise DownloadError("Injected error.")

        monkeypatch.setattr(Models, "download", refuse_download)
        monkeypatch.setattr(preset_offer, "measure_throughput", lambda runtime: throughput)
        monkeypatch.setattr(preset_offer, "describe_memory_shortage", lambda runtime: memory_shortage)
        album_directory = write_photos(tmp_path / "album", "a.png", "b.png")
        result = run_cli("protect", album_directory, "--out", tmp_path / "out", "--device=cpu", *options)
        return result, {entry.name for entry in requested_files}

    return run_command


def list_model_names(preset_name):
    return {entry.name for entry in Models().protection_files(preset(preset_name))}


def test_protect_without_terminal_states_cost_and_keeps_default(run_until_download):
    # pytest's stdin raises if it is read.
    result, model_names = run_until_download()
    downloads = summarize_downloads(Models().protection_files(preset()))
    assert model_names == list_model_names("standard")
    for expected in (downloads.format_total(), *downloads.files_by_licence, "hours for all 2", "--preset quick"):
        assert expected in result.stderr
    assert result.stdout == ""


@pytest.mark.parametrize(
    ("options", "answers", "expected_preset"),
    [
        ([], ["y", "y"], "quick"),
        (["--encoder=sd"], ["y", "y"], "quick"),
        ([], ["", ""], "standard"),
        (["--preset=standard"], ["y"], "standard"),
        (["--yes"], [], "standard"),
    ],
)
def test_protect_on_terminal_switches_preset_only_on_request(
    run_until_download, monkeypatch, options, answers, expected_preset
):
    stdin = attach_terminal(monkeypatch, *answers)
    assert run_until_download(*options)[1] == list_model_names(expected_preset)
    assert stdin.read() == ""


@pytest.mark.parametrize(("memory_shortage", "expected_preset"), [(None, "standard"), ("Too small.", "quick")])
def test_protect_on_gpu_offers_quick_only_if_memory_is_short(
    run_until_download, monkeypatch, memory_shortage, expected_preset
):
    attach_terminal(monkeypatch, "y", "y")
    _, model_names = run_until_download(throughput=GPU_THROUGHPUT, memory_shortage=memory_shortage)
    assert model_names == list_model_names(expected_preset)


@pytest.mark.parametrize("answers", [["n", "n"], []], ids=["declined", "end of input"])
def test_protect_downloads_nothing_without_consent(run_until_download, monkeypatch, tmp_path, answers):
    attach_terminal(monkeypatch, *answers)
    result, model_names = run_until_download()
    assert (result.exit_code, model_names) == (1, set())
    assert not (tmp_path / "out").exists()
