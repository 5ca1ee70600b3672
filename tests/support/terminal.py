"""A mock terminal for the command's prompts."""

import io
import sys


def attach_terminal(monkeypatch, *answers):
    """Make stdin and stderr report a terminal, and return the stdin that holds one line for each answer."""
    stdin = io.StringIO("".join(f"{answer}\n" for answer in answers))
    monkeypatch.setattr(sys, "stdin", stdin)
    for stream in (stdin, sys.stderr):
        monkeypatch.setattr(stream, "isatty", lambda: True)
    return stdin
