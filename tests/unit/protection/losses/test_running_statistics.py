import pytest
import torch

from haa_engine.protection.losses.running_statistics import RunningStatistics


@pytest.mark.parametrize("values", [[0.3], [0.3, -0.5], [0.3, 0.3], [0.3, -0.5, 1.1, 0.1]])
def test_standardization_keeps_gradient_shared_by_all_photos(values):
    statistics = RunningStatistics()
    statistics.update(torch.tensor(values))
    rewards = torch.tensor(values, requires_grad=True)
    statistics.compute_anti_aesthetic_loss(rewards).sum().backward()
    assert (rewards.grad < -0.2).all()
