"""What a command states before a download, and its confirmation prompt. All of it goes to stderr."""

from collections.abc import Iterable

import typer

from ..models.catalog.entries import ModelFile
from ..models.catalog.summary import DownloadSummary, summarize_downloads
from .console import is_interactive, print_line, print_lines
from .exit_codes import ExitCode

# Each unit is used from twice its length, so rounding to a whole number changes a value by at most a quarter.
SECONDS_BY_UNIT = {"days": 86_400, "hours": 3_600, "minutes": 60}


def format_rough_duration(seconds: float) -> str:
    """Return an estimate with no more precision than it has, such as "roughly 3 hours"."""
    for unit, unit_seconds in SECONDS_BY_UNIT.items():
        if seconds >= 2 * unit_seconds:
            return f"roughly {seconds / unit_seconds:.0f} {unit}"
    return "under 2 minutes"


def announce_downloads(files: Iterable[ModelFile]) -> DownloadSummary:
    """Print the total size and the licences of the missing files, if there are any."""
    summary = summarize_downloads(files)
    if summary.entries:
        print_lines(summary.format_lines(), stderr=True)
    return summary


def should_prompt(assume_yes: bool) -> bool:
    """Return whether to ask the user. Under a launcher, the other processes could not follow an answer."""
    if assume_yes or not is_interactive():
        return False
    from ..runtime.distributed import is_multi_process  # It imports torch.

    return not is_multi_process()


def confirm_downloads(summary: DownloadSummary, assume_yes: bool) -> None:
    """Ask whether to download, if a file is missing and `should_prompt` is true.

    Raises:
        typer.Exit: The user declined.
    """
    if not summary.entries or not should_prompt(assume_yes):
        return
    if not typer.confirm(f"Download {summary.format_total()}?", default=True, err=True):
        print_line("Cancelled. Nothing was downloaded.", stderr=True)
        raise typer.Exit(ExitCode.FAILURE)
