import time

import pytest
import torch

from haa_engine import Models, Runtime, Sampling, preset, recipe
from haa_engine.cli import job_cost
from haa_engine.runtime.memory import GIB

# Totals of benchmarks/counts.py, which runs the full-size networks on tensors without data.
PAPER_FLOP_FOR_FOUR_PHOTOS = 11_801e12
FLOP_BY_ATTACK = {"lora": 8_563e12, "realistic": 11_425e12}


def test_protection_flop_matches_counted_job():
    flop = job_cost.count_protection_flop(preset("paper"), Models())
    assert 4 * flop == pytest.approx(PAPER_FLOP_FOR_FOUR_PHOTOS, rel=0.2)


@pytest.mark.parametrize("attack", FLOP_BY_ATTACK)
def test_verification_flop_matches_counted_job(attack):
    flop = job_cost.count_verification_flop(recipe(attack), Sampling())
    assert flop == pytest.approx(FLOP_BY_ATTACK[attack], rel=0.2)


def test_protection_flop_without_checkpoint_counts_only_encoder():
    flop = job_cost.count_protection_flop(preset("paper", steps=10), Models(checkpoint=None))
    assert flop == pytest.approx(10 * 2 * job_cost.ENCODER_FLOP)


def test_throughput_divides_arithmetic_by_fastest_repetition(monkeypatch):
    timestamps = iter([0, 9, 10, 12, 20, 23, 30, 34])
    monkeypatch.setattr(time, "perf_counter", lambda: next(timestamps))
    throughput = job_cost.measure_throughput(Runtime.select("cpu"))
    forward_flop = 2 * 128 * 128 * 3 * 3 * 64 * 64
    assert throughput == 2 * forward_flop / 2


@pytest.mark.parametrize(
    ("free_gib", "dtype", "fits"), [(6, torch.float16, True), (6, torch.float32, False), (3.5, torch.float16, False)]
)
def test_memory_shortage_depends_on_precision(monkeypatch, free_gib, dtype, fits):
    monkeypatch.setattr(job_cost, "get_free_bytes", lambda device: free_gib * GIB)
    assert (job_cost.describe_memory_shortage(Runtime(torch.device("cuda"), dtype)) is None) == fits
