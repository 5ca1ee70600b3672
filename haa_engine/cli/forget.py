"""`haa forget`."""

from pathlib import Path
from typing import Annotated

import typer

from ..models.catalog.store import find_comfyui_directory
from ..runtime.commands import format_haa_command
from ..runtime.errors import FileAccessError, InvalidArgumentError
from ..storage.album_data import list_album_data
from ..storage.personal_data import ABANDON_HELP, ALBUM_HELP, PersonalData, delete_personal_data, list_personal_data
from .console import print_line, print_lines
from .exit_codes import ExitCode


def run_forget(
    delete: Annotated[bool, typer.Option("--delete", help="Delete it. Without this, it is only listed.")] = False,
    album_path: Annotated[Path | None, typer.Option("--album", metavar="PATH", help=ALBUM_HELP)] = None,
    comfyui_directory: Annotated[
        Path | None, typer.Option("--comfyui", metavar="DIR", help="A ComfyUI that another account or container runs.")
    ] = None,
    abandon_unreachable: Annotated[bool, typer.Option("--abandon-unreachable", help=ABANDON_HELP)] = False,
) -> None:
    """List, or delete, the stored personal data: records, reports, previews, uploads and forgeries."""
    if abandon_unreachable and not delete:
        raise InvalidArgumentError("--abandon-unreachable requires --delete.", parameter="--abandon-unreachable")
    items = _list_items(album_path, comfyui_directory)
    if not items and album_path:
        # A mistyped path must not read as a successful deletion.
        print_line(f"No album with the path {album_path} is on record, so nothing was deleted.", stderr=True)
        print_line(f"To list all that is kept, run: {format_haa_command('forget')}", stderr=True)
        raise typer.Exit(ExitCode.FAILURE)
    if not items:
        print_line("Nothing is kept about anyone.")
    elif delete:
        deletion = delete_personal_data(items, abandon_unreachable)
        print_lines(deletion.deleted)
        print_lines(deletion.remaining, stderr=True)
        if deletion.remaining:
            raise typer.Exit(ExitCode.FAILURE)
    else:
        print_lines(item.format_summary() for item in items)
        print_line("Without its records, an album cannot be resumed, and its photos are not known to be protected.")
        paths = {"--album": album_path, "--comfyui": comfyui_directory}
        arguments = [f"{option}={path}" for option, path in paths.items() if path]
        print_line(f"To delete all of this, run: {format_haa_command('forget', '--delete', *arguments)}")


def _list_items(album_path: Path | None, comfyui_directory: Path | None) -> list[PersonalData]:
    if album_path and comfyui_directory:
        raise InvalidArgumentError("--album cannot be combined with --comfyui.", parameter="--album", value=album_path)
    if album_path:
        return list_album_data(album_path.expanduser())
    if comfyui_directory and not comfyui_directory.expanduser().is_dir():
        raise FileAccessError(f"--comfyui ({comfyui_directory}) is not a directory.", path=comfyui_directory)
    return list_personal_data(comfyui_directory.expanduser() if comfyui_directory else find_comfyui_directory())
