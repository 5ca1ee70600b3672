import os
import sys

import pytest

from haa_engine.cli import console

from support.terminal import attach_terminal


def test_print_line_replaces_control_characters(capsys):
    console.print_line("фото\x1b[2J\x9b.png")
    assert capsys.readouterr().out == "фото?[2J?.png\n"


@pytest.mark.parametrize("stream_name", ["stdin", "stderr"])
def test_is_interactive_requires_terminal_on_both_streams(capsys, monkeypatch, stream_name):
    attach_terminal(monkeypatch)
    assert console.is_interactive()
    monkeypatch.setattr(getattr(sys, stream_name), "isatty", lambda: False)
    assert not console.is_interactive()


def test_is_interactive_is_false_with_closed_stdin(monkeypatch):
    monkeypatch.setattr(sys, "stdin", None)
    assert not console.is_interactive()


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX job control")
@pytest.mark.parametrize(("group_offset", "expected"), [(0, True), (1, False)])
def test_is_interactive_is_false_in_background_job(capsys, monkeypatch, group_offset, expected):
    monkeypatch.setattr(attach_terminal(monkeypatch), "fileno", lambda: 0)
    monkeypatch.setattr(os, "tcgetpgrp", lambda descriptor: os.getpgrp() + group_offset)
    assert console.is_interactive() == expected
