import torch

from haa_engine.protection.objective import ScoreKey
from haa_engine.protection.step_monitor import StepMonitor


def test_last_event_has_mean_score_of_every_step():
    events = []
    monitor = StepMonitor(3, events.append)

    def record(values, term_index=0):
        monitor.record_batch(["a"], torch.ones(1), False, {ScoreKey(term_index, "loss"): torch.tensor(values)})

    record([100.0])  # The timestep search precedes the first step.
    for step in range(3):
        monitor.report_progress(step)
        monitor.begin_step(step, 3)
        record([step + 1.0, step + 2.0])
        record([step + 6.0])
        record([9.0] if step == 1 else [], term_index=1)
        monitor.end_step(step)
    monitor.report_progress(3)

    expected_curves = {"loss": [(0, 3), (1, 4), (2, 5)], "loss (term 2)": [(1, 9)]}
    assert [event.loss_curves for event in events] == [None, None, None, expected_curves]
