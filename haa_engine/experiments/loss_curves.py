"""The course of each term during protection, averaged over people and seeds."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean

from ..runtime.progress import LossCurves
from .aggregation import TableRow


def average_loss_curves(table_row: TableRow) -> LossCurves:
    """Return the mean over the row's cells of each label at each step; empty for a row with no protection."""
    values: dict[str, dict[int, list[float]]] = defaultdict(lambda: defaultdict(list))
    for cell in table_row.cells:
        for label, points in cell.record.loss_curves.items():
            for step, value in points:
                values[label][step].append(value)
    return {
        label: [(step, fmean(values_by_step[step])) for step in sorted(values_by_step)]
        for label, values_by_step in values.items()
    }


def select_distinct_protections(table: Sequence[TableRow]) -> list[TableRow]:
    """Return the first row of each protection that has loss curves. Rows that differ only in the attack share one."""
    selected: list[TableRow] = []
    for table_row in table:
        row = table_row.row
        is_repeated = any((row.method, row.before) == (other.row.method, other.row.before) for other in selected)
        if not is_repeated and any(cell.record.loss_curves for cell in table_row.cells):
            selected.append(table_row)
    return selected
