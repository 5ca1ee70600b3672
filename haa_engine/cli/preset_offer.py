"""`haa protect`: stating a job's downloads and time, and offering `quick` on a machine that the default overloads.

Importing this module imports torch.
"""

from dataclasses import dataclass

import typer

from ..album.album import Album
from ..models.catalog.entries import ModelFile
from ..models.catalog.summary import summarize_downloads
from ..models.facade import Models
from ..protection.method import Method
from ..runtime.device import Runtime
from .consent import announce_downloads, confirm_downloads, format_rough_duration, should_prompt
from .console import print_line
from .job_cost import count_protection_flop, describe_memory_shortage, measure_throughput

MAX_SUITABLE_SECONDS_PER_PHOTO = 600


@dataclass(frozen=True)
class ProtectionJob:
    """A method and its models. `preset_name` is for display."""

    album: Album
    preset_name: str
    method: Method
    models: Models

    def list_files(self) -> list[ModelFile]:
        return self.album.list_model_files(self.method, self.models)

    def estimate_seconds_per_photo(self, throughput: float) -> float:
        return count_protection_flop(self.method, self.models) / throughput

    def format_duration(self, throughput: float) -> str:
        seconds = self.estimate_seconds_per_photo(throughput)
        duration = f"{format_rough_duration(seconds)} for each photo"
        photo_count = len(self.album.inventory.sources)
        if photo_count > 1:
            duration += f", and {format_rough_duration(seconds * photo_count)} for all {photo_count}"
        return duration


def confirm_job(
    job: ProtectionJob, fallback_job: ProtectionJob | None, runtime: Runtime, assume_yes: bool
) -> ProtectionJob:
    """State the cost of `job` before its downloads, and return the job to run.

    Args:
        job: The requested job.
        fallback_job: Offered if `job` is too slow or too large for the device; None if the user named a preset. It
            covers fewer threats, so only an explicit answer selects it.
        runtime: The device.
        assume_yes: Run `job` without a prompt.

    Raises:
        typer.Exit: The user declined the download.
    """
    downloads = announce_downloads(job.list_files())
    # The size of a checkpoint that is given by its path is unknown here, so it causes no offer of its own.
    may_offer = fallback_job is not None and job.models.checkpoint == Models.checkpoint
    if not downloads.entries and not may_offer:
        return job

    throughput = measure_throughput(runtime)
    print_line(
        f"On {runtime.device}, the preset {job.preset_name} takes {job.format_duration(throughput)}.", stderr=True
    )
    if fallback_job:
        if memory_shortage := describe_memory_shortage(runtime):
            print_line(memory_shortage, stderr=True)
        is_slow = job.estimate_seconds_per_photo(throughput) > MAX_SUITABLE_SECONDS_PER_PHOTO
        if (memory_shortage or is_slow) and _offer_job(fallback_job, throughput, assume_yes):
            job = fallback_job
            downloads = announce_downloads(job.list_files())
    confirm_downloads(downloads, assume_yes)
    return job


def _offer_job(job: ProtectionJob, throughput: float, assume_yes: bool) -> bool:
    """Describe `job`, and return whether the user selected it."""
    option = f"--preset {job.preset_name}"
    downloads = summarize_downloads(job.list_files())
    download_size = downloads.format_total() if downloads.entries else "nothing"
    print_line(
        f"{option} suits this machine. It downloads {download_size}, and takes {job.format_duration(throughput)}. "
        f"It is {job.method.caveat}.",
        stderr=True,
    )
    if not should_prompt(assume_yes) or not typer.confirm(f"Use {option} instead?", default=False, err=True):
        return False
    print_line(f"To resume or repeat this job, add {option} to the command.", stderr=True)
    return True
