"""Every speed-up, memory plan and precision gives the gradient of the plain fp32 code."""

from dataclasses import replace

import pytest
import torch

from haa_engine import Box, find_photos, preset, read_photo
from haa_engine.runtime.device import SPEEDUPS, Runtime
from haa_engine.runtime.kernel_check import are_kernels_usable
from haa_engine.runtime.memory import PGD_PLANS

from support import tiny
from support.loops import CPU, FixedFaces, build_pgd, compute_gradients

PLAIN_RUNTIME = Runtime(torch.device("cpu"), torch.float32)
PHOTOS = [tiny.create_photo(seed=seed) for seed in range(2)]
CUDA = pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU"))


def compute_min_similarity(expected, actual):
    return float(torch.cosine_similarity(expected.flatten(1), actual.flatten(1)).min())


@pytest.mark.parametrize("device", ["cpu", CUDA])
@pytest.mark.parametrize("preset_name", ["paper", "standard"])
@pytest.mark.parametrize("speedups", [*([name] for name in sorted(SPEEDUPS)), sorted(SPEEDUPS)], ids="+".join)
def test_speedup_preserves_gradient(models, device, preset_name, speedups):
    if "triton" in speedups:
        pytest.importorskip("triton")
        if device == "cpu":
            pytest.skip("needs a GPU")
        assert are_kernels_usable(torch.device(device), torch.float32)
    runtime = Runtime(torch.device(device), torch.float32, frozenset(speedups))
    expected = compute_gradients(build_pgd(models, PHOTOS, preset(preset_name), runtime=PLAIN_RUNTIME), steps=2)
    actual = compute_gradients(build_pgd(models, PHOTOS, preset(preset_name), runtime=runtime), steps=2)
    assert compute_min_similarity(expected, actual) > 0.999


@pytest.mark.parametrize("device", ["cpu", CUDA])
@pytest.mark.parametrize("plan", [plan for plan, _ in PGD_PLANS], ids=str)
def test_memory_plan_preserves_gradient(models, device, plan):
    runtime = replace(CPU, device=torch.device(device))
    expected = compute_gradients(build_pgd(models, PHOTOS, preset(), runtime=PLAIN_RUNTIME))
    actual = compute_gradients(build_pgd(models, PHOTOS, preset(), runtime=runtime, plan=plan))
    assert compute_min_similarity(expected, actual) > 0.999


@pytest.mark.parametrize("device", ["cpu", CUDA])
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_half_precision_preserves_gradient_on_trained_models(miniature_models, miniature_directory, device, dtype):
    photos = [read_photo(find_photos([miniature_directory / "people/P002/photos"]).files[0])]
    detector = FixedFaces(Box(30, 20, 98, 112))

    def compute_gradient(runtime):
        return compute_gradients(build_pgd(miniature_models, photos, preset(), runtime=runtime, detector=detector))

    half_runtime = replace(Runtime.select(device), dtype=dtype)
    assert compute_min_similarity(compute_gradient(PLAIN_RUNTIME), compute_gradient(half_runtime)) > 0.99


def test_unusable_triton_falls_back_to_stock_layers(models):
    """Triton is either not installed or rejects CPU tensors."""
    runtime = replace(PLAIN_RUNTIME, speedups=frozenset({"triton"}))
    expected = compute_gradients(build_pgd(models, PHOTOS, preset(), runtime=PLAIN_RUNTIME))
    actual = compute_gradients(build_pgd(models, PHOTOS, preset(), runtime=runtime))
    assert compute_min_similarity(expected, actual) > 0.999
