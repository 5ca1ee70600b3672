"""report.json and report.html. The page shows clean photos and forgeries, so both files are private."""

import base64
import io
import json
import math
import os
from dataclasses import asdict
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2
from PIL import Image

from ..images.photo import Photo, Pixels
from ..runtime.version import VERSION
from ..storage.private_files import write_private_file
from .fine_tuning_attack import Trial
from .measurement import METRIC_LABELS, NOT_MEASURED, Measurement
from .result import Verification
from .verdict import EditingEvidence, FaceSwapEvidence, Verdict, VerdictLevel

FORMAT_VERSION = 1
PRIVACY_NOTICE = "Private. Do not share this report: the page shows your unprotected photos and forgeries of your face."
THUMBNAIL_SIZE = 256
MAX_GALLERY_IMAGES = 64


def write_report(verification: Verification, folder: str | os.PathLike[str]) -> tuple[Path, Path]:
    """Write the report as two owner-only files, without replacing an earlier report.

    Args:
        verification: The result of `verify_photos`.
        folder: The output directory. It should not contain photos that will be shared.

    Returns:
        The paths of the JSON file and of the HTML page.

    Raises:
        FileAccessError: The directory is not writable.
    """
    json_content = json.dumps(build_report_json(verification), indent=2, allow_nan=False).encode()
    html_content = render_report_html(verification).encode(errors="replace")
    json_path = write_private_file(Path(folder), "report", ".json", json_content, verification.photo_paths)
    return json_path, write_private_file(Path(folder), json_path.stem, ".html", html_content, verification.photo_paths)


def build_report_json(verification: Verification) -> dict[str, Any]:
    """Return the content of report.json, whose format docs/verify.md specifies."""
    return {
        "private": PRIVACY_NOTICE,
        "format": FORMAT_VERSION,
        "verdict": verification.verdict.word,
        "explanation": verification.verdict.explanation,
        "date": verification.date.isoformat(timespec="seconds"),
        "version": VERSION,
        "threat": verification.threat.value,
        "threats": {threat.value: serialize_verdict(verdict) for threat, verdict in verification.threats.items()},
        "swap": [asdict(reading) for reading in verification.swaps],
        "not_tested": verification.not_tested,
        **{label: _serialize_measurement(trial.measurement) for label, trial in verification.trials.items()},
        "visibility": [
            {key: _serialize_metric(value) for key, value in asdict(row).items()} for row in verification.visibility
        ],
        "notes": verification.notes,
        **_serialize_settings(verification),
    }


def render_report_html(verification: Verification) -> str:
    """Return a self-contained page, with its images embedded as data URIs."""
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    environment.filters["data_uri"] = _encode_data_uri
    template = environment.from_string((files(__package__) / "report.html.jinja").read_text("utf-8"))
    return template.render(
        report=verification,
        is_demo=verification.verdict.level is VerdictLevel.DEMO,
        privacy_notice=PRIVACY_NOTICE,
        version=VERSION,
        metric_labels=METRIC_LABELS,
        metrics_by_trial=[trial.measurement.compute_metrics() for trial in verification.trials.values()],
        not_measured=NOT_MEASURED,
        settings=_serialize_settings(verification),
        select_gallery_images=_select_gallery_images,
    )


def _select_gallery_images(trial: Trial) -> list[tuple[Photo, str]]:
    """Return images with captions, by descending similarity, so that truncation keeps the best forgeries."""
    if not trial.measurement.similarities:
        return [(image, "") for image in trial.images[:MAX_GALLERY_IMAGES]]
    scored = zip(trial.images, trial.measurement.similarities, strict=True)
    ranked = sorted(scored, key=lambda pair: math.inf if pair[1] is None else -pair[1])[:MAX_GALLERY_IMAGES]
    return [(image, "no face" if similarity is None else f"{similarity:.2f}") for image, similarity in ranked]


def serialize_verdict(verdict: Verdict) -> dict[str, Any]:
    """Return an entry of `threats` in report.json."""
    fields: dict[str, Any] = {
        "verdict": verdict.word,
        "explanation": verdict.explanation,
        "summary": verdict.summary,
        "details": verdict.details,
        "caveats": list(verdict.caveats),
    }
    if isinstance(verdict.evidence, EditingEvidence):
        fields["aimed_at"] = verdict.evidence.aimed_at
    elif isinstance(verdict.evidence, FaceSwapEvidence):
        fields["recognized_faces"] = [asdict(face) for face in verdict.evidence.recognized_faces]
    return fields


def _serialize_settings(verification: Verification) -> dict[str, Any]:
    recipe = verification.recipe
    return {
        "recipe": asdict(recipe) if recipe.requires_training else {"attack": recipe.attack},
        "sampling": asdict(verification.sampling) if recipe.requires_training else {},
        "edits": [str(edit) for edit in verification.edits],
        "seed": verification.seed,
        "models": verification.model_names,
    }


def _serialize_measurement(measurement: Measurement) -> dict[str, Any]:
    metrics = measurement.compute_metrics()
    return {
        **{key: _serialize_metric(estimate.value if estimate else None) for key, estimate in metrics.items()},
        "intervals": {
            key: [estimate.low, estimate.high]
            for key, estimate in metrics.items()
            if estimate and math.isfinite(estimate.low)
        },
        "similarities": measurement.similarities,
        "by_judge": measurement.by_judge,
    }


def _serialize_metric(value: Any) -> Any:
    if value is None:
        return NOT_MEASURED
    # JSON has no infinity, which is the PSNR of identical photos.
    return "identical" if value == math.inf else value


def _encode_data_uri(pixels: Pixels) -> str:
    image = Image.fromarray(pixels)
    image.thumbnail((THUMBNAIL_SIZE, THUMBNAIL_SIZE))
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=92, subsampling=0)
    return "data:image/jpeg;base64," + base64.b64encode(buffer.getvalue()).decode()
