"""Paired differences between rows, which cancel the variation between people that their own intervals include."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from ..evaluation.statistics import Estimate, estimate_mean
from .aggregation import GAIN_METRIC_JUDGES, TableRow, get_columns
from .config import Experiment, Row


@dataclass(frozen=True)
class Comparison:
    """A row minus its baseline, under one prompt. `estimates` has None for a metric that no pair of cells measured."""

    table_row: TableRow
    baseline: TableRow
    estimates: dict[str, Estimate | None]


def get_difference_columns(experiment: Experiment) -> dict[str, str]:
    """Return the headings by metric key. The gain metrics are left out, since they are differences already."""
    return {metric: heading for metric, heading in get_columns(experiment).items() if metric not in GAIN_METRIC_JUDGES}


def compare_rows(experiment: Experiment, table: Sequence[TableRow]) -> list[Comparison]:
    """Compare each row that has results with its baselines, in table order."""
    metrics = get_difference_columns(experiment)
    measured_rows = [table_row for table_row in table if table_row.cells]
    comparisons = []
    for table_row in measured_rows:
        candidates = [candidate for candidate in measured_rows if candidate.prompt == table_row.prompt]
        for baseline in _select_baselines(table_row, candidates, experiment.baselines):
            estimates = {metric: estimate_paired_difference(table_row, baseline, metric) for metric in metrics}
            comparisons.append(Comparison(table_row, baseline, estimates))
    return comparisons


def estimate_paired_difference(table_row: TableRow, baseline: TableRow, metric: str) -> Estimate | None:
    """Estimate the mean of `table_row - baseline` over the cells of equal person and seed that both measured.

    One person's seeds are correlated, so they are averaged first, and the 95% interval is over people. With a single
    person it is over seeds.
    """
    baseline_values = baseline.compute_cell_values(metric)
    differences_by_person = defaultdict(list)
    for (person_name, seed), value in table_row.compute_cell_values(metric).items():
        if (person_name, seed) in baseline_values:
            differences_by_person[person_name].append(value - baseline_values[person_name, seed])
    groups = list(differences_by_person.values())
    if not groups:
        return None
    return estimate_mean(groups[0] if len(groups) == 1 else [fmean(differences) for differences in groups])


def _select_baselines(table_row: TableRow, candidates: Sequence[TableRow], names: Sequence[str]) -> list[TableRow]:
    """Select the most similar candidate of each name; without names, the first with the same attack, or the first."""
    row = table_row.row
    if not names:
        first_match = next(candidate for candidate in candidates if _has_same_attack(candidate.row, row))
        selected = [candidates[0] if first_match is table_row else first_match]
    else:
        groups = [[candidate for candidate in candidates if candidate.row.name == name] for name in names]
        selected = [
            max(group, key=lambda candidate: (_has_same_attack(candidate.row, row), candidate.row.x == row.x))
            for group in groups
            if group
        ]
    return [baseline for baseline in selected if baseline is not table_row]


def _has_same_attack(first: Row, second: Row) -> bool:
    return all(getattr(first, name) == getattr(second, name) for name in ("before", "edits", "recipe", "attacker"))
