from haa_engine.experiments.records import CellRecord, ProtectionCost


def test_records_without_loss_curves_still_open(tmp_path):
    (tmp_path / "cost.json").write_text('{"format": 1, "seconds": 2.5, "peak_gib": null, "too_weak": 1}')
    (tmp_path / "cell.json").write_text('{"format": 1, "prompts": {}, "sheet": "cells/a.jpg", "ssim": 0.9}')
    cost = ProtectionCost.read(tmp_path / "cost.json")
    record = CellRecord.read(tmp_path / "cell.json")
    assert (cost.seconds, cost.loss_curves) == (2.5, {})
    assert (record.ssim, record.loss_curves) == (0.9, {})
