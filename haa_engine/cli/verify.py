"""`haa verify`: argument parsing and validation."""

from pathlib import Path
from typing import Annotated

import typer

from ..evaluation.transforms import EDIT_HELP, parse_edits, resolve_edits
from ..fine_tuning.config import ATTACK_HELP, DEFAULT_ATTACK, Recipe, Sampling
from ..fine_tuning.config import recipe as create_recipe
from ..images.io.discovery import find_photos
from ..models.catalog.download import download_optional_files
from ..models.facade import Models
from ..models.resolver import list_reward_files
from ..runtime.errors import InvalidArgumentError
from ..runtime.filesystem import is_inside, prepare_output_directory
from ..runtime.progress import Progress
from ..runtime.settings import SEED, Setting, get_settings
from . import options
from .consent import announce_downloads, confirm_downloads, format_rough_duration
from .console import print_line, print_lines
from .progress_display import display_progress

SETTING_HELP = {name: setting.help for name, setting in (get_settings(Recipe) | get_settings(Sampling)).items()}
MAX_PHOTOS = Setting(4, "For an album: the number of photos to test for each person.", 1, 1000)
MAX_PEOPLE = Setting(0, "For an album: test only this many people, the most photographed; 0 tests all.", 0, 100_000)


def run_verify(
    clean_path: Annotated[Path, typer.Option("--clean", metavar="DIR", help="The original photos, or a whole album.")],
    protected_path: Annotated[Path, typer.Option("--protected", metavar="DIR", help="The same photos, protected.")],
    output_directory: Annotated[Path, typer.Option("--out", metavar="DIR", help="A private folder for the report.")],
    reference_path: Annotated[
        Path | None,
        typer.Option("--reference", metavar="DIR", help="Photos to compare forgeries with. Default: the clean ones."),
    ] = None,
    attack: Annotated[str, typer.Option("--attack", metavar="NAME", help=ATTACK_HELP)] = DEFAULT_ATTACK,
    edit_specs: Annotated[
        list[str] | None,
        typer.Option(
            "--edit", metavar="NAME[:VALUE]", help=f"Replaces the attack's default edits; repeatable. none; {EDIT_HELP}"
        ),
    ] = None,
    steps: Annotated[int | None, typer.Option("--steps", metavar="N", help=SETTING_HELP["steps"])] = None,
    learning_rate: Annotated[
        float | None, typer.Option("--learning-rate", metavar="X", help=SETTING_HELP["learning_rate"])
    ] = None,
    class_images: Annotated[
        int | None, typer.Option("--class-images", metavar="N", help=SETTING_HELP["class_images"])
    ] = None,
    samples: Annotated[int, typer.Option("--samples", metavar="N", help=SETTING_HELP["samples"])] = Sampling.samples,
    prompts: Annotated[
        list[str] | None,
        typer.Option("--prompt", metavar="TEXT", help="What to generate; repeatable. Default: the paper's four."),
    ] = None,
    guidance: Annotated[
        float, typer.Option("--guidance", metavar="X", help=SETTING_HELP["guidance"])
    ] = Sampling.guidance,
    max_photos: Annotated[int, typer.Option("--photos", metavar="N", help=MAX_PHOTOS.help)] = MAX_PHOTOS.default,
    max_people: Annotated[int, typer.Option("--people", metavar="N", help=MAX_PEOPLE.help)] = MAX_PEOPLE.default,
    seed: options.Seed = SEED.default,
    save_lora: Annotated[bool, typer.Option("--save-lora", help="Also save both LoRAs, beside the report.")] = False,
    device: options.Device = "auto",
    precision: options.Precision = "auto",
    checkpoint: options.Checkpoint = str(Models.checkpoint),
    image_reward: options.ImageReward = str(Models.image_reward),
    detector: options.Detector = str(Models.detector),
    recognizers: Annotated[
        list[str] | None,
        typer.Option(
            "--recognizer",
            metavar="NAME_OR_PATH",
            help="An ArcFace-style .onnx; repeatable. The first judges forgeries; all are tested as face swappers.",
        ),
    ] = None,
    dino: options.Dino = str(Models.dino),
    assume_yes: options.AssumeYes = False,
) -> None:
    """Run the same attack on the clean and the protected photos, and report on fine-tuning and on face swaps.

    The exit code is 0 only if every tested threat has the verdict PROTECTED. It is 3 for not protected, 4 for partly
    protected, 5 for not tested, 6 for inconclusive, 7 for self-graded and 8 for the demo's model.
    """
    from ..album.pairing import find_album_pairs, validate_album_roles
    from ..evaluation.input_validation import pair_verified_photos
    from ..images.io.reader import read_photos

    # All arguments are validated before torch is imported and before the first download.
    recipe = create_recipe(attack, steps=steps, learning_rate=learning_rate, class_images=class_images)
    sampling = Sampling(tuple(prompts or Sampling.prompts), samples=samples, guidance=guidance)
    recipe.validate_prompts(*sampling.prompts)
    if save_lora:
        recipe.validate_produces_lora()
    edits = resolve_edits(attack, parse_edits(edit_specs or ()))
    SEED.validate("seed", seed)
    models = Models(
        checkpoint=checkpoint,
        image_reward=image_reward,
        detector=detector,
        recognizer=recognizers or Models.recognizer,
        dino=options.parse_optional_model(dino),
    )
    required_files = models.verification_files(recipe.requires_training, optional=False)
    all_files = models.verification_files(recipe.requires_training, optional=True)
    list_reward_files(models, models.image_reward)  # The model is optional, but an explicit path must exist.
    MAX_PHOTOS.validate("--photos", max_photos)
    MAX_PEOPLE.validate("--people", max_people)
    output_directory = output_directory.expanduser()
    protected_path = protected_path.expanduser()
    _validate_output_directory(output_directory, protected_path)

    # An album's photos are read later, one person at a time.
    album_pairs = find_album_pairs(clean_path.expanduser(), protected_path)
    paths = {} if album_pairs else {"clean": clean_path, "protected": protected_path}
    if reference_path:
        paths["reference"] = reference_path
    listings = {role: find_photos([path]) for role, path in paths.items()}
    photos = {role: read_photos(listing.files) for role, listing in listings.items()}
    if album_pairs:
        validate_album_roles(album_pairs)
    else:
        pair_verified_photos(photos["clean"], photos["protected"])

    from ..runtime.device import Runtime
    from .job_cost import count_verification_flop, measure_throughput

    runtime = Runtime.select(device, precision)
    downloads = announce_downloads(all_files)
    if downloads.entries and recipe.requires_training:
        duration = format_rough_duration(count_verification_flop(recipe, sampling) / measure_throughput(runtime))
        print_line(f"On {runtime.device}, this attack takes {duration} for each person.", stderr=True)
    confirm_downloads(downloads, assume_yes)
    prepare_output_directory(output_directory)
    for listing in listings.values():
        print_lines(listing.describe_passed_over())
    with display_progress() as on_progress:
        models.download(required_files, on_progress)
        download_optional_files(models.store, all_files, on_progress)
        on_progress(Progress("Loading models", 0, 1))
        from .verification_runner import EXIT_CODE_BY_VERDICT, VerificationRunner, select_overall_level
        from .verify_album import verify_album

        runner = VerificationRunner(
            recipe, sampling, models, edits, photos.get("reference"), seed, runtime, save_lora, on_progress
        )
        if album_pairs:
            level = verify_album(album_pairs, max_photos, max_people, runner, output_directory)
        else:
            verification = runner.verify_and_report(photos["clean"], photos["protected"], [], output_directory)
            level = select_overall_level(verification)
    raise typer.Exit(EXIT_CODE_BY_VERDICT[level])


def _validate_output_directory(output_directory: Path, protected_path: Path) -> None:
    protected_directory = protected_path if protected_path.is_dir() else protected_path.parent
    if protected_directory.exists() and is_inside(output_directory, protected_directory):
        raise InvalidArgumentError(
            f"--out ({output_directory}) must be outside the protected folder {protected_directory}, "
            "because the report contains the clean photos.",
            parameter="--out",
            value=output_directory,
        )
