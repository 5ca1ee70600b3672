"""Precision selection and free memory on GPUs that are simulated from their device properties."""

import ast
from types import SimpleNamespace

import pytest
import torch

from haa_engine.runtime import hardware

CUDA = torch.device("cuda:0")
BF16, FP16, FP32 = torch.bfloat16, torch.float16, torch.float32
# The name or architecture, the major compute capability, and the expected dtype on Linux and on Windows.
GPUS = [
    ("NVIDIA GeForce RTX 4060", 8, BF16, BF16),
    ("NVIDIA GeForce RTX 2060", 7, FP16, FP16),
    ("Tesla T4", 7, FP16, FP16),
    ("NVIDIA GeForce GTX 1660 Ti", 7, FP32, FP32),
    ("NVIDIA GeForce GTX 1650", 7, FP32, FP32),
    ("NVIDIA T1200", 7, FP32, FP32),
    ("NVIDIA MX450", 7, FP32, FP32),
    ("NVIDIA GeForce GTX 1080 Ti", 6, FP32, FP16),
    ("Quadro P5000", 6, FP32, FP16),
    ("NVIDIA GeForce GT 1030", 6, FP32, FP32),
    ("NVIDIA GeForce GTX 970", 5, FP32, FP32),
    ("gfx1030", 10, FP16, FP16),
    ("gfx1010:xnack-", 10, FP16, FP16),
    ("gfx906:sramecc+:xnack-", 9, FP16, FP16),
    ("gfx90a:sramecc+:xnack-", 9, BF16, BF16),
    ("gfx1100", 11, BF16, BF16),
]


@pytest.fixture(params=[False, True], ids=["linux", "windows"])
def is_windows(request, monkeypatch):
    monkeypatch.setattr(hardware, "IS_WINDOWS", request.param)
    return request.param


@pytest.fixture(params=GPUS, ids=lambda gpu: gpu[0])
def expected_dtype(request, monkeypatch, is_windows):
    """Simulate one GPU, and return the dtype that it should use."""
    name, major, linux_dtype, windows_dtype = request.param
    properties = SimpleNamespace(name=name, gcnArchName=name, major=major)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda device: properties)
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda **options: True)
    monkeypatch.setattr(torch.version, "hip", "6.4" if name.startswith("gfx") else None)
    return windows_dtype if is_windows else linux_dtype


def select_comfyui_dtype(comfyui_directory, is_windows):
    """Run ComfyUI's two precision functions in isolation, since importing their module initializes a device."""
    module = ast.parse((comfyui_directory / "comfy" / "model_management.py").read_bytes())
    prefixes = ("def should_use_fp16", "def should_use_bf16", "AMD_RDNA2_AND_OLDER_ARCH =")
    module.body = [node for node in module.body if node.lineno > 300 and ast.unparse(node).startswith(prefixes)]
    names = {node.id for node in ast.walk(module) if isinstance(node, ast.Name)}
    namespace = {name: lambda *arguments: False for name in names if name.startswith("is_") or name.endswith("_mode")}
    namespace |= {"torch": torch, "args": SimpleNamespace(force_fp16=False), "is_amd": lambda: torch.version.hip}
    namespace |= {"WINDOWS": is_windows, "FORCE_FP32": False, "directml_enabled": False}
    exec(compile(module, "model_management.py", "exec"), namespace)
    if namespace["should_use_bf16"](CUDA):
        return BF16
    return FP16 if namespace["should_use_fp16"](CUDA) else FP32


def test_select_dtype_for_gpu(expected_dtype):
    assert hardware.select_dtype(CUDA) == expected_dtype


def test_expected_dtype_matches_comfyui(comfyui_directory, expected_dtype, is_windows):
    assert select_comfyui_dtype(comfyui_directory, is_windows) == expected_dtype


def test_select_dtype_uses_native_bf16_only_on_cpu(monkeypatch):
    monkeypatch.setattr(hardware, "cpu_has_bf16", lambda: True)
    assert hardware.select_dtype(torch.device("cpu")) == BF16
    assert hardware.select_dtype(torch.device("mps")) == FP32


@pytest.fixture
def cuda_memory(monkeypatch):
    """A GPU of 8000 bytes, of which CUDA reports 6000 as free."""
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda device: (6000, 8000))
    monkeypatch.setattr(torch.cuda, "memory_allocated", lambda device: 0)
    monkeypatch.setattr(torch.cuda, "memory_reserved", lambda device: 0)
    monkeypatch.setattr(torch.cuda, "get_per_process_memory_fraction", lambda device: 1.0)
    monkeypatch.setattr(hardware, "SYSMEM_FALLBACK_MARGIN_BYTES", 700)


@pytest.mark.parametrize(("has_sysmem_fallback", "expected_default"), [(False, 6000), (True, 5300)])
def test_reserve_vram_replaces_default_margin(cuda_memory, monkeypatch, has_sysmem_fallback, expected_default):
    def fail_without_nvml(device):
        raise ModuleNotFoundError

    monkeypatch.setattr(torch.cuda, "device_memory_used", fail_without_nvml)
    monkeypatch.setattr(hardware, "HAS_SYSMEM_FALLBACK", has_sysmem_fallback)
    with hardware.reserve_vram(2000):
        assert hardware.get_free_bytes(CUDA) == 4000
    assert hardware.get_free_bytes(CUDA) == expected_default


def test_get_free_bytes_counts_other_processes_through_nvml_on_windows(cuda_memory, monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_memory_used", lambda device: 5000)
    monkeypatch.setattr(hardware, "HAS_SYSMEM_FALLBACK", True)
    assert hardware.get_free_bytes(CUDA) == 2300
