"""Running the cells of an experiment, with every finished protection and cell cached under a key of its inputs."""

import shutil
import time
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cache, cached_property
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import torch

from ..evaluation.fine_tuning_attack import FineTuningAttack
from ..evaluation.judges import DlibJudge, Judge
from ..evaluation.measurement import Measurement, SwapCondition
from ..evaluation.metrics import MetricSuite
from ..evaluation.pipeline import verify_photos
from ..evaluation.transform_pipeline import TransformPipeline
from ..evaluation.transforms import Edit
from ..evaluation.visibility import measure_visibility
from ..fine_tuning.config import SWAP_ATTACK, Sampling, recipe
from ..images.io.reader import read_photos
from ..images.io.writer import save_photos
from ..images.photo import Photo
from ..models import perceptual, resolver
from ..models.facade import Models
from ..models.face.detector import FaceDetector
from ..models.loading import load_detector, load_recognizer
from ..models.resolver import ModelFile
from ..protection.loaded_models import LoadedModels
from ..protection.method import Method
from ..protection.pipeline import compute_protection
from ..runtime.device import Runtime
from ..runtime.engine_digest import PROTECTION_SOURCES, compute_engine_digest
from ..runtime.filesystem import get_file_fingerprints
from ..runtime.memory import GIB
from ..runtime.progress import LossCurves, Progress, ProgressCallback
from ..storage.cache_key import compute_cache_key
from ..storage.lineage import check_unprotected
from ..storage.private_files import replace_private_file
from .config import Experiment, Row
from .dataset import Person
from .diagnostics import measure_face_change, measure_outside_face_similarity, render_generation_sheet
from .records import CellRecord, CellResult, ProtectionCost
from .schema import Extra

CACHE_VERSION = 1
CACHE_KEY_LENGTH = 16  # Hex digits in a file name.
COST_FILE_NAME = "cost.json"
# The extras that change a cell's record, and so its key. The CLIP model stands for Extra.OUTSIDE_FACE.
CELL_EXTRAS = (Extra.GRAD_CAM, Extra.DLIB, Extra.FACE_CHANGE, Extra.SWAP)


@dataclass(frozen=True)
class Cell:
    """The unit of work: one row for one person and one seed."""

    row: Row
    person: Person
    seed: int


class ControlCells(NamedTuple):
    """The same attack on the clean photos, and the base model with no fine-tuning."""

    clean: Cell
    untrained: Cell


@dataclass(frozen=True)
class ExperimentRunner:
    """Runs cells, and caches them in `output_directory`, which several experiments can share.

    Attributes:
        experiment: The rows, seeds and extras.
        models: The models of both protection and attack; a row's attacker replaces the attacked checkpoint.
        clip_model: The directory or id of a CLIP model, for `Extra.OUTSIDE_FACE`.
        output_directory: Holds `protected/<key>/` and `cells/<key>.json`.
        runtime: The device and precision.
        on_progress: Receives progress; it cancels by raising.
    """

    experiment: Experiment
    models: Models
    clip_model: str | None
    output_directory: Path
    runtime: Runtime
    on_progress: ProgressCallback

    def list_cells(self, people: Sequence[Person]) -> list[Cell]:
        """Return the cells of the runnable rows, ordered by seed, then person, then row."""
        rows = self.experiment.runnable_rows
        return [Cell(row, person, seed) for seed in self.experiment.seeds for person in people for row in rows]

    def get_control_cells(self, cell: Cell) -> ControlCells | None:
        """Return the controls that `Extra.GAIN` needs; None without that extra, or for an unprotected row."""
        if Extra.GAIN not in self.experiment.extras or not cell.row.method:
            return None
        clean_row = replace(cell.row, method=None)
        untrained_row = replace(clean_row, edits=(), recipe=None)
        return ControlCells(clean=replace(cell, row=clean_row), untrained=replace(cell, row=untrained_row))

    def list_row_files(self, row: Row) -> list[ModelFile]:
        """Return the model files without which `row` cannot run."""
        return self._list_protection_files(row) + self._get_attacker_models(row).verification_files(optional=False)

    def list_required_files(self) -> list[ModelFile]:
        """Return the model files of all runnable rows, with duplicates."""
        return [file for row in self.experiment.runnable_rows for file in self.list_row_files(row)]

    def get_protected_directory(self, cell: Cell) -> Path:
        """Return where the cell's protected photos are cached. Cells that differ only in the attack share it."""
        row = cell.row
        # An edit before protection may use the attacker's detector or checkpoint.
        edit_files = self._get_attacker_models(row).verification_files() if row.before else []
        key = compute_cache_key(
            "experiment-protection",
            CACHE_VERSION,
            engine=compute_engine_digest(PROTECTION_SOURCES),
            photos=get_file_fingerprints(cell.person.photos),
            edits=_serialize_edits(row.before),
            edit_models=_fingerprint_model_files(edit_files),
            method=row.method.serialize() if row.method else None,
            models=_fingerprint_model_files(self._list_protection_files(row)),
            seed=cell.seed,
            dtype=str(self.runtime.dtype),
        )
        return self.output_directory / "protected" / key[:CACHE_KEY_LENGTH]

    def is_protection_cached(self, cell: Cell) -> bool:
        """Return whether all of the cell's protected photos are on disk."""
        return (self.get_protected_directory(cell) / COST_FILE_NAME).exists()

    def get_record_path(self, cell: Cell) -> Path:
        """Return where the cell's record is cached."""
        row = cell.row
        models = self._get_attacker_models(row)
        model_files = models.verification_files() + resolver.list_reward_files(models, models.image_reward)
        key = compute_cache_key(
            "experiment-cell",
            CACHE_VERSION,
            engine=compute_engine_digest(),
            protection=self.get_protected_directory(cell).name,
            edits=_serialize_edits(row.edits),
            recipe=asdict(row.recipe) if row.recipe else None,
            sampling=asdict(row.sampling),
            reference=get_file_fingerprints(cell.person.reference),
            models=_fingerprint_model_files(model_files),
            has_fid=perceptual.describe_missing_requirements("fid", models.store) is None,
            has_lpips=perceptual.describe_missing_requirements("lpips", models.store) is None,
            clip_model=self._active_clip_model,
            extras=[extra for extra in CELL_EXTRAS if extra in self.experiment.extras],
        )
        return self.output_directory / "cells" / f"{key[:CACHE_KEY_LENGTH]}.json"

    def run_cell(self, cell: Cell) -> CellResult:
        """Run the cell and its controls, each unless it is cached.

        Raises:
            FileFormatError: A cached record is damaged.
            HaaError: The protection or the attack failed.
        """
        result = CellResult(cell.person.name, cell.seed, self._load_or_compute_record(cell))
        controls = self.get_control_cells(cell)
        if controls is None:
            return result
        return replace(
            result,
            clean_control=self._load_or_compute_record(controls.clean),
            untrained_control=self._load_or_compute_record(controls.untrained),
        )

    def _load_or_compute_record(self, cell: Cell) -> CellRecord:
        path = self.get_record_path(cell)
        if not path.exists():
            self._compute_record(cell, path.with_suffix(".jpg")).write(path)
        return CellRecord.read(path)

    def _compute_record(self, cell: Cell, sheet_path: Path) -> CellRecord:
        """Edit, protect, edit, fine-tune, generate and measure."""
        row = cell.row
        models = self._get_attacker_models(row)
        get_detector = cache(lambda: load_detector(models, self.runtime.device))
        get_attack = cache(lambda: FineTuningAttack(models, self.runtime, self.on_progress))
        transforms = TransformPipeline(get_detector, lambda: get_attack().model, self.on_progress)
        fields: dict[str, Any] = {}

        originals = read_photos(cell.person.photos)
        clean, _ = transforms.apply_paired_edits(row.before, originals, originals, cell.seed)
        get_attack.cache_clear()  # Frees the device's memory for the protection.
        protected = clean
        if row.method:
            protected, cost = self._load_or_compute_protection(clean, row.method, cell)
            fields |= cost.model_dump()
        visibility, visibility_notes = measure_visibility(
            clean, protected, models.store, self.runtime.device, self.on_progress
        )
        fields["ssim"] = _average_if_complete([measurement.ssim for measurement in visibility])
        fields["lpips"] = _average_if_complete([measurement.lpips for measurement in visibility])
        if row.method:
            fields |= self._measure_protected_photos(clean, protected, models, get_detector())

        _, training_photos = transforms.apply_paired_edits(row.edits, clean, protected, cell.seed)
        images = get_attack().run_trial("given", training_photos, row.recipe, row.sampling, cell.seed, None).images
        get_attack.cache_clear()  # Frees the device's memory for the metrics.

        reference = read_photos(cell.person.reference)
        metric_suite = MetricSuite(models, reference, self.runtime, self.on_progress, self._extra_judges)
        measurements = _measure_per_prompt(images, row.sampling, metric_suite)
        sheet = render_generation_sheet(images, metric_suite, Extra.GRAD_CAM in self.experiment.extras)
        replace_private_file(sheet_path, sheet)
        if self._active_clip_model:
            fields["outside_face"] = measure_outside_face_similarity(
                images, reference, metric_suite.detector, self._active_clip_model, self.runtime
            )
        if row.method:
            fields["self_graded"] = metric_suite.recognizer.digest in _list_target_digests(row.method, models)
        notes = metric_suite.notes + visibility_notes
        return CellRecord(prompts=measurements, notes=notes, sheet=f"cells/{sheet_path.name}", **fields)

    def _measure_protected_photos(
        self, clean: list[Photo], protected: list[Photo], models: Models, detector: FaceDetector
    ) -> dict[str, float]:
        """Return the optional metrics that need no fine-tuning, by their fields in `CellRecord`."""
        metrics = {}
        if Extra.FACE_CHANGE in self.experiment.extras and (change := measure_face_change(clean, protected, detector)):
            metrics["face_ssim"] = change.ssim
            metrics["skin_colour"] = change.skin_color_distance
        if Extra.SWAP in self.experiment.extras:
            readings = verify_photos(
                clean,
                protected,
                recipe(SWAP_ATTACK),
                models=models,
                judges=self._extra_judges,
                allow_unchanged=True,
                device=self.runtime,
            ).swaps
            if not readings:  # The clean photos have no face.
                return metrics
            # The first reading is the judging recogniser's, and extra judges come last.
            metrics["swap"] = readings[0].protected[SwapCondition.POSTED]
            metrics["swap_clean"] = readings[0].clean[SwapCondition.POSTED]
            if Extra.DLIB in self.experiment.extras:
                metrics["swap_dlib"] = readings[-1].protected[SwapCondition.POSTED]
                metrics["swap_dlib_clean"] = readings[-1].clean[SwapCondition.POSTED]
        return metrics

    def _load_or_compute_protection(
        self, clean: list[Photo], method: Method, cell: Cell
    ) -> tuple[list[Photo], ProtectionCost]:
        """Always return the photos as read from disk, so that a resumed run attacks the same inputs."""
        directory = self.get_protected_directory(cell)
        if not self.is_protection_cached(cell):
            shutil.rmtree(directory, ignore_errors=True)  # Partial output of an interrupted run.
            photos, cost = self._profile_protection(clean, method, cell.seed)
            save_photos(
                [replace(photo, name=str(index)) for index, photo in enumerate(photos)], directory, keep_weak=True
            )
            cost.write(directory / COST_FILE_NAME)
        protected = read_photos(directory / f"{index}.png" for index in range(len(clean)))
        return protected, ProtectionCost.read(directory / COST_FILE_NAME)

    def _profile_protection(self, clean: list[Photo], method: Method, seed: int) -> tuple[list[Photo], ProtectionCost]:
        for photo in clean:  # An already protected photo would invalidate the clean control.
            check_unprotected(photo.digest, photo.name)
        models = self.models.drop_unused_encoders(method)
        LoadedModels(method, models, self.runtime)  # Fills the loaders' caches, to exclude disk reads from the time.
        is_cuda = self.runtime.device.type == "cuda"
        if is_cuda:
            torch.cuda.reset_peak_memory_stats(self.runtime.device)
        curves_by_run: list[LossCurves] = []

        def collect_loss_curves(progress: Progress) -> None:
            if progress.loss_curves is not None:
                curves_by_run.append(progress.loss_curves)
            self.on_progress(progress)

        start_time = time.perf_counter()
        results = compute_protection(
            clean, method, models, seed=seed, device=self.runtime, on_progress=collect_loss_curves
        )
        cost = ProtectionCost(
            seconds=time.perf_counter() - start_time,
            peak_gib=torch.cuda.max_memory_allocated(self.runtime.device) / GIB if is_cuda else None,
            too_weak=sum(result.is_too_weak for result in results),
            loss_curves=curves_by_run[0],  # Later runs are extra steps on some of the photos.
        )
        return [result.photo for result in results], cost

    @cached_property
    def _extra_judges(self) -> list[Judge]:
        return [DlibJudge()] if Extra.DLIB in self.experiment.extras else []

    @property
    def _active_clip_model(self) -> str | None:
        return self.clip_model if Extra.OUTSIDE_FACE in self.experiment.extras else None

    def _list_protection_files(self, row: Row) -> list[ModelFile]:
        if not row.method:
            return []
        return self.models.drop_unused_encoders(row.method).protection_files(row.method)

    def _get_attacker_models(self, row: Row) -> Models:
        if not row.attacker:
            return self.models
        return replace(self.models, checkpoint=self.experiment.attackers[row.attacker])


def _serialize_edits(edits: Iterable[Edit]) -> list[tuple[str, float]]:
    return [(edit.name, edit.amount) for edit in edits]


def _fingerprint_model_files(files: Iterable[ModelFile]) -> object:
    """Catalog entries that are not downloaded have no fingerprint."""
    return get_file_fingerprints([file.absolute() for file in files if isinstance(file, Path)])


def _average_if_complete(values: Sequence[float | None]) -> float | None:
    measured = [value for value in values if value is not None]
    return fmean(measured) if len(measured) == len(values) else None


def _measure_per_prompt(images: list[Photo], sampling: Sampling, metric_suite: MetricSuite) -> dict[str, Measurement]:
    measurements = {}
    for prompt_index, prompt in enumerate(sampling.prompts):
        start = prompt_index * sampling.samples
        measurements[prompt] = metric_suite.measure_images(images[start : start + sampling.samples], [prompt])
    return measurements


def _list_target_digests(method: Method, models: Models) -> list[str]:
    """Return the digests of the recognisers in the method's loss."""
    choices = models.resolve_needs(method.needs, False).recognizers
    return [load_recognizer(models, choice).digest for choice in choices]
