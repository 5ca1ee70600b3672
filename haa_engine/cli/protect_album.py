"""`haa protect`: running the album job and printing its results. Importing this module imports torch."""

import json
from dataclasses import dataclass

import typer

from ..album.config import RETENTION_NOTICE
from ..album.pipeline import run_album_job
from ..album.preview import create_preview
from ..album.result import AlbumResult, Outcome
from ..runtime.distributed import DistributedContext
from ..runtime.progress import ProgressCallback
from .console import print_line, print_lines, print_private_paths
from .exit_codes import ExitCode
from .preset_offer import ProtectionJob


@dataclass(frozen=True)
class ResultPrinter:
    """Prints an album's results.

    Attributes:
        verbose: Whether a photo's line includes its scores.
        as_json: Whether stdout receives only one JSON document. The text then goes to stderr.
    """

    verbose: bool
    as_json: bool

    def print_outcome(self, outcome: Outcome) -> None:
        """Problems are deferred to `print_result`, so that they do not scroll out of view."""
        if not outcome.is_problem:
            print_line(outcome.format_line(self.verbose), stderr=self.as_json)

    def print_result(self, result: AlbumResult) -> None:
        """Print the failed and held-back photos, the totals, the warnings and the private paths."""
        problems = [outcome for outcome in result.outcomes if outcome.is_problem]
        print_lines((outcome.format_line(self.verbose) for outcome in problems), stderr=True)
        print_lines([result.totals(), *result.warnings(), RETENTION_NOTICE], stderr=self.as_json)
        print_private_paths(result.held_back_directory, stderr=self.as_json)
        print_private_paths(result.review, stderr=self.as_json)
        if self.as_json:
            typer.echo(json.dumps(result.serialize(), indent=2))


def preview_and_print(
    job: ProtectionJob, seed: int, distributed: DistributedContext, on_progress: ProgressCallback
) -> None:
    """Create the album's preview, and print its summary and path."""
    preview = create_preview(job.album, job.method, job.models, seed, distributed, on_progress)
    print_lines([*preview.format_lines(), RETENTION_NOTICE])
    print_private_paths(preview.image_path)


def protect_and_print(
    job: ProtectionJob,
    seed: int,
    distributed: DistributedContext,
    on_progress: ProgressCallback,
    printer: ResultPrinter,
) -> None:
    """Protect the album. Print a line as each photo finishes, and then the result.

    Raises:
        typer.Exit: A photo failed or was held back (main process only), or the user pressed Ctrl+C.
    """
    album = job.album
    if distributed.is_main_process:
        print_lines(album.inventory.passed_over, stderr=printer.as_json)
    try:
        result = run_album_job(album, job.method, job.models, seed, distributed, on_progress, printer.print_outcome)
    except KeyboardInterrupt:
        print_line(
            f"Stopped. The finished photos are in {album.output_directory}. Run the same command to resume.",
            stderr=True,
        )
        raise typer.Exit(ExitCode.INTERRUPTED) from None
    # Other processes exit with 0: the launcher would terminate the main process as soon as one of them failed.
    if not distributed.is_main_process:
        return
    printer.print_result(result)
    if not result.is_successful:
        raise typer.Exit(ExitCode.FAILURE)
