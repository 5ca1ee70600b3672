"""What Verify Protection and Evaluate show on the node: verdicts, a table of metrics, and both sets of images."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from ..haa_engine.evaluation.measurement import METRIC_LABELS, Measurement
from ..haa_engine.evaluation.verdict import Verdict, VerifiedThreat
from ..haa_engine.images.photo import Photo
from .host.summaries import publish_summary

CLEAN_LABEL = "Clean"
PROTECTED_LABEL = "Protected"
MAX_IMAGES_PER_SIDE = 32


def publish_evaluation(
    lines: Sequence[str],
    verdicts: Mapping[VerifiedThreat, Verdict],
    measurements: Mapping[str, Measurement],
    images: Mapping[str, Sequence[Photo]],
    report_pages: Sequence[Path] = (),
) -> None:
    """Publish the running node's summary. `measurements` and `images` have one entry for each column, by its label."""
    publish_summary(
        "\n".join(lines),
        verdicts={threat.value.capitalize(): verdict.word for threat, verdict in verdicts.items()},
        table=_create_metric_table(measurements),
        images={label: [photo.to_pil() for photo in photos[:MAX_IMAGES_PER_SIDE]] for label, photos in images.items()},
        report_pages=report_pages,
    )


def _create_metric_table(measurements: Mapping[str, Measurement]) -> list[list[str]]:
    """Return a header and a row for each metric that has a value, or nothing if none has."""
    columns = [measurement.compute_metrics() for measurement in measurements.values()]
    rows = [
        [label, *(str(column[key] or "none") for column in columns)]
        for key, label in METRIC_LABELS.items()
        if any(column[key] for column in columns)
    ]
    return [["", *measurements], *rows] if rows else []
