"""`haa doctor --self-test`."""

import re
from pathlib import Path

import pytest
import torch

from haa_engine import preset
from haa_engine.cli import self_test
from haa_engine.demo import gradient_checks
from haa_engine.demo.step_timing import measure_step_seconds
from haa_engine.models.diffusion.layers import FoldedUpsample
from haa_engine.runtime.device import PRECISIONS, Runtime
from haa_engine.runtime.memory import PGD_PLANS
from haa_engine.storage.registry import get_data_directory

from support.loops import CPU


@pytest.fixture
def select_checks(monkeypatch):
    """A function that limits the self-test to the named checks, on the CPU."""

    def select_names(*names):
        checks = [check for check in gradient_checks.list_gradient_checks(CPU) if check.name in names]
        assert len(checks) == len(names)
        monkeypatch.setattr(self_test, "list_gradient_checks", lambda runtime: checks)

    return select_names


def test_checks_cover_every_speedup_precision_and_plan():
    runtime = Runtime(CPU.device, torch.float16, frozenset({"attention", "eviction", "folding"}))
    checks = list(gradient_checks.list_gradient_checks(runtime))
    assert {frozenset({name}) for name in runtime.speedups} <= {check.runtime.speedups for check in checks}
    assert {check.runtime.dtype for check in checks} == set(PRECISIONS.values())
    assert {check.plan for check in checks} == {plan for plan, _ in PGD_PLANS}
    assert [check.runtime.dtype for check in checks if not check.is_used] == [torch.bfloat16]


def test_self_test_passes_and_prints_no_path(run_cli, select_checks):
    select_checks("speed-up folding")
    result = run_cli("doctor", "--self-test")
    assert result.exit_code == 0
    assert "speed-up folding: 1.0000" in result.stdout
    assert not re.search(r"[/\\]", result.stdout.replace("https://pytorch.org", ""))


def shift_gradient(upsample, x):
    output = torch.nn.functional.conv_transpose2d(x, upsample.weight, upsample.bias, stride=2, padding=1)
    shifted = output.roll(1, -1)
    return output.detach() + shifted - shifted.detach()


def raise_error_with_path(upsample, x):
    raise OSError(f"cannot write {Path.home()}")


@pytest.mark.parametrize("faulty_forward", [shift_gradient, raise_error_with_path])
def test_self_test_fails_if_speedup_is_faulty(run_cli, select_checks, monkeypatch, faulty_forward):
    select_checks("speed-up folding")
    monkeypatch.setattr(FoldedUpsample, "forward", faulty_forward)
    result = run_cli("doctor", "--self-test")
    assert result.exit_code == 1
    assert str(Path.home()) not in result.stdout + result.stderr


@pytest.mark.parametrize("preset_name", ["standard", "quick"])
def test_measure_step_seconds_stops_after_two_periods_and_records_nothing(models, monkeypatch, preset_name):
    timestamps = iter([10.0, 22.0])
    monkeypatch.setattr("haa_engine.demo.step_timing.perf_counter", lambda: next(timestamps))
    assert measure_step_seconds(preset(preset_name), models, CPU) == {"standard": 3, "quick": 12}[preset_name]
    assert not get_data_directory().exists()
