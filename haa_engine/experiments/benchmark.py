"""The benchmark's entry points, for the command and for Python."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Self

import torch

from ..evaluation.judges import DlibJudge
from ..models.facade import Models
from ..models.resolver import ModelFile, require_files
from ..runtime.commands import format_pip_command
from ..runtime.device import Runtime
from ..runtime.distributed import DistributedContext
from ..runtime.errors import DependencyError
from ..runtime.progress import ProgressCallback, ignore_progress
from .config import read_experiments
from .dataset import Person, find_people
from .dry_run import RemainingWork, count_remaining_work
from .records import BenchmarkResult
from .runner import ExperimentRunner
from .schema import Extra
from .term_files import import_term_files


@dataclass(frozen=True)
class Benchmark:
    """Validated experiments with their dataset, ready to run."""

    runners: list[ExperimentRunner]
    people: list[Person]
    distributed: DistributedContext

    @classmethod
    def open(
        cls,
        people: str | os.PathLike[str],
        experiments: str | os.PathLike[str] | Sequence[str | os.PathLike[str]],
        out: str | os.PathLike[str],
        models: Models,
        *,
        setup: str | os.PathLike[str] | None = None,
        imports: Sequence[str | os.PathLike[str]] = (),
        clip_model: str | None = None,
        device: str | torch.device | Runtime | None = None,
    ) -> Self:
        """Validate the arguments of `run_benchmark`, without loading a model or writing a file."""
        if find_spec("matplotlib") is None:
            raise DependencyError(f"The plots require matplotlib. Run: {format_pip_command('install', 'matplotlib')}")
        import_term_files(_wrap_single_path(imports))
        setup_path = Path(setup).expanduser() if setup else None
        resolved_experiments = read_experiments(
            [os.fspath(name) for name in _wrap_single_path(experiments)], setup_path
        )
        dataset = find_people(Path(people).expanduser().absolute())
        if any(Extra.DLIB in experiment.extras for experiment in resolved_experiments):
            DlibJudge.require_installed()
        distributed = DistributedContext.initialize(device)
        output_directory = Path(out).expanduser()
        runners = [
            ExperimentRunner(experiment, models, clip_model, output_directory, distributed.runtime, ignore_progress)
            for experiment in resolved_experiments
        ]
        return cls(runners, dataset, distributed)

    def list_required_files(self) -> list[ModelFile]:
        """Return the model files without which an experiment cannot run, with duplicates."""
        return [file for runner in self.runners for file in runner.list_required_files()]

    def count_remaining_work(self) -> RemainingWork:
        """Count the cells, steps and downloads that are not cached."""
        return count_remaining_work(self.runners, self.people)

    def run(self, on_progress: ProgressCallback = ignore_progress) -> list[BenchmarkResult]:
        """Run every experiment. The result and the errors are those of `run_benchmark`."""
        from .pipeline import run_experiment  # It imports matplotlib, which `open` checks for.

        for runner in self.runners:
            require_files(runner.models, runner.list_required_files())
        results = [
            run_experiment(replace(runner, on_progress=on_progress), self.people, self.distributed)
            for runner in self.runners
        ]
        return [result for result in results if result]


def run_benchmark(
    people: str | os.PathLike[str],
    experiments: str | os.PathLike[str] | Sequence[str | os.PathLike[str]],
    out: str | os.PathLike[str],
    models: Models | None = None,
    *,
    setup: str | os.PathLike[str] | None = None,
    imports: Sequence[str | os.PathLike[str]] = (),
    clip_model: str | None = None,
    device: str | torch.device | Runtime | None = None,
    on_progress: ProgressCallback = ignore_progress,
) -> list[BenchmarkResult]:
    """Run experiments as `haa benchmark` does, reusing the work that is cached in `out`. No model is downloaded.

    Args:
        people: A directory with one subdirectory for each person.
        experiments: One or more experiment files or names of shipped experiments; "all" names every shipped one.
        out: The output directory. It contains forgeries, so keep it private.
        models: The model files; by default `Models()`.
        setup: A setup file.
        imports: Python files that define terms. A term that the caller has already defined needs no entry.
        clip_model: The directory or id of a CLIP model, for the extra `outside-face`.
        device: The compute device; by default the best available.
        on_progress: Receives progress, and may raise to cancel.

    Returns:
        One result for each experiment, in order. Under `accelerate launch`, only the main process receives them.

    Raises:
        HaaError: An input is invalid, a model or library is missing, or a cell failed. Finished cells stay cached.
    """
    benchmark = Benchmark.open(
        people, experiments, out, models or Models(), setup=setup, imports=imports, clip_model=clip_model, device=device
    )
    return benchmark.run(on_progress)


def _wrap_single_path(
    paths: str | os.PathLike[str] | Sequence[str | os.PathLike[str]],
) -> Sequence[str | os.PathLike[str]]:
    return [paths] if isinstance(paths, str | os.PathLike) else paths
