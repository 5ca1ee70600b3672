"""The speed benchmark's times need a GPU; these tests keep its code running on the tiny models."""

import pytest
from operation_counter import OperationCounter, extrapolate_work
from speed import SpeedBenchmark, report_tables
from workload import make_photos, patch_face_detection

from haa_engine import preset
from haa_engine.protection.losses.reward import FaceReward
from haa_engine.storage.registry import STORES

from support.loops import CPU


def test_report_tables_prints_every_row_and_writes_no_storage(models, isolated_storage, capsys):
    report_tables(SpeedBenchmark(models, CPU, schedule_fraction=0.01), ["protect", "speedups", "verify"])
    table_lines = [line for line in capsys.readouterr().out.splitlines() if line.startswith("| ")]
    rows = [line.removeprefix("| ").split(" | ") for line in table_lines if not line.startswith("| Job")]
    assert [row[0] for row in rows] == [
        "Plain HAA",
        "`standard`",
        "`paper`",
        "All speed-ups",
        "None",
        "Without `attention`",
        "Without `folding`",
        "Plain LoRA test",
        "`haa verify --attack lora`",
    ]
    baseline_speedups = [rows[index][2] for index in (0, 3, 7)]
    assert baseline_speedups == ["1.00"] * 3
    assert [store.name for store in STORES if store.get_directory().exists()] == []


def test_run_protection_fails_if_term_did_not_run(models, monkeypatch):
    monkeypatch.setattr(FaceReward, "__call__", lambda self, batch: batch.views.new_zeros(len(batch.views)))
    with patch_face_detection(), pytest.raises(AssertionError, match="face score"):
        SpeedBenchmark(models, CPU, 1).run_protection(make_photos(1, 64, 64), preset(steps=2))


def test_extrapolate_work_predicts_flop_of_long_job(models):
    def count_work(method):
        with patch_face_detection(), OperationCounter("cpu") as counter:
            SpeedBenchmark(models, CPU, 1).run_protection(make_photos(1, 64, 64), method)
        return counter.work

    method = preset("paper", steps=14, surrogate_steps=1)
    count_work(preset(steps=1))  # The first job also loads the models.
    assert extrapolate_work(count_work, method).flop == pytest.approx(count_work(method).flop, rel=1e-6)
