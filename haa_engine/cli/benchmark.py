"""`haa benchmark`."""

from pathlib import Path
from typing import Annotated

import typer

from ..models.catalog.download import download_optional_files
from ..models.facade import Models
from ..models.resolver import list_dino_files
from . import options
from .consent import announce_downloads, confirm_downloads
from .console import print_lines
from .progress_display import display_progress


def run_benchmark(
    people_directory: Annotated[
        Path, typer.Argument(metavar="people", help="A folder with one sub-folder for each person.")
    ],
    experiment_names: Annotated[
        list[str], typer.Argument(metavar="experiments", help="Experiment files, names of shipped ones, or 'all'.")
    ],
    output_directory: Annotated[
        Path, typer.Option("--out", metavar="DIR", help="For the tables and the finished cells. It contains forgeries.")
    ],
    setup_path: Annotated[
        Path | None, typer.Option("--setup", metavar="FILE", help="Seeds, attackers and changed settings.")
    ] = None,
    import_paths: Annotated[
        list[Path] | None,
        typer.Option(
            "--import", metavar="FILE", help="A Python file that defines loss terms; repeatable. It is executed."
        ),
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only count the remaining work.")] = False,
    device: options.Device = "auto",
    precision: options.Precision = "auto",
    use_bf16: Annotated[bool, typer.Option("--bf16", help="--precision bf16: faster on a CPU that has it.")] = False,
    checkpoint: options.Checkpoint = str(Models.checkpoint),
    image_reward: options.ImageReward = str(Models.image_reward),
    face_reward: options.FaceReward = None,
    detector: options.Detector = str(Models.detector),
    recognizer: Annotated[
        str,
        typer.Option(
            "--recognizer",
            metavar="PATH",
            help="An ArcFace-style face recogniser, .onnx. Protect and verify with different ones.",
        ),
    ] = str(Models.recognizer),
    protecting_recognizers: Annotated[
        list[str] | None,
        typer.Option("--protecting-recognizer", metavar="NAME_OR_PATH", help=options.TARGET_RECOGNIZERS_HELP),
    ] = None,
    encoders: options.Encoders = None,
    dino: options.Dino = str(Models.dino),
    clip_model: Annotated[
        str | None, typer.Option("--clip", metavar="FOLDER_OR_ID", help="A CLIP model, for outside-face.")
    ] = None,
    assume_yes: options.AssumeYes = False,
) -> None:
    """Run the paper's experiments, and write each as DIR/<name>.md, .json and .png. An interrupted run resumes."""
    models = Models(
        checkpoint=checkpoint,
        image_reward=image_reward,
        face_reward=face_reward,
        detector=detector,
        recognizer=recognizer,
        protecting_recognizer=protecting_recognizers or None,
        encoders=options.parse_encoders(encoders),
        dino=options.parse_optional_model(dino),
    )

    from ..experiments.benchmark import Benchmark
    from ..runtime.device import Runtime

    benchmark = Benchmark.open(
        people_directory,
        experiment_names,
        output_directory,
        models,
        setup=setup_path,
        imports=import_paths or (),
        clip_model=clip_model,
        device=Runtime.select(device, "bf16" if use_bf16 else precision),
    )
    if dry_run:
        print_lines(benchmark.count_remaining_work().format_lines())
        return
    required_files = benchmark.list_required_files()
    optional_files = list_dino_files(models)
    confirm_downloads(announce_downloads(required_files + optional_files), assume_yes)
    with display_progress() as on_progress:
        models.download(required_files, on_progress)
        download_optional_files(models.store, optional_files, on_progress)
        results = benchmark.run(on_progress)
    print_lines(str(path) for result in results for path in result.paths)
