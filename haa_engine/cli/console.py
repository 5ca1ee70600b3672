"""Terminal input and output. User-supplied text is never interpreted as markup or as control codes."""

import os
import sys
from collections.abc import Iterable
from contextlib import suppress

import typer

LAST_CONTROL_CHARACTER = "\x9f"


def print_line(line: str, *, stderr: bool = False) -> None:
    """Print `line` with control characters, which a file name can contain, replaced by "?"."""
    characters = (
        character if character.isprintable() or character > LAST_CONTROL_CHARACTER else "?" for character in line
    )
    typer.echo("".join(characters), err=stderr)


def print_lines(lines: Iterable[str], *, stderr: bool = False) -> None:
    """Call `print_line` for each of `lines`."""
    for line in lines:
        print_line(line, stderr=stderr)


def print_private_paths(*paths: os.PathLike[str] | None, stderr: bool = False) -> None:
    """Print the paths of outputs that contain unprotected photos or forgeries. None is skipped."""
    if existing_paths := [str(path) for path in paths if path]:
        print_line(f"Private, do not share: {', '.join(existing_paths)}", stderr=stderr)


def is_interactive() -> bool:
    """Return whether a prompt on stderr is visible and can be answered."""
    if not all(stream and stream.isatty() for stream in (sys.stdin, sys.stderr)):
        return False
    if sys.platform != "win32":
        # A read would suspend a background job. The call fails if this is not the controlling terminal.
        with suppress(OSError):
            return os.tcgetpgrp(sys.stdin.fileno()) == os.getpgrp()
    return True
