from types import SimpleNamespace

import pytest

from haa_engine import Progress
from haa_engine.cli import progress_display


@pytest.fixture
def clock(monkeypatch):
    """Each call of `time.monotonic` advances by two seconds."""
    timestamps = iter(range(0, 1000, 2))
    monkeypatch.setattr(progress_display, "time", SimpleNamespace(monotonic=lambda: next(timestamps)))


def test_progress_logger_limits_rate_and_withholds_early_estimate(capsys, clock):
    logger = progress_display.ProgressLogger()
    for done in range(11):
        logger(Progress("Protecting", done, 20))
    assert capsys.readouterr().err.splitlines() == ["Protecting...", "Protecting: 25%", "Protecting: 50%, 0:00:20 left"]


@pytest.mark.parametrize(("event_count", "has_estimate"), [(3, False), (11, True)])
def test_progress_bar_withholds_early_estimate(capsys, monkeypatch, clock, event_count, has_estimate):
    for name, value in {"FORCE_COLOR": "1", "TERM": "xterm", "COLUMNS": "120"}.items():
        monkeypatch.setenv(name, value)
    with progress_display.display_progress() as on_progress:
        for done in range(event_count):
            on_progress(Progress("[bold]Protecting", done, 20))
    stderr = capsys.readouterr().err
    assert "[bold]Protecting" in stderr
    assert (" left" in stderr) == has_estimate
