"""`haa train-reward` and `haa face-pairs`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from ..fine_tuning.config import Sampling
from ..images.io.discovery import find_photos, list_subdirectories
from ..models.facade import Models
from ..models.resolver import list_detector_files, list_diffusion_files, list_reward_files
from ..reward_training.config import SMALL_MODEL, SMALL_MODEL_CONFIG, START_HELP, RewardTrainingConfig
from ..reward_training.pairs import TRAIN_SPLIT, VALIDATION_SPLIT, read_pairs
from ..runtime.filesystem import prepare_output_directory
from ..runtime.settings import SEED, drop_none_values, get_settings
from . import options
from .consent import announce_downloads, confirm_downloads
from .console import print_line
from .progress_display import display_progress

SETTING_HELP = {
    name: setting.help for name, setting in (get_settings(RewardTrainingConfig) | get_settings(Sampling)).items()
}


def run_train_reward(
    pairs_directory: Annotated[
        Path, typer.Argument(metavar="pairs", help="ImageRewardDB, unpacked, or a folder from face-pairs.")
    ],
    output_directory: Annotated[
        Path, typer.Option("--out", metavar="DIR", help="For reward.safetensors and vocab.txt.")
    ],
    initial_model: Annotated[str, typer.Option("--start", metavar="PATH", help=START_HELP)] = str(Models.image_reward),
    epochs: Annotated[int | None, typer.Option("--epochs", metavar="N", help=SETTING_HELP["epochs"])] = None,
    learning_rate: Annotated[
        float | None, typer.Option("--learning-rate", metavar="X", help=SETTING_HELP["learning_rate"])
    ] = None,
    batch: Annotated[int | None, typer.Option("--batch", metavar="N", help=SETTING_HELP["batch"])] = None,
    frozen_share: Annotated[
        float | None, typer.Option("--frozen-share", metavar="X", help=SETTING_HELP["frozen_share"])
    ] = None,
    seed: options.Seed = SEED.default,
    use_cpu: Annotated[bool, typer.Option("--cpu", help="Use no GPU.")] = False,
    assume_yes: options.AssumeYes = False,
) -> None:
    """Train a reward model on ranked pairs of images. An interrupted run resumes."""
    overrides = {"epochs": epochs, "learning_rate": learning_rate, "batch": batch, "frozen_share": frozen_share}
    default_config = SMALL_MODEL_CONFIG if initial_model == SMALL_MODEL else RewardTrainingConfig()
    config = replace(default_config, **drop_none_values(overrides))
    SEED.validate("seed", seed)
    pairs_directory = pairs_directory.expanduser().absolute()
    train_pairs = read_pairs(pairs_directory, TRAIN_SPLIT)
    validation_pairs = read_pairs(pairs_directory, VALIDATION_SPLIT)
    models = Models()
    required_files = [] if initial_model == SMALL_MODEL else list_reward_files(models, initial_model)

    from ..reward_training.trainer import train_reward_model

    output_directory = output_directory.expanduser()
    confirm_downloads(announce_downloads(required_files), assume_yes)
    with display_progress() as on_progress:
        models.download(required_files, on_progress)
        result = train_reward_model(
            train_pairs, validation_pairs, initial_model, config, output_directory, seed, use_cpu, on_progress
        )
    if result is not None:  # Only the main process has a result.
        print_line(
            f"It ranks {result.accuracy:.1%} of {len(validation_pairs)} held-out pairs "
            f"({result.accuracy_before:.1%} before) correctly -> {result.path}"
        )


def run_face_pairs(
    photos_directory: Annotated[
        Path, typer.Argument(metavar="photos", help="A folder of photos, or of one sub-folder for each person.")
    ],
    output_directory: Annotated[Path, typer.Option("--out", metavar="DIR", help="A new folder for the pairs.")],
    samples_per_face: Annotated[
        int, typer.Option("--per-face", metavar="N", help="Inpainted versions of each face.")
    ] = 2,
    prompt: Annotated[
        str, typer.Option("--prompt", metavar="TEXT", help="The prompt for inpainting.")
    ] = "a photo of a person",
    guidance: Annotated[
        float, typer.Option("--guidance", metavar="X", help=SETTING_HELP["guidance"])
    ] = Sampling.guidance,
    seed: options.Seed = SEED.default,
    device: options.Device = "auto",
    precision: options.Precision = "auto",
    checkpoint: options.Checkpoint = str(Models.checkpoint),
    detector: options.Detector = str(Models.detector),
    assume_yes: options.AssumeYes = False,
) -> None:
    """Generate pairs for a face reward model, by inpainting each face in the photos."""
    sampling = Sampling((prompt,), samples_per_face, guidance)
    models = Models(checkpoint=checkpoint, detector=detector)
    SEED.validate("seed", seed)
    required_files = list_diffusion_files(models) + list_detector_files(models)
    photo_groups = _find_photo_groups(photos_directory.expanduser())

    from ..reward_training.face_pairs import generate_face_pairs
    from ..runtime.device import Runtime

    runtime = Runtime.select(device, precision)
    output_directory = output_directory.expanduser()
    prepare_output_directory(output_directory)
    confirm_downloads(announce_downloads(required_files), assume_yes)
    with display_progress() as on_progress:
        models.download(required_files, on_progress)
        pair_counts = generate_face_pairs(photo_groups, output_directory, models, sampling, seed, runtime, on_progress)
    print_line(
        f"{pair_counts[TRAIN_SPLIT]} pairs to train on and {pair_counts[VALIDATION_SPLIT]} held out "
        f"-> {output_directory}"
    )


def _find_photo_groups(directory: Path) -> list[list[Path]]:
    """Return one group for each subdirectory or, if there is none, for each photo."""
    if subdirectories := list_subdirectories(directory):
        return [find_photos([subdirectory]).files for subdirectory in subdirectories]
    return [[path] for path in find_photos([directory]).files]
