"""The columns of a results table, and their estimates over people and seeds."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from scipy import stats

from ..evaluation.judges import DINO_JUDGE_NAME, DLIB_JUDGE_NAME
from ..evaluation.measurement import Measurement
from ..evaluation.statistics import Estimate, estimate_mean
from ..models.face.thresholds import DLIB_MATCH_SIMILARITY
from .config import Experiment, Row
from .gain import GainTrial, estimate_gain_removed
from .records import CellRecord, CellResult
from .schema import Extra

# Column headings, by the metrics' keys in the results JSON.
STANDARD_COLUMNS = {
    "fdsr": "FDSR",
    "face_similarity": "Similarity",
    "face_similarity_detected": "Where detected",
    "dino_similarity": "DINO",
    "image_reward": "ImageReward",
    "fid": "FID",
    "ssim": "SSIM",
    "lpips": "LPIPS",
}
EXTRA_COLUMNS = {
    Extra.COST: {"seconds": "Seconds", "peak_gib": "Peak GiB"},
    Extra.DLIB: {"dlib_matched": "Matched by dlib", "dlib_distance": "dlib's distance"},
    Extra.OUTSIDE_FACE: {"outside_face": "Outside the face"},
    Extra.GAIN: {"dlib_removed": "Gain removed, dlib", "dino_removed": "Gain removed, DINO"},
    Extra.FACE_CHANGE: {"face_ssim": "SSIM of the face", "skin_colour": "Colour change on skin"},
    Extra.SWAP: {
        "swap": "Swapper, posted",
        "swap_clean": "Swapper, clean",
        "swap_dlib": "dlib, posted",
        "swap_dlib_clean": "dlib, clean",
    },
}
GAIN_METRIC_JUDGES = {"dlib_removed": DLIB_JUDGE_NAME, "dino_removed": DINO_JUDGE_NAME}
CORRELATED_METRICS = ("face_similarity", "fid")


@dataclass(frozen=True)
class TableRow:
    """The results of one experiment row under one prompt. `cells` is empty if the row's attacker is undefined."""

    row: Row
    prompt: str
    cells: Sequence[CellResult]

    @property
    def is_self_graded(self) -> bool:
        """Whether the judging recogniser is also in the protection's loss."""
        return any(cell.record.self_graded for cell in self.cells)

    @property
    def label(self) -> str:
        """The row's name as displayed."""
        return f"{self.row.name} (SELF-GRADED)" if self.is_self_graded else self.row.name

    @property
    def qualified_name(self) -> str:
        """`label` with the row's `x`, which tells rows of one name apart."""
        return self.label if self.row.x is None else f"{self.label} at {self.row.x:g}"

    def estimate_metric(self, metric: str) -> Estimate | None:
        """Average a metric over cells, so that its 95% interval covers the variation between people and seeds.

        Args:
            metric: A key of `STANDARD_COLUMNS` or of `EXTRA_COLUMNS`' values.

        Returns:
            None if no cell measured it.
        """
        if metric in GAIN_METRIC_JUDGES:
            return estimate_gain_removed(self._list_gain_trials(), GAIN_METRIC_JUDGES[metric])
        values = list(self.compute_cell_values(metric).values())
        return estimate_mean(values) if values else None

    def compute_cell_values(self, metric: str) -> dict[tuple[str, int], float]:
        """Return a metric other than a gain by (person name, seed), for the cells that measured it."""
        return {
            (cell.person_name, cell.seed): value
            for cell, estimates in zip(self.cells, self._estimates_by_cell, strict=True)
            if (value := _compute_cell_metric(cell.record, self.prompt, metric, estimates)) is not None
        }

    @cached_property
    def _estimates_by_cell(self) -> list[dict[str, Estimate | None]]:
        return [cell.record.prompts[self.prompt].compute_metrics() for cell in self.cells]

    def _list_gain_trials(self) -> list[GainTrial]:
        return [
            GainTrial(
                clean=cell.clean_control.prompts[self.prompt],
                protected=cell.record.prompts[self.prompt],
                untrained=cell.untrained_control.prompts[self.prompt],
            )
            for cell in self.cells
            if cell.clean_control and cell.untrained_control
        ]


def get_columns(experiment: Experiment) -> dict[str, str]:
    """Return the experiment's column headings by metric key, in table order."""
    columns = dict(STANDARD_COLUMNS)
    for extra in experiment.extras:
        columns |= EXTRA_COLUMNS.get(extra, {})
    return columns


def pair_with_image_reward(table: Sequence[TableRow], metric: str) -> tuple[list[float], list[float]]:
    """Return the mean ImageReward and the mean `metric` of the rows that measured both, as parallel lists."""
    rewards = []
    values = []
    for table_row in table:
        reward = table_row.estimate_metric("image_reward")
        estimate = table_row.estimate_metric(metric)
        if reward and estimate:
            rewards.append(reward.value)
            values.append(estimate.value)
    return rewards, values


def compute_correlations(table: Sequence[TableRow]) -> dict[str, float | None]:
    """Return Pearson's r between ImageReward and each of `CORRELATED_METRICS`; None with under 3 distinct values."""
    correlations = {}
    for metric in CORRELATED_METRICS:
        rewards, values = pair_with_image_reward(table, metric)
        has_enough_values = len(set(rewards)) > 2 and len(set(values)) > 2
        correlations[metric] = float(stats.pearsonr(rewards, values).statistic) if has_enough_values else None
    return correlations


def _compute_cell_metric(
    record: CellRecord, prompt: str, metric: str, estimates: dict[str, Estimate | None]
) -> float | None:
    measurement = record.prompts[prompt]
    if metric == "dlib_matched":
        return _compute_dlib_match_rate(measurement)
    if metric == "dlib_distance":
        similarity = measurement.estimate_similarity(DLIB_JUDGE_NAME)
        return 1 - similarity.value if similarity else None
    if metric in CellRecord.model_fields:  # It does not depend on the prompt.
        return getattr(record, metric)
    estimate = estimates[metric]
    return estimate.value if estimate else None


def _compute_dlib_match_rate(measurement: Measurement) -> float | None:
    """An image with no face counts as unmatched."""
    similarities = measurement.by_judge.get(DLIB_JUDGE_NAME)
    if not similarities:
        return None
    return sum(value is not None and value > DLIB_MATCH_SIMILARITY for value in similarities) / len(similarities)
