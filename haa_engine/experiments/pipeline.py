"""Running an experiment on one process or several, and writing its result files."""

import json
from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

from ..models import resolver
from ..runtime.device import enable_autograd
from ..runtime.distributed import DistributedContext
from ..runtime.engine_digest import compute_engine_digest
from ..runtime.filesystem import prepare_output_directory, replace_file
from ..runtime.memory import translate_out_of_memory
from ..runtime.progress import track_progress
from ..runtime.version import VERSION
from .aggregation import TableRow
from .dataset import Person
from .differences import compare_rows
from .plots import render_loss_curves, render_plot
from .records import BenchmarkResult, CellResult
from .report import build_results_json, render_results_markdown
from .runner import Cell, ExperimentRunner
from .schema import Extra


@enable_autograd()
@translate_out_of_memory("Close other GPU programs; the same command resumes from here.")
def run_experiment(
    runner: ExperimentRunner, people: Sequence[Person], distributed: DistributedContext
) -> BenchmarkResult | None:
    """Run every cell that is not cached, then write `<name>.md`, `<name>.json` and the plots.

    Args:
        runner: The experiment, with its models and output directory.
        people: The dataset.
        distributed: The processes that share the cells. All of them must call this function.

    Returns:
        The result in the main process, and None in the others.

    Raises:
        HaaError: A cell failed. Finished cells stay cached.
    """
    experiment = runner.experiment
    prepare_output_directory(runner.output_directory)
    cells = runner.list_cells(people)
    results = _run_cells(runner, cells, distributed)
    if not distributed.is_main_process:
        return None

    notes = _describe_skipped_measurements(runner)
    table = []
    for row in experiment.rows:
        row_results = [results[index] for index, cell in enumerate(cells) if cell.row is row]
        table += [TableRow(row, prompt, row_results) for prompt in row.sampling.prompts]
        if too_weak_count := sum(result.record.too_weak for result in row_results):
            notes.append(f"{row.name}: {too_weak_count} of its protected photos were marked TOO WEAK.")
    notes += dict.fromkeys(note for result in results.values() for note in result.record.notes)
    return _write_results(runner, table, notes)


def _run_cells(
    runner: ExperimentRunner, cells: Sequence[Cell], distributed: DistributedContext
) -> dict[int, CellResult]:
    """Run this process's shard, and return the results of all processes by cell index."""
    # Cells that share protected photos go to the same process, so that each protection is computed once.
    indices_by_protection = defaultdict(list)
    for index, cell in enumerate(cells):
        indices_by_protection[runner.get_protected_directory(cell)].append(index)
    local_indices = [index for group in distributed.get_shard(list(indices_by_protection.values())) for index in group]
    local_results = [
        (index, runner.run_cell(cells[index]))
        for index in track_progress(runner.experiment.title, local_indices, runner.on_progress)
    ]
    return dict(distributed.gather_items(local_results))


def _describe_skipped_measurements(runner: ExperimentRunner) -> list[str]:
    notes = [
        f"The setup names no attacker '{name}', so its rows were not measured."
        for name in runner.experiment.undefined_attackers
    ]
    if Extra.OUTSIDE_FACE in runner.experiment.extras and not runner.clip_model:
        notes.append("The similarity outside the face needs --clip.")
    return notes


def _write_results(runner: ExperimentRunner, table: Sequence[TableRow], notes: Sequence[str]) -> BenchmarkResult:
    experiment = runner.experiment
    markdown_path = runner.output_directory / f"{experiment.name}.md"
    json_path = runner.output_directory / f"{experiment.name}.json"
    plots = {f"{experiment.name}.png": render_plot(experiment, table)}
    if loss_plot := render_loss_curves(experiment, table):
        plots[f"{experiment.name}.losses.png"] = loss_plot
    comparisons = compare_rows(experiment, table)
    now = datetime.now().astimezone()
    model_names = _list_model_names(runner)

    results = build_results_json(experiment, table, comparisons, notes) | {
        "date": now.isoformat(timespec="seconds"),
        "version": VERSION,
        "engine": compute_engine_digest(),
        "models": model_names,
        "settings": _serialize_settings(runner),
    }
    json_text = json.dumps(results, indent=2, allow_nan=False, default=str)
    replace_file(json_path, json_text.encode())
    footer = f"Made on {now.date().isoformat()} by version {VERSION}, with {', '.join(model_names)}."
    markdown = render_results_markdown(experiment, table, comparisons, [*notes, footer], list(plots))
    replace_file(markdown_path, markdown.encode(errors="replace"))
    paths = [markdown_path, json_path]
    for file_name, content in plots.items():
        paths.append(runner.output_directory / file_name)
        replace_file(paths[-1], content)
    return BenchmarkResult(experiment.name, json.loads(json_text), paths)


def _list_model_names(runner: ExperimentRunner) -> list[str]:
    """Return only base names, so that published results reveal no local paths."""
    models = runner.models
    optional_files = resolver.list_dino_files(models) + resolver.list_reward_files(models, models.image_reward)
    files = runner.list_required_files() + optional_files
    return list(dict.fromkeys(file.absolute().name for file in files if isinstance(file, Path)))


def _serialize_settings(runner: ExperimentRunner) -> dict[str, Any]:
    experiment = runner.experiment
    return {
        "seeds": experiment.seeds,
        "extras": experiment.extras,
        "attackers": {name: Path(checkpoint).name for name, checkpoint in experiment.attackers.items()},
        "device": runner.runtime.device.type,
        "precision": str(runner.runtime.dtype).removeprefix("torch."),
        "rows": [row.serialize() for row in experiment.rows],
    }
