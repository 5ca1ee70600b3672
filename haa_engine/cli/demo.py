"""`haa demo`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from ..models.resolver import require_files
from ..runtime.commands import format_haa_command
from ..runtime.errors import InvalidArgumentError
from ..runtime.filesystem import prepare_output_directory
from ..runtime.progress import Progress
from ..runtime.settings import SEED
from . import options
from .console import print_line, print_lines
from .progress_display import display_progress

DEFAULT_OUTPUT_DIRECTORY = Path("haa_demo")


def run_demo(
    output_directory: Annotated[
        Path, typer.Option("--out", metavar="DIR", help="For the sheet and the report.")
    ] = DEFAULT_OUTPUT_DIRECTORY,
    seed: options.Seed = SEED.default,
    device: options.Device = "cpu",
    precision: options.Precision = "auto",
    detector: Annotated[
        str | None, typer.Option("--detector", metavar="PATH", help="For --recognizer: an SCRFD .onnx.")
    ] = None,
    recognizer: Annotated[
        str | None,
        typer.Option(
            "--recognizer", metavar="PATH", help="Also measure face similarity, with this ArcFace-style .onnx."
        ),
    ] = None,
) -> None:
    """Protect and verify a sample person, with no download. The demo's tiny model protects nothing real."""
    SEED.validate("seed", seed)
    if (detector is None) != (recognizer is None):
        raise InvalidArgumentError(
            "--detector and --recognizer must be used together.",
            parameter="--detector" if detector is None else "--recognizer",
        )

    from ..demo.config import get_demo_models
    from ..runtime.device import Runtime

    models = replace(get_demo_models(), detector=detector, recognizer=recognizer)
    runtime = Runtime.select(device, precision)
    require_files(models, models.verification_files())
    output_directory = output_directory.expanduser()
    prepare_output_directory(output_directory)
    with display_progress() as on_progress:
        on_progress(Progress("Loading models", 0, 1))
        from ..demo import pipeline

        results, verification = pipeline.run_demo(models, seed, runtime, on_progress)
    sheet_path, page_path, _ = pipeline.write_demo_results(verification, output_directory)
    print_lines(result.summary() for result in results)
    for trial_name, trial in verification.trials.items():
        if trial.measurement.similarities:
            print_line(f"Face similarity, {trial_name}: {trial.measurement.face_similarity}")
    print_line(str(verification.verdict))
    print_line(f"Open {sheet_path} or {page_path}. For your own photos, see: {format_haa_command('protect', '--help')}")
