"""`haa verify` on an album: one verification for each person. Importing this module imports torch."""

from collections.abc import Callable
from pathlib import Path

import typer

from ..album.overview import write_overview
from ..album.pairing import AlbumPairs
from ..album.sampling import PersonSample, select_person_samples
from ..evaluation.result import Verification
from ..evaluation.verdict import VerdictLevel, get_worst_level
from ..images.photo import Photo
from ..runtime.errors import HaaError, InvalidArgumentError
from .console import print_line, print_lines
from .exit_codes import ExitCode
from .verification_runner import VerificationRunner, select_overall_level

# Arguments: clean photos, protected photos, notes for the report, output directory.
type VerifyFunction = Callable[[list[Photo], list[Photo], list[str], Path], Verification]


def verify_album(
    album_pairs: AlbumPairs, max_photos: int, max_people: int, runner: VerificationRunner, output_directory: Path
) -> VerdictLevel:
    """Sample up to `max_photos` photos for each of up to `max_people` people (0: all), and verify each sample.

    Returns:
        The worst level of any sample.

    Raises:
        InvalidArgumentError: The runner has reference photos, but more than one person was selected.
    """
    samples, exclusions = select_person_samples(
        album_pairs,
        runner.models,
        runner.runtime.device,
        max_photos,
        max_people,
        runner.on_progress,
        runner.recipe.requires_training,
    )
    if runner.reference and len(samples) > 1:
        raise InvalidArgumentError(
            f"--reference requires one person, but the album has {len(samples)}. Remove the option.",
            parameter="--reference",
        )
    return verify_samples(samples, exclusions, runner.verify_and_report, output_directory)


def verify_samples(
    samples: list[PersonSample], exclusions: list[str], run_verification: VerifyFunction, output_directory: Path
) -> VerdictLevel:
    """Verify each sample. With several, each gets a subdirectory, and a failure does not stop the others.

    Args:
        samples: One for each person.
        exclusions: Descriptions of the album's photos and people that are not tested.
        run_verification: Verifies one sample and writes its report.
        output_directory: Receives the report of a single sample, or else the overview page.

    Returns:
        The worst level of any sample.

    Raises:
        typer.Exit: One of several verifications failed.
    """
    exclusion_notes = [f"Not tested: {exclusion}" for exclusion in exclusions]
    if len(samples) == 1:
        clean, protected = samples[0].load_photos()
        notes = [f"Tested {samples[0]}.", *exclusion_notes]
        return select_overall_level(run_verification(clean, protected, notes, output_directory))

    verdicts: dict[str, VerdictLevel] = {}
    threats = {}
    result_lines = []
    failure_count = 0
    for sample in samples:
        try:
            clean, protected = sample.load_photos()
            verification = run_verification(clean, protected, [f"Tested {sample}."], output_directory / sample.name)
        except HaaError as error:
            print_line(f"FAILED: {sample}: {error}", stderr=True)
            failure_count += 1
            verdicts[sample.name] = VerdictLevel.NOT_TESTED
            result_lines.append(f"{sample}: FAILED")
        else:
            verdicts[sample.name] = select_overall_level(verification)
            threats[sample.name] = verification.threats
            result_lines.append(f"{sample}: {_format_threat_verdicts(verification)}")

    overview_path = write_overview(verdicts, threats, samples, exclusions, output_directory)
    worst_verdict = get_worst_level(verdicts.values())
    print_lines(exclusion_notes + result_lines)
    print_line(f"The worst verdict of {len(samples)} people: {worst_verdict.upper()}. See {overview_path}")
    if failure_count:
        raise typer.Exit(ExitCode.FAILURE)
    return worst_verdict


def _format_threat_verdicts(verification: Verification) -> str:
    return ", ".join(f"{threat} {verdict.word.upper()}" for threat, verdict in verification.threats.items())
