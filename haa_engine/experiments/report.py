"""Rendering a results table as JSON and as Markdown."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from ..evaluation.measurement import NOT_MEASURED
from ..evaluation.statistics import Estimate
from .aggregation import STANDARD_COLUMNS, TableRow, compute_correlations, get_columns
from .config import Experiment
from .differences import Comparison, get_difference_columns
from .loss_curves import average_loss_curves
from .schema import Extra

RESULTS_FORMAT_VERSION = 1  # Adding a key does not change it.
DIFFERENCES_CAPTION = (
    "Paired differences: row minus baseline, for the same person and seed. The 95% intervals are over people (over "
    "seeds if there is one person), and are not corrected for the number of comparisons."
)


def build_results_json(
    experiment: Experiment, table: Sequence[TableRow], comparisons: Sequence[Comparison], notes: Sequence[str]
) -> dict[str, Any]:
    """Return the table in the format that docs/experiments.md describes, without the run's metadata."""
    metrics = list(get_columns(experiment))
    results: dict[str, Any] = {
        "format": RESULTS_FORMAT_VERSION,
        "title": experiment.title,
        "rows": [_build_row_json(table_row, metrics) for table_row in table],
        "differences": [_build_comparison_json(comparison) for comparison in comparisons],
        "notes": list(notes),
    }
    if Extra.CORRELATION in experiment.extras:
        results["correlations"] = {
            metric: NOT_MEASURED if value is None else value for metric, value in compute_correlations(table).items()
        }
    return results


def _build_row_json(table_row: TableRow, metrics: Sequence[str]) -> dict[str, Any]:
    data: dict[str, Any] = {
        "name": table_row.row.name,
        "x": table_row.row.x,
        "prompt": table_row.prompt,
        "self_graded": table_row.is_self_graded,
    }
    data |= _serialize_estimates({metric: table_row.estimate_metric(metric) for metric in metrics})
    data["loss_curves"] = average_loss_curves(table_row)
    data["cells"] = [
        {"person": cell.person_name, "seed": cell.seed, "sheet": cell.record.sheet}
        | asdict(cell.record.prompts[table_row.prompt])
        for cell in table_row.cells
    ]
    return data


def _build_comparison_json(comparison: Comparison) -> dict[str, Any]:
    table_row, baseline = comparison.table_row, comparison.baseline
    return {
        "name": table_row.row.name,
        "x": table_row.row.x,
        "baseline": baseline.row.name,
        "baseline_x": baseline.row.x,
        "prompt": table_row.prompt,
        "self_graded": table_row.is_self_graded or baseline.is_self_graded,
        **_serialize_estimates(comparison.estimates),
    }


def _serialize_estimates(estimates: Mapping[str, Estimate | None]) -> dict[str, Any]:
    values = {metric: estimate.value if estimate else NOT_MEASURED for metric, estimate in estimates.items()}
    intervals = {
        metric: [estimate.low, estimate.high]
        for metric, estimate in estimates.items()
        if estimate and math.isfinite(estimate.low)
    }
    return {**values, "intervals": intervals}


def render_results_markdown(
    experiment: Experiment,
    table: Sequence[TableRow],
    comparisons: Sequence[Comparison],
    notes: Sequence[str],
    plot_file_names: Sequence[str],
) -> str:
    """Return the results page, which links to the plots and to the cells' sheets by relative paths."""
    blocks = [
        f"# {_escape_markdown(experiment.title)}",
        "Means over people and seeds, with 95% intervals.",
        _render_table(experiment, table),
        *(f"![Plot](<{file_name}>)" for file_name in plot_file_names),
    ]
    if comparisons:
        blocks += [DIFFERENCES_CAPTION, _render_differences(experiment, comparisons)]
    if Extra.CORRELATION in experiment.extras:
        for metric, value in compute_correlations(table).items():
            formatted_value = NOT_MEASURED if value is None else f"{value:.2f}"
            blocks.append(f"Correlation of ImageReward with {STANDARD_COLUMNS[metric]}: {formatted_value}")
    if Extra.GRAD_CAM in experiment.extras:
        for table_row in table:
            if table_row.cells:
                blocks += [_escape_markdown(table_row.label), f"![Grad-CAM]({table_row.cells[0].record.sheet})"]
    blocks += [_escape_markdown(note) for note in notes]
    return "\n\n".join(blocks) + "\n"


def _render_table(experiment: Experiment, table: Sequence[TableRow]) -> str:
    columns = get_columns(experiment)
    has_axis = any(table_row.row.x is not None for table_row in table)
    headings = ["Row"]
    if has_axis:
        headings.append(_escape_markdown(experiment.axis))
    headings += ["Prompt", "Cells", *columns.values()]
    rows = []
    for table_row in table:
        values = [_escape_markdown(table_row.label)]
        if has_axis:
            values.append("" if table_row.row.x is None else f"{table_row.row.x:g}")
        values += [_escape_markdown(table_row.prompt), str(len(table_row.cells))]
        values += [str(table_row.estimate_metric(metric) or NOT_MEASURED) for metric in columns]
        rows.append(values)
    return _format_markdown_table(headings, rows)


def _render_differences(experiment: Experiment, comparisons: Sequence[Comparison]) -> str:
    rows = []
    for comparison in comparisons:
        labels = comparison.table_row.qualified_name, comparison.baseline.qualified_name, comparison.table_row.prompt
        rows.append([*map(_escape_markdown, labels), *map(_format_difference, comparison.estimates.values())])
    return _format_markdown_table(["Row", "Baseline", "Prompt", *get_difference_columns(experiment).values()], rows)


def _format_difference(estimate: Estimate | None) -> str:
    if estimate is None:
        return NOT_MEASURED
    interval = f" ({estimate.low:+z.3f} to {estimate.high:+z.3f})" if math.isfinite(estimate.low) else ""
    return f"{estimate.value:+z.3f}{interval}"


def _format_markdown_table(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    header, *lines = (f"| {' | '.join(values)} |" for values in (headings, *rows))
    return "\n".join([header, "|---" * len(headings) + "|", *lines])


def _escape_markdown(text: str) -> str:
    """Collapse whitespace too, since a line break would end a table row."""
    return re.sub(r"([\\`*_\[\]<>|#!&~])", r"\\\1", " ".join(text.split()))
