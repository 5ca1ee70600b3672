import pytest
import torch

from haa_engine.runtime.device import SPEEDUPS, Runtime, select_speedups
from haa_engine.runtime.errors import DeviceError, UnknownChoiceError


@pytest.mark.parametrize(
    ("precision", "expected_dtype"), [("auto", torch.float32), ("bf16", torch.bfloat16), ("fp16", torch.float16)]
)
def test_select_applies_precision(precision, expected_dtype):
    assert Runtime.select("cpu", precision).dtype == expected_dtype


def test_select_keeps_precision_of_existing_runtime():
    assert Runtime.select(Runtime.select("cpu", "bf16")).dtype == torch.bfloat16


def test_select_rejects_unknown_precision():
    with pytest.raises(UnknownChoiceError) as raised:
        Runtime.select("cpu", "fp8")
    assert raised.value.details["choices"] == ("auto", "bf16", "fp16", "fp32")


def test_select_rejects_unknown_device():
    with pytest.raises(DeviceError, match="abacus"):
        Runtime.select("abacus")


def test_select_speedups_defaults_to_those_tested_on_backend(monkeypatch):
    for device_type in ("cuda", "cpu"):
        assert select_speedups(torch.device(device_type)) == {"attention", "folding"}
    monkeypatch.setattr(torch.version, "hip", "6.4")
    for device_type in ("cuda", "xpu", "mps"):
        assert select_speedups(torch.device(device_type)) == {"attention"}


def test_select_speedups_adds_those_from_environment(monkeypatch):
    monkeypatch.setenv("HAA_SPEEDUPS", "triton, folding, detector, eviction")
    assert select_speedups(torch.device("cuda")) == SPEEDUPS
    assert select_speedups(torch.device("xpu")) == {"attention", "detector", "eviction", "folding"}


def test_select_rejects_unknown_speedup(monkeypatch):
    monkeypatch.setenv("HAA_SPEEDUPS", "turbo")
    with pytest.raises(UnknownChoiceError) as raised:
        Runtime.select("cpu")
    assert raised.value.details["value"] == "turbo"
