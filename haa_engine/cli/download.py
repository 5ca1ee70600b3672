"""`haa download`."""

from typing import Annotated

import typer

from ..models.catalog.entries import get_entry, load_catalog
from ..models.facade import Models
from . import options
from .consent import announce_downloads, confirm_downloads
from .console import print_line
from .progress_display import display_progress


def run_download(
    names: Annotated[
        list[str] | None,
        typer.Argument(help=f"Any of {', '.join(load_catalog())}. Default: all that the default settings require."),
    ] = None,
    assume_yes: options.AssumeYes = False,
) -> None:
    """Download model files. Those already on this computer are reused."""
    models = Models()
    if names:
        entries = [get_entry(name) for name in names]
    else:
        entries = [entry for entry in load_catalog().values() if entry.default]
    downloads = announce_downloads(entry for entry in entries if models.store.find_file(entry) is None)
    if unverifiable_files := [entry.file for entry in downloads.entries if not entry.sha256]:
        print_line(f"No hash is known for: {', '.join(unverifiable_files)}", stderr=True)
    confirm_downloads(downloads, assume_yes)
    with display_progress() as on_progress:
        models.download(downloads.entries, on_progress)
    for entry in entries:
        print_line(f"{entry.name}: {models.store.find_file(entry)}")
