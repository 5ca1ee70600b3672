"""Running the demo, and writing its contact sheet and report."""

import io
from pathlib import Path

from ..evaluation.pipeline import verify_photos
from ..evaluation.report import write_report
from ..evaluation.result import Verification
from ..images.photo import Pixels
from ..images.visualization import Panel, render_contact_sheet, render_grid
from ..models.facade import Models
from ..protection.pipeline import compute_protection
from ..protection.result import Protected
from ..runtime.device import Runtime
from ..runtime.filesystem import write_new_file
from ..runtime.progress import ProgressCallback
from . import config

GRID_COLUMN_COUNT = 4
GRID_SCALE = 2
SHEET_FOOTER = "Made by the 64-pixel demo model, which protects nothing real. The person is synthetic (openpeople)."


def run_demo(
    models: Models, seed: int, runtime: Runtime, on_progress: ProgressCallback
) -> tuple[list[Protected], Verification]:
    """Protect the sample photos, then fine-tune on the clean and on the protected set.

    Args:
        models: `config.get_demo_models()`, optionally with a detector and a recogniser to measure similarity.
        seed: Seeds the protection, the fine-tuning and the sampling.
        runtime: The device and precision.
        on_progress: Receives progress; it cancels by raising.

    Returns:
        One result per sample photo, and the verification.
    """
    photos, faces = config.load_sample_photos()
    results = compute_protection(
        photos, config.METHOD, models, seed=seed, device=runtime, faces=faces, on_progress=on_progress
    )
    protected = [result.photo for result in results]
    verification = verify_photos(
        photos, protected, config.RECIPE, config.SAMPLING, models, seed=seed, device=runtime, on_progress=on_progress
    )
    return results, verification


def write_demo_results(verification: Verification, output_directory: Path) -> list[Path]:
    """Write the contact sheet and the report, without overwriting existing files.

    Returns:
        The paths of the sheet (PNG), the HTML report and the JSON report.

    Raises:
        FileAccessError: `output_directory` is not writable.
    """
    sheet_path = write_new_file(output_directory, "sheet", ".png", _render_sheet(verification))
    json_path, html_path = write_report(verification, output_directory)
    return [sheet_path, html_path, json_path]


def _render_sheet(verification: Verification) -> bytes:
    clean, protected = verification.clean, verification.protected
    budget_levels = config.METHOD.budget.budget_levels
    training_row = [
        _create_panel("Clean photos", clean.training_images),
        _create_panel(f"Protected, by up to {budget_levels:g} levels", protected.training_images),
    ]
    generated_row = [
        _create_panel("Forged from the clean photos", [image.pixels for image in clean.images]),
        _create_panel("Forged from the protected photos", [image.pixels for image in protected.images]),
    ]
    buffer = io.BytesIO()
    render_contact_sheet([training_row, generated_row], SHEET_FOOTER).save(buffer, "PNG")
    return buffer.getvalue()


def _create_panel(caption: str, images: list[Pixels]) -> Panel:
    return Panel(caption, render_grid(images, GRID_COLUMN_COUNT, GRID_SCALE))
