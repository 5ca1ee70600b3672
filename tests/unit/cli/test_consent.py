import pytest

from haa_engine import save_photo
from haa_engine.cli.consent import format_rough_duration, should_prompt
from haa_engine.models.catalog.entries import get_entry, load_catalog

from support import tiny
from support.hub import create_hub_entry, serve_mock_hub
from support.random_perturbation import perturb_randomly
from support.terminal import attach_terminal


@pytest.fixture
def hub(monkeypatch, tmp_path):
    for name, entry in load_catalog().items():
        monkeypatch.setitem(load_catalog(), name, create_hub_entry(entry))
    with serve_mock_hub(monkeypatch, tmp_path / "models") as hub:
        yield hub


@pytest.mark.parametrize(
    ("seconds", "expected"),
    [(0, "under 2 minutes"), (3950, "roughly 66 minutes"), (11_000, "roughly 3 hours"), (4e5, "roughly 5 days")],
)
def test_format_rough_duration_selects_unit(seconds, expected):
    assert format_rough_duration(seconds) == expected


@pytest.mark.parametrize(
    "arguments",
    [
        ["download"],
        ["verify", "--clean={}/people/a", "--protected={}/protected", "--out={}/out"],
        ["face-pairs", "{}/people", "--out={}/out"],
    ],
    ids=lambda arguments: arguments[0],
)
def test_command_states_licence_and_respects_refusal(run_cli, hub, monkeypatch, tmp_path, arguments):
    photo = tiny.create_photo(name="a.png")
    save_photo(photo, tmp_path / "people" / "a")
    save_photo(perturb_randomly(photo), tmp_path / "protected")
    attach_terminal(monkeypatch, "n")
    result = run_cli(*(argument.format(tmp_path) for argument in arguments))
    assert result.exit_code == 1
    assert get_entry("sd15").licence in result.stderr
    assert hub.range_headers == []


def test_should_prompt_is_false_under_launcher(capsys, monkeypatch):
    attach_terminal(monkeypatch)
    assert should_prompt(assume_yes=False)
    monkeypatch.setenv("WORLD_SIZE", "2")
    assert not should_prompt(assume_yes=False)


def test_refused_download_prints_status_and_destination_of_each_file(run_cli, hub, tmp_path):
    hub.status = 403
    result = run_cli("download", "sd", "dino")
    assert result.exit_code == 1
    assert "403" in result.stderr
    assert "?" not in result.stderr
    for entry in map(get_entry, ("sd", "dino")):
        assert str(tmp_path / "models" / entry.folder / entry.file) in result.stderr
