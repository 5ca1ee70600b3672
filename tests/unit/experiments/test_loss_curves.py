from haa_engine.experiments.aggregation import TableRow
from haa_engine.experiments.loss_curves import average_loss_curves
from haa_engine.experiments.records import CellRecord, CellResult


def test_average_loss_curves_aligns_cells_by_step():
    curves = [{"loss": [(0, 1), (4, 3)]}, {"loss": [(0, 2), (2, 5)], "reward": [(1, 7)]}, {}]
    cells = [CellResult("a", seed, CellRecord(prompts={}, loss_curves=curve)) for seed, curve in enumerate(curves)]
    assert average_loss_curves(TableRow(None, "", cells)) == {"loss": [(0, 1.5), (2, 5), (4, 3)], "reward": [(1, 7)]}
