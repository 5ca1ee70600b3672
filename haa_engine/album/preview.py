"""A preview: one photo protected at each strength, side by side, with an estimate of the album's duration."""

import io
import time
from dataclasses import dataclass, replace
from datetime import timedelta
from pathlib import Path

from PIL import Image

from ..images.geometry import fit_square
from ..images.photo import Photo
from ..images.visualization import BACKGROUND_COLOR, Panel, render_contact_sheet
from ..models.facade import Models
from ..protection.method import Method
from ..protection.presets import PRESETS
from ..protection.result import Protected
from ..runtime.distributed import DistributedContext
from ..runtime.errors import translate_out_of_ram
from ..runtime.progress import Progress, ProgressCallback
from ..storage.private_files import write_private_file
from .album import Album
from .errors import NoUsablePhotosError
from .planning import plan_album_job
from .scanning import PhotoScan
from .worker import PROTECTING_STAGE, BatchWorker, estimate_cost

STRENGTH_PRESETS = ("standard", "strong")
CROP_SIZE = 512


@dataclass(frozen=True)
class AlbumPreview:
    """The result of a preview.

    Attributes:
        image_path: The private contact sheet.
        summaries: One line for each strength.
        remaining_photo_count: The photos that the job would protect.
        estimated_duration: The time for those, without start-up and the review pages.
    """

    image_path: Path
    summaries: list[str]
    remaining_photo_count: int
    estimated_duration: timedelta

    def format_lines(self) -> list[str]:
        """Return the summaries, then the estimate."""
        return [*self.summaries, _format_estimate(self.remaining_photo_count, self.estimated_duration)]


@translate_out_of_ram()
def create_preview(
    album: Album,
    method: Method,
    models: Models,
    seed: int,
    distributed: DistributedContext,
    on_progress: ProgressCallback,
) -> AlbumPreview:
    """Protect one typical photo at each strength, and write a contact sheet to the album's review directory.

    Nothing is written to the output directory. The scans are cached for the job.

    Raises:
        NoUsablePhotosError: No photo needs protection.
        PhotoError: The selected photo cannot be protected.
    """
    plan = plan_album_job(album, method, models, seed, distributed, on_progress)
    scan = _select_typical_photo([scan for scan in plan.scans if plan.worker.needs_protection(scan)])

    panels: list[Panel] = []
    summaries = []
    durations = []
    for label, variant in _list_strength_variants(method).items():
        start_time = time.perf_counter()
        result, saved_photo = _protect_in_memory(replace(plan.worker, method=variant), scan, label, on_progress)
        durations.append(time.perf_counter() - start_time)
        if not panels:
            panels.append(Panel("Original", _crop_panel(result.original, scan)))
        caption = ", ".join([label, *(warning.label for warning in result.warnings)])
        panels.append(Panel(caption, _crop_panel(saved_photo, scan)))
        summaries.append(f"{label}: {result.summary()}")

    pending_scans = [pending for batch in plan.batches for pending in batch]
    relative_cost = sum(estimate_cost(pending, method) for pending in pending_scans) / estimate_cost(scan, method)
    # All strengths cost the same, but the first also loads the models, so the minimum is the best estimate.
    duration = timedelta(seconds=round(min(durations) * relative_cost / distributed.process_count))

    footer = f"At 100%. {_format_estimate(len(pending_scans), duration)} {plan.worker.caveat}"
    buffer = io.BytesIO()
    render_contact_sheet([panels], footer).save(buffer, "PNG")
    image_path = write_private_file(
        album.review_directory, album.get_private_name("preview"), ".png", buffer.getvalue()
    )
    return AlbumPreview(image_path, summaries, len(pending_scans), duration)


def _select_typical_photo(scans: list[PhotoScan]) -> PhotoScan:
    """Return the median by face count and size, so that its duration is representative; prefer photos with faces."""
    candidates = [scan for scan in scans if scan.faces] or scans
    if not candidates:
        raise NoUsablePhotosError("No photo has a face to protect, so there is nothing to preview.")
    ordered = sorted(candidates, key=lambda scan: (len(scan.faces), scan.pixel_count))
    return ordered[(len(ordered) - 1) // 2]


def _list_strength_variants(method: Method) -> dict[str, Method]:
    """Return the method at its own budget and at each strength's, keyed by the setting that selects that variant."""
    budgets = {method.budget.budget_levels, *(PRESETS[name].budget.budget_levels for name in STRENGTH_PRESETS)}
    variants = {}
    for budget_levels in sorted(budgets):
        variant = method.but(budget_levels=budget_levels)
        preset_name = next((name for name, preset_method in PRESETS.items() if preset_method == variant), None)
        variants[f"preset {preset_name}" if preset_name else f"budget {budget_levels:g}"] = variant
    return variants


def _protect_in_memory(
    worker: BatchWorker, scan: PhotoScan, label: str, on_progress: ProgressCallback
) -> tuple[Protected, Photo]:
    """Return the result measured after encoding and decoding, and the decoded photo."""

    def report_progress(progress: Progress) -> None:
        if progress.stage == PROTECTING_STAGE:
            on_progress(replace(progress, stage=f"Trying {label}"))

    (result,) = worker.protect_batch([scan], report_progress, lambda scan: scan.load_photo(worker.save_options))
    _, saved_photo = worker.encode_photo(scan, result.photo)
    return result.as_saved(saved_photo), saved_photo


def _crop_panel(photo: Photo, scan: PhotoScan) -> Image.Image:
    """Crop around the largest face at 100%, padded to CROP_SIZE so that a small photo leaves room for its caption."""
    x, y = scan.faces[0].box.center if scan.faces else (photo.width / 2, photo.height / 2)
    crop = photo.to_pil().crop(fit_square(round(x), round(y), CROP_SIZE, photo.width, photo.height))
    panel = Image.new("RGB", (CROP_SIZE, crop.height), BACKGROUND_COLOR)
    panel.paste(crop)
    return panel


def _format_estimate(photo_count: int, duration: timedelta) -> str:
    noun = "photo" if photo_count == 1 else "photos"
    return f"{photo_count} {noun} to protect: about {duration} (hours:minutes:seconds)."
