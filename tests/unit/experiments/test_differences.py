import math

import pytest
from scipy import stats

from haa_engine.evaluation.measurement import Measurement
from haa_engine.experiments.aggregation import TableRow
from haa_engine.experiments.config import read_experiment
from haa_engine.experiments.differences import compare_rows, estimate_paired_difference
from haa_engine.experiments.records import CellRecord, CellResult

from support.experiments import write_yaml


def create_table_row(ssims_by_person, row=None):
    cells = [
        CellResult(person, seed, CellRecord(prompts={"prompt": Measurement([])}, ssim=ssim))
        for person, ssims in ssims_by_person.items()
        for seed, ssim in enumerate(ssims)
    ]
    return TableRow(row, "prompt", cells)


def test_interval_is_that_of_paired_t_test_over_people():
    baseline = create_table_row({"a": [0.1, 0.3], "b": [0.5, 0.5], "c": [0.9, 0.7], "unpaired": [0.0]})
    table_row = create_table_row({"c": [0.96, 0.76], "b": [0.55, 0.53], "a": [0.15, 0.35], "unpaired": [None]})
    estimate = estimate_paired_difference(table_row, baseline, "ssim")
    expected_interval = stats.ttest_rel([0.25, 0.54, 0.86], [0.2, 0.5, 0.8]).confidence_interval()
    assert (estimate.value, estimate.low, estimate.high) == pytest.approx((0.05, *expected_interval))
    assert estimate_paired_difference(table_row, baseline, "lpips") is None


@pytest.mark.parametrize(("ssims", "has_interval"), [([0.5], False), ([0.5, 0.6], True)])
def test_interval_of_one_person_needs_two_seeds(ssims, has_interval):
    estimate = estimate_paired_difference(create_table_row({"a": ssims}), create_table_row({"a": [1, 1]}), "ssim")
    assert math.isfinite(estimate.low) is has_interval


@pytest.mark.parametrize(
    ("baselines", "expected_pairs"),
    [
        ([], [(1, 0), (2, 0), (3, 0), (4, 0), (5, 1)]),
        (["A"], [(0, 2), (1, 2), (4, 3), (5, 2)]),
        (["Clean", "A"], [(0, 2), (1, 2), (2, 0), (3, 0), (4, 0), (4, 3), (5, 1), (5, 2)]),
    ],
)
def test_compare_rows_selects_most_similar_baseline(tmp_path, baselines, expected_pairs):
    rows = [
        {"name": "Clean"},
        {"name": "Clean", "edits": ["jpeg"]},
        {"name": "A", "x": 4},
        {"name": "A", "x": 8},
        {"name": "B", "x": 8},
        {"name": "B", "edits": ["jpeg"]},
    ]
    experiment = read_experiment(str(write_yaml(tmp_path / "own.yaml", {"baselines": baselines, "rows": rows})))
    table = [create_table_row({"a": [0.5]}, row) for row in experiment.rows]
    unmeasured_row = TableRow(experiment.rows[0], "prompt", [])
    comparisons = compare_rows(experiment, [unmeasured_row, *table])
    assert [(table.index(pair.table_row), table.index(pair.baseline)) for pair in comparisons] == expected_pairs
