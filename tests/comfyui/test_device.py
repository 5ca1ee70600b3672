"""nodes/host/device.py. These tests patch the pack, so they need the in-process host."""

import gc
import weakref

import pytest
import torch

from support.node_scenarios import load_template

pytestmark = pytest.mark.parametrize("host", ["stand-in"], indirect=True)


@pytest.mark.parametrize("cancel", [False, True])
def test_run_on_device_frees_models_before_emptying_cache(host, host_album_directory, monkeypatch, cancel):
    load_template(host, host_album_directory, steps=2).run()
    runtime_class = host.import_pack_module("haa_engine.runtime.device").Runtime
    copy_to_device = runtime_class.copy_to_device
    device_copies = []
    live_counts = []

    def copy_and_track(runtime, module):
        device_copy = copy_to_device(runtime, module)
        device_copies.append(weakref.ref(device_copy))
        return device_copy

    def count_live_copies():
        live_counts.append(sum(reference() is not None for reference in device_copies))

    gc.collect()
    monkeypatch.setattr(runtime_class, "copy_to_device", copy_and_track)
    monkeypatch.setattr("comfy.model_management.soft_empty_cache", count_live_copies)
    assert load_template(host, host_album_directory).run(cancel_at_preview=cancel).cancelled == cancel
    assert len(device_copies) == 5
    assert live_counts[-1] == 0


@pytest.mark.parametrize(
    ("weight_dtype", "cast_dtype", "expected"),
    [
        (torch.bfloat16, None, "bf16"),
        (torch.float16, torch.float32, "fp32"),
        (torch.float8_e5m2, torch.float16, "fp16"),
    ],
)
def test_select_precision_follows_host_compute_dtype(host, monkeypatch, weight_dtype, cast_dtype, expected):
    monkeypatch.setattr("comfy.model_management.unet_dtype", lambda *args, **kwargs: weight_dtype, raising=False)
    monkeypatch.setattr("comfy.model_management.unet_manual_cast", lambda *args: cast_dtype, raising=False)
    select_precision = host.import_pack_module("nodes.host.device").select_precision
    assert select_precision(torch.device("cuda")) == expected
    assert select_precision(torch.device("mps")) == "fp32"


@pytest.fixture
def run_on_device(host, monkeypatch):
    """`run_on_device` outside a prompt."""
    device_module = host.import_pack_module("nodes.host.device")
    monkeypatch.setattr(device_module, "validate_running_job", lambda: None)
    return device_module.run_on_device


@pytest.mark.parametrize(("has_bf16", "expected"), [(True, "bf16"), (False, "fp16")])
def test_select_precision_ignores_fp16_preference_if_device_has_bf16(host, monkeypatch, has_bf16, expected):
    def prefer_fp16(device, supported_dtypes):
        return torch.float16 if torch.float16 in supported_dtypes else supported_dtypes[0]

    monkeypatch.setattr("comfy.model_management.should_use_bf16", lambda device: has_bf16)
    monkeypatch.setattr("comfy.model_management.unet_dtype", prefer_fp16, raising=False)
    monkeypatch.setattr("comfy.model_management.unet_manual_cast", lambda *args: None, raising=False)
    assert host.import_pack_module("nodes.host.device").select_precision(torch.device("cuda")) == expected


@pytest.mark.parametrize(
    ("backend", "name"), [(torch.backends.cuda.matmul, "allow_fp16_accumulation"), (torch.backends.cudnn, "benchmark")]
)
def test_run_on_device_suspends_fast_options(run_on_device, backend, name):
    setattr(backend, name, True)  # monkeypatch cannot restore these dynamic attributes.
    try:
        assert run_on_device(lambda runtime: getattr(backend, name)) is False
        assert getattr(backend, name) is True
    finally:
        setattr(backend, name, False)


def test_run_on_device_leaves_reserved_vram_and_headroom_unused(host, run_on_device, monkeypatch):
    hardware = host.import_pack_module("haa_engine.runtime.hardware")
    monkeypatch.setattr(hardware, "_get_free_cuda_bytes", lambda device: 8 * 2**30)
    monkeypatch.setattr("comfy.model_management.extra_reserved_memory", lambda: 2 * 2**30)
    monkeypatch.setattr("comfy.cli_args.args.vram_headroom", 0.5, raising=False)
    assert run_on_device(lambda runtime: hardware.get_free_bytes(torch.device("cuda"))) == 5.5 * 2**30
