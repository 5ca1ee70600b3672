"""Counting the work that a run would do, without doing any."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ..models.catalog.entries import CatalogEntry
from .dataset import Person
from .runner import Cell, ExperimentRunner


@dataclass
class RemainingWork:
    """What is not cached yet. `pgd_step_count` is summed over photos, and `downloads` are catalog labels."""

    downloads: set[str]
    pending_cell_count: int = 0
    finished_cell_count: int = 0
    protection_count: int = 0
    pgd_step_count: int = 0
    training_count: int = 0
    training_step_count: int = 0
    image_count: int = 0

    def format_lines(self) -> list[str]:
        """Return the output of `haa benchmark --dry-run`."""
        return [
            f"Cells: {self.pending_cell_count} to run, {self.finished_cell_count} finished",
            f"Protections: {self.protection_count}, with {self.pgd_step_count:,} steps of one photo",
            f"Trainings: {self.training_count}, with {self.training_step_count:,} steps",
            f"Pictures to draw: {self.image_count:,}",
            f"Downloads: {', '.join(sorted(self.downloads)) or 'none'}",
        ]


def count_remaining_work(runners: Sequence[ExperimentRunner], people: Sequence[Person]) -> RemainingWork:
    """Count the uncached work of all `runners`. A cell or protection that several share counts once."""
    work = RemainingWork(downloads=set())
    counted_protections = set()
    for record_path, (runner, cell) in _index_cells_by_record_path(runners, people).items():
        if record_path.exists():
            work.finished_cell_count += 1
            continue
        row = cell.row
        work.pending_cell_count += 1
        work.image_count += row.sampling.samples * len(row.sampling.prompts)
        work.downloads.update(file.label for file in runner.list_row_files(row) if isinstance(file, CatalogEntry))
        if row.recipe:
            work.training_count += 1
            work.training_step_count += row.recipe.steps
        protected_directory = runner.get_protected_directory(cell)
        if row.method and protected_directory not in counted_protections and not runner.is_protection_cached(cell):
            counted_protections.add(protected_directory)
            work.protection_count += 1
            work.pgd_step_count += len(cell.person.photos) * row.method.step_rule.steps
    return work


def _index_cells_by_record_path(
    runners: Sequence[ExperimentRunner], people: Sequence[Person]
) -> dict[Path, tuple[ExperimentRunner, Cell]]:
    cells = {}
    for runner in runners:
        for row_cell in runner.list_cells(people):
            for cell in (row_cell, *(runner.get_control_cells(row_cell) or ())):
                cells[runner.get_record_path(cell)] = (runner, cell)
    return cells
