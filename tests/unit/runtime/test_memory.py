"""Memory planning on a simulated Intel GPU with 8 GiB of VRAM."""

from types import SimpleNamespace

import pytest
import torch

from haa_engine.runtime import hardware
from haa_engine.runtime.device import Runtime
from haa_engine.runtime.errors import InsufficientMemoryError, MemoryKind
from haa_engine.runtime.memory import GIB, MemoryPlan, MemoryPlanner, PlanCost, translate_out_of_memory

PLANS = (PlanCost(MemoryPlan(4), 8.0), PlanCost(MemoryPlan(2), 4.0), PlanCost(MemoryPlan(1), 2.0))
RUNTIME = Runtime(torch.device("xpu:0"), torch.bfloat16)


@pytest.fixture(autouse=True)
def intel_gpu(monkeypatch):
    gpu = SimpleNamespace(total_memory=8 * GIB, allocated_bytes=3 * GIB)
    monkeypatch.setattr(torch.xpu, "get_device_properties", lambda device: gpu)
    monkeypatch.setattr(torch.xpu, "memory_allocated", lambda device: gpu.allocated_bytes)
    monkeypatch.setattr(torch.xpu, "is_available", lambda: True)
    monkeypatch.setattr(hardware, "HAS_SYSMEM_FALLBACK", False)
    return gpu


@pytest.fixture
def sysmem_fallback(intel_gpu, monkeypatch):
    monkeypatch.setattr(hardware, "HAS_SYSMEM_FALLBACK", True)


def test_planner_selects_fastest_fitting_plan_on_detected_xpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch, "ones", lambda *shape, device: torch.zeros(1))
    runtime = Runtime.select()
    assert (runtime.device.type, runtime.dtype) == ("xpu", torch.bfloat16)
    assert MemoryPlanner(PLANS, runtime, 512).plan == MemoryPlan(2)


def test_planner_tries_smallest_plan_when_none_fits(intel_gpu):
    intel_gpu.allocated_bytes = 6 * GIB
    assert MemoryPlanner(PLANS, RUNTIME, 512).plan == MemoryPlan(1)


def test_planner_reserves_margin_with_sysmem_fallback(sysmem_fallback):
    assert MemoryPlanner(PLANS, RUNTIME, 512).plan == MemoryPlan(1)


def test_planner_fails_early_with_sysmem_fallback(intel_gpu, sysmem_fallback):
    intel_gpu.allocated_bytes = 6 * GIB
    with pytest.raises(InsufficientMemoryError) as raised, translate_out_of_memory(""):
        MemoryPlanner(PLANS, RUNTIME, 512)
    assert raised.value.code is MemoryKind.DEVICE


def test_copy_to_device_fails_early_with_sysmem_fallback(intel_gpu, sysmem_fallback):
    intel_gpu.allocated_bytes = 6 * GIB
    with pytest.raises(torch.OutOfMemoryError, match=r"2\.0 GiB"):
        RUNTIME.copy_to_device(torch.nn.Linear(2**15, 2**15, device="meta"))
