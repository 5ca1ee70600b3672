"""Plotting a results table. Requires matplotlib, from the extra `benchmarks`."""

import io
import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..evaluation.measurement import NOT_MEASURED
from .aggregation import TableRow, get_columns, pair_with_image_reward
from .config import Experiment
from .loss_curves import average_loss_curves, select_distinct_protections
from .schema import Extra

EXTRA_PANEL_METRICS = {Extra.COST: "seconds", Extra.OUTSIDE_FACE: "outside_face", Extra.GAIN: "dino_removed"}
LOSS_PANELS_PER_ROW = 3
COLOR_COUNT = 10  # In matplotlib's default cycle.
TEXT_SETTINGS: dict[Any, bool] = {"text.parse_math": False}  # Labels are user text, and may contain "$".


def render_plot(experiment: Experiment, table: Sequence[TableRow]) -> bytes:
    """Return a PNG with one panel per main metric.

    Panels are scatter plots against ImageReward with `Extra.CORRELATION`, curves if every row has an `x`,
    and bar charts otherwise.
    """
    headings = get_columns(experiment)
    is_correlation = Extra.CORRELATION in experiment.extras
    metrics = ["face_similarity", "fid" if is_correlation else "fdsr"]
    metrics += [EXTRA_PANEL_METRICS[extra] for extra in experiment.extras if extra in EXTRA_PANEL_METRICS]
    width_inches = 5 * len(metrics)
    height_inches = min(12, max(4, 0.3 * len(table)))
    buffer = io.BytesIO()
    with matplotlib.rc_context(TEXT_SETTINGS):
        figure = Figure((width_inches, height_inches), layout="constrained")
        figure.suptitle(experiment.title)
        for axes, metric in zip(figure.subplots(1, len(metrics)), metrics, strict=True):
            axes.set_title(headings[metric])
            if is_correlation:
                axes.scatter(*pair_with_image_reward(table, metric))
                axes.set_xlabel("ImageReward")
            elif all(table_row.row.x is not None for table_row in table):
                _draw_curves(axes, table, metric)
                axes.set_xlabel(experiment.axis)
            else:
                _draw_bars(axes, table, metric)
        figure.savefig(buffer, format="png")
    return buffer.getvalue()


def render_loss_curves(experiment: Experiment, table: Sequence[TableRow]) -> bytes | None:
    """Return a PNG with one panel per recorded value and one line per protection, or None if there is no curve."""
    table_rows = select_distinct_protections(table)
    curves_by_row = [average_loss_curves(table_row) for table_row in table_rows]
    labels = list(dict.fromkeys(label for curves in curves_by_row for label in curves))
    if not labels:
        return None
    column_count = min(len(labels), LOSS_PANELS_PER_ROW)
    row_count = math.ceil(len(labels) / column_count)
    buffer = io.BytesIO()
    with matplotlib.rc_context(TEXT_SETTINGS):
        figure = Figure((5 * column_count, 3.5 * row_count), layout="constrained")
        figure.suptitle(experiment.title)
        for panel_number, label in enumerate(labels, 1):
            axes = figure.add_subplot(row_count, column_count, panel_number, title=label, xlabel="Step")
            for row_index, (table_row, curves) in enumerate(zip(table_rows, curves_by_row, strict=True)):
                if label in curves:
                    steps, values = zip(*curves[label], strict=True)
                    line_format = ".--" if row_index // COLOR_COUNT % 2 else ".-"
                    axes.plot(steps, values, line_format, color=f"C{row_index}", ms=2, label=table_row.qualified_name)
            axes.legend(fontsize="small")
        figure.savefig(buffer, format="png")
    return buffer.getvalue()


def _draw_curves(axes: Axes, table: Sequence[TableRow], metric: str) -> None:
    points_by_label = defaultdict(list)
    for table_row, label in zip(table, _build_labels(table), strict=True):
        if estimate := table_row.estimate_metric(metric):
            points_by_label[label].append((table_row.row.x, estimate.value))
    for label, points in points_by_label.items():
        x_values, y_values = zip(*sorted(points), strict=True)
        axes.plot(x_values, y_values, marker="o", label=label)
    if points_by_label:
        axes.legend()


def _draw_bars(axes: Axes, table: Sequence[TableRow], metric: str) -> None:
    estimates = [table_row.estimate_metric(metric) for table_row in table]
    lengths = [estimate.value if estimate else 0 for estimate in estimates]
    bars = axes.barh(range(len(table)), lengths, tick_label=_build_labels(table))
    # A missing value is labelled, because a bar of length 0 would read as perfect protection.
    axes.bar_label(bars, [f"{estimate.value:.2f}" if estimate else NOT_MEASURED for estimate in estimates])
    axes.invert_yaxis()
    axes.margins(x=0.15)


def _build_labels(table: Sequence[TableRow]) -> list[str]:
    """Number the prompts if any row has more than one."""
    if all(len(table_row.row.sampling.prompts) == 1 for table_row in table):
        return [table_row.label for table_row in table]
    return [
        f"{table_row.label}, prompt {table_row.row.sampling.prompts.index(table_row.prompt) + 1}" for table_row in table
    ]
