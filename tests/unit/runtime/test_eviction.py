import pytest
import torch
from simulated_gpu import SIMULATED_RUNTIME, SimulatedGpu
from torch import nn

from haa_engine.runtime.device import Runtime
from haa_engine.runtime.eviction import WeightEvictor


def test_only_kept_networks_hold_device_memory():
    gpu = SimulatedGpu()
    with gpu.activate():
        small, large = (SIMULATED_RUNTIME.copy_to_device(nn.Linear(size, size, bias=False)) for size in (10, 100))
        evictor = WeightEvictor([small, large], SIMULATED_RUNTIME.device)
        evictor.evict_all_except([small])
        assert gpu.live_bytes == 200
        gpu.peak_bytes = 0
        evictor.evict_all_except([large])
        assert gpu.live_bytes == gpu.peak_bytes == 20_000
        evictor.restore_all()
        assert gpu.live_bytes == 20_200


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_weights_survive_asynchronous_round_trips_on_cuda():
    runtime = Runtime.select("cuda")
    network = runtime.copy_to_device(nn.Conv2d(1024, 1024, 3)).to(memory_format=torch.channels_last)
    expected = network.weight.clone()
    evictor = WeightEvictor([network], runtime.device)
    for _ in range(3):
        evictor.evict_all_except([])
        assert network.weight.is_cpu
        torch.zeros_like(expected)  # Overwrites the block that the eviction freed.
        evictor.restore_all()
        assert torch.equal(network.weight, expected)
    assert network.weight.stride() == expected.stride()
    assert not network.weight.requires_grad
