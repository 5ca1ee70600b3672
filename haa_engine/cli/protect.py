"""`haa protect`: argument parsing and validation."""

from pathlib import Path
from typing import Annotated

import typer

from ..album.config import (
    COPY_UNTOUCHED_HELP,
    EXCEPT_HELP,
    KEEP_WEAK_HELP,
    ONLY_HELP,
    PREVIEW_HELP,
    REMOVE_OUTDATED_HELP,
    RIGHTS_HELP,
    SaveOptions,
)
from ..images.io.formats import DEFAULT_FORMAT, FORMAT_HELP, QUALITY
from ..images.sites import SITE_HELP
from ..models.facade import Models
from ..protection.flat_settings import get_flat_settings
from ..protection.presets import COMPARISON_HELP, DEFAULT_PRESET, PRESET_HELP, preset
from ..runtime.errors import InvalidArgumentError
from ..runtime.settings import SEED
from . import options
from .progress_display import display_progress

SETTING_HELP = {name: setting.help for name, setting in get_flat_settings().items()}
FALLBACK_PRESET = "quick"


def run_protect(
    paths: Annotated[list[Path], typer.Argument(metavar="PHOTO_OR_FOLDER...", help="Sub-folders are included.")],
    output_directory: Annotated[
        Path, typer.Option("--out", metavar="DIR", help="The folder for the protected photos.")
    ],
    preset_name: Annotated[
        str | None,
        typer.Option("--preset", metavar="NAME", help=f"{PRESET_HELP} {COMPARISON_HELP} Default: {DEFAULT_PRESET}."),
    ] = None,
    budget_levels: Annotated[
        float | None, typer.Option("--budget", metavar="LEVELS", help=SETTING_HELP["budget_levels"])
    ] = None,
    steps: Annotated[int | None, typer.Option("--steps", metavar="N", help=SETTING_HELP["steps"])] = None,
    only_paths: Annotated[list[Path] | None, typer.Option("--only", metavar="PATH", help=ONLY_HELP)] = None,
    except_paths: Annotated[list[Path] | None, typer.Option("--except", metavar="PATH", help=EXCEPT_HELP)] = None,
    copy_untouched: Annotated[bool, typer.Option("--copy-untouched", help=COPY_UNTOUCHED_HELP)] = False,
    keep_weak: Annotated[bool, typer.Option("--keep-weak", help=KEEP_WEAK_HELP)] = False,
    remove_outdated: Annotated[bool, typer.Option("--remove-outdated", help=REMOVE_OUTDATED_HELP)] = False,
    seed: options.Seed = SEED.default,
    device: options.Device = "auto",
    precision: options.Precision = "auto",
    checkpoint: options.Checkpoint = str(Models.checkpoint),
    image_reward: options.ImageReward = str(Models.image_reward),
    face_reward: options.FaceReward = None,
    detector: options.Detector = str(Models.detector),
    recognizers: Annotated[
        list[str] | None, typer.Option("--recognizer", metavar="NAME_OR_PATH", help=options.TARGET_RECOGNIZERS_HELP)
    ] = None,
    encoders: options.Encoders = None,
    file_format: Annotated[
        str | None, typer.Option("--format", metavar="NAME", help=f"{FORMAT_HELP} Default: {DEFAULT_FORMAT}.")
    ] = None,
    quality: Annotated[int, typer.Option("--quality", metavar="N", help=QUALITY.help)] = QUALITY.default,
    site: Annotated[str | None, typer.Option("--for", metavar="SITE", help=SITE_HELP)] = None,
    keep_rights: Annotated[bool, typer.Option("--keep-rights", help=RIGHTS_HELP)] = False,
    preview_only: Annotated[bool, typer.Option("--preview", help=PREVIEW_HELP)] = False,
    review_directory: Annotated[
        Path | None,
        typer.Option(
            "--review", metavar="DIR", help="A private folder for the review page, previews and held-back photos."
        ),
    ] = None,
    verbose: Annotated[bool, typer.Option("--verbose", help="Also print each photo's scores.")] = False,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print the totals and each photo's scores as JSON; text goes to stderr.")
    ] = False,
    assume_yes: options.AssumeYes = False,
) -> None:
    """Protect photos or a whole album into DIR. Photos are saved as they finish, and the same command resumes."""
    from ..album.album import Album

    # All arguments are validated before torch is imported and before the first download.
    if as_json and preview_only:
        raise InvalidArgumentError("--json cannot be combined with --preview.", parameter="--json")
    requested_preset = DEFAULT_PRESET if preset_name is None else preset_name
    method = preset(requested_preset, budget_levels=budget_levels, steps=steps)
    SEED.validate("seed", seed)
    models = Models(
        checkpoint=checkpoint,
        image_reward=image_reward,
        face_reward=face_reward,
        detector=detector,
        protecting_recognizer=recognizers or None,
        encoders=options.parse_encoders(encoders),
    )
    models.protection_files(method)  # Raises if a path does not exist.
    save_options = SaveOptions.create(
        file_format,
        quality,
        site,
        keep_rights,
        keep_weak=keep_weak,
        copy_untouched=copy_untouched,
        remove_outdated=remove_outdated,
    )
    album = Album.open(
        paths, output_directory, save_options, review_directory, only=only_paths or (), except_=except_paths or ()
    )

    from ..runtime.device import Runtime
    from ..runtime.distributed import DistributedContext
    from .preset_offer import ProtectionJob, confirm_job
    from .protect_album import ResultPrinter, preview_and_print, protect_and_print

    distributed = DistributedContext.initialize(Runtime.select(device, precision))
    job = ProtectionJob(album, requested_preset, method, models)
    fallback_job = None
    if preset_name is None:
        fallback_method = preset(FALLBACK_PRESET, budget_levels=budget_levels, steps=steps)
        fallback_models = models.drop_unused_encoders(fallback_method)
        fallback_job = ProtectionJob(album, FALLBACK_PRESET, fallback_method, fallback_models)
    if distributed.is_main_process:
        job = confirm_job(job, fallback_job, distributed.runtime, assume_yes)
    with display_progress() as on_progress:
        job.models.download(job.list_files(), on_progress)
        if preview_only:
            preview_and_print(job, seed, distributed, on_progress)
        else:
            protect_and_print(job, seed, distributed, on_progress, ResultPrinter(verbose, as_json))
