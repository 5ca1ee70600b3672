"""Memory planning, with full-size models on a simulated GPU, and out-of-memory recovery on the tiny models."""

import math
from dataclasses import replace

import pytest
import torch
from random_models import write_small_files
from simulated_gpu import SIMULATED_RUNTIME, SimulatedGpu, patch_weightless_models
from workload import make_photos

from haa_engine import Sampling, preset, recipe, term
from haa_engine.fine_tuning.fine_tuner import FineTuner
from haa_engine.fine_tuning.sampling import generate_images
from haa_engine.models.diffusion.denoiser import Denoiser
from haa_engine.protection import augmentation
from haa_engine.protection.gradient_estimator import GradientEstimator
from haa_engine.protection.pipeline import compute_protection
from haa_engine.runtime import memory
from haa_engine.runtime.errors import InsufficientMemoryError, MemoryKind
from haa_engine.runtime.memory import (
    DENOISING_PLANS,
    GIB,
    PGD_PLANS,
    SAMPLING_PLANS,
    TRAINING_PLANS,
    MemoryPlan,
    MemoryPlanner,
    add_denoiser_pass,
)
from haa_engine.runtime.progress import ignore_progress

from support import tiny
from support.loops import CPU

PROMPTS = ("a photo of sks person",)


@pytest.fixture(scope="module")
def random_model_files(tmp_path_factory):
    return write_small_files(tmp_path_factory.mktemp("random"))


@pytest.fixture
def full_size_models(random_model_files, monkeypatch):
    # Scoring dominates these short jobs, and a second timestep takes no more memory.
    monkeypatch.setattr("haa_engine.protection.scoring.SCORING_TIMESTEPS", (100,))
    with patch_weightless_models(random_model_files, "sd15"):
        yield random_model_files


def protect_on_gpu(models, gpu, photo_count=1, preset_name="standard", **settings):
    """Return the bytes that were live when PGD began."""
    live_bytes_at_scoring = []

    def record_live_bytes(progress):
        if progress.stage == "Scoring":
            live_bytes_at_scoring.append(gpu.live_bytes)

    with gpu.activate():
        compute_protection(
            make_photos(photo_count, 512, 512),
            preset(preset_name, **{"steps": 1} | settings),
            models.drop_unused_encoders(preset(preset_name)),
            device=SIMULATED_RUNTIME,
            on_progress=record_live_bytes,
        )
    return live_bytes_at_scoring[-1]


def assert_estimate_is_tight_upper_bound(cost, activation_bytes):
    assert 0.8 * cost.activation_gib < activation_bytes / GIB < cost.activation_gib


@pytest.mark.parametrize("antithetic", [False, True])
@pytest.mark.parametrize("cost", PGD_PLANS, ids=lambda cost: str(cost.plan))
def test_pgd_plan_estimate_bounds_activations(full_size_models, monkeypatch, cost, antithetic):
    monkeypatch.setattr("haa_engine.protection.optimization.PGD_PLANS", [cost])
    models = replace(full_size_models, protecting_recognizer=full_size_models.recognizer, encoders=None)
    decoder_terms = [term for term in preset().terms if term.needs.denoiser]
    gpu = SimulatedGpu()
    resident_bytes = protect_on_gpu(models, gpu, cost.plan.micro_batch, terms=decoder_terms, antithetic=antithetic)
    (expected_cost,) = add_denoiser_pass([cost]) if antithetic else [cost]
    assert_estimate_is_tight_upper_bound(expected_cost, gpu.peak_bytes - resident_bytes)


@pytest.mark.parametrize("antithetic", [False, True])
@pytest.mark.parametrize("cost", DENOISING_PLANS, ids=lambda cost: str(cost.plan))
def test_denoising_plan_estimate_bounds_activations(full_size_models, monkeypatch, cost, antithetic):
    monkeypatch.setattr("haa_engine.protection.optimization.DENOISING_PLANS", [cost])
    gpu = SimulatedGpu()
    models = replace(full_size_models, encoders=None)
    resident_bytes = protect_on_gpu(
        models, gpu, cost.plan.micro_batch, terms=[term("denoising", antithetic=antithetic)]
    )
    (expected_cost,) = add_denoiser_pass([cost]) if antithetic else [cost]
    assert_estimate_is_tight_upper_bound(expected_cost, gpu.peak_bytes - resident_bytes)


@pytest.mark.parametrize("cost", TRAINING_PLANS, ids=lambda cost: str(cost.plan))
def test_training_plan_estimate_bounds_activations(full_size_models, monkeypatch, cost):
    monkeypatch.setattr("haa_engine.fine_tuning.trainer.TRAINING_PLANS", [cost])
    monkeypatch.setattr("haa_engine.fine_tuning.fine_tuner.encode_photos", lambda *args: [torch.zeros(2, 4, 64, 64)])
    gpu = SimulatedGpu()
    with gpu.activate():
        fine_tuner = FineTuner(full_size_models, SIMULATED_RUNTIME, ignore_progress)
        resident_bytes = gpu.live_bytes
        fine_tuner.fine_tune([], recipe("lora", steps=1, batch=cost.plan.micro_batch), [], 0)
    assert_estimate_is_tight_upper_bound(cost, gpu.peak_bytes - resident_bytes)


@pytest.mark.parametrize("cost", SAMPLING_PLANS, ids=lambda cost: str(cost.plan))
def test_sampling_plan_estimate_bounds_activations(full_size_models, monkeypatch, cost):
    monkeypatch.setattr("haa_engine.fine_tuning.sampling.SAMPLING_PLANS", [cost])
    gpu = SimulatedGpu()
    with gpu.activate():
        model = FineTuner(full_size_models, SIMULATED_RUNTIME, ignore_progress).model
        resident_bytes = gpu.live_bytes
        generate_images(model, Sampling(PROMPTS, cost.plan.micro_batch, sampling_steps=1), 0, "", ignore_progress)
    assert_estimate_is_tight_upper_bound(cost, gpu.peak_bytes - resident_bytes)


@pytest.mark.parametrize(
    ("preset_name", "capacity_gib", "settings"),
    [("standard", 4.5, {}), ("standard", 6, {}), ("paper", 22.5, {"steps": 3, "burst_steps": 1, "surrogate_steps": 1})],
)
def test_protection_fits_without_failed_allocation(full_size_models, preset_name, capacity_gib, settings):
    gpu = SimulatedGpu(capacity_gib * GIB)
    protect_on_gpu(full_size_models, gpu, preset_name=preset_name, **settings)
    assert gpu.out_of_memory_count == 0


def test_eviction_lets_default_recompute_no_network_outside_reward_steps(full_size_models, monkeypatch):
    plans = {}
    run_pass = GradientEstimator._run_pass

    def record_plan(estimator, group, samples, plan):
        if group.needs.denoiser and not group.uses_decoder:
            plans[is_evicting] = plan
        return run_pass(estimator, group, samples, plan)

    monkeypatch.setattr(GradientEstimator, "_run_pass", record_plan)
    method = preset(terms=[term("denoising"), term("image_reward", every=2)], steps=2)
    for is_evicting in (False, True):
        gpu = SimulatedGpu(4.2 * GIB)
        runtime = replace(
            SIMULATED_RUNTIME, speedups=frozenset({"folding", "eviction"} if is_evicting else {"folding"})
        )
        with gpu.activate():
            models = full_size_models.drop_unused_encoders(method)
            compute_protection(make_photos(1, 512, 512), method, models, device=runtime)
        assert gpu.out_of_memory_count == 0
    assert plans[False].checkpoint_stages
    assert plans[True] == MemoryPlan(1, checkpoint_norms=True)


def test_default_attack_fits_in_6_gib(full_size_models):
    gpu = SimulatedGpu(6 * GIB)
    with gpu.activate():
        fine_tuner = FineTuner(full_size_models, SIMULATED_RUNTIME, ignore_progress)
        fine_tuner.fine_tune(make_photos(1, 512, 512), recipe(steps=2), [], 0)
    assert gpu.out_of_memory_count == 0


def test_optimizer_runs_on_cpu_if_its_state_exceeds_vram(models, monkeypatch):
    # The tiny model is counted as if each parameter took a megabyte.
    monkeypatch.setattr(memory, "BYTES_PER_TRAINABLE_PARAMETER", 2**20)
    monkeypatch.setattr("haa_engine.runtime.memory.get_available_ram_bytes", lambda: math.inf)
    original_step = torch.optim.AdamW.step
    gradient_devices = set()

    def record_devices_and_step(optimizer):
        for group in optimizer.param_groups:
            gradient_devices.update(parameter.grad.device.type for parameter in group["params"])
        original_step(optimizer)

    monkeypatch.setattr(torch.optim.AdamW, "step", record_devices_and_step)
    with SimulatedGpu(GIB).activate():
        fine_tuner = FineTuner(models, SIMULATED_RUNTIME, ignore_progress)
        fine_tuner.fine_tune([tiny.create_photo()], recipe("dreambooth", steps=2), [], 0)
    assert gradient_devices == {"cpu"}


def test_protection_recovers_if_gpu_overreports_free_memory(full_size_models):
    gpu = SimulatedGpu(6 * GIB)
    gpu.reported_bytes = 14 * GIB
    protect_on_gpu(full_size_models, gpu, photo_count=2)
    assert gpu.out_of_memory_count == 4


def test_protection_raises_if_no_plan_fits(full_size_models):
    with pytest.raises(InsufficientMemoryError) as raised:
        protect_on_gpu(full_size_models, SimulatedGpu(3.2 * GIB))
    assert raised.value.code is MemoryKind.DEVICE


def test_protection_raises_if_surrogate_fits_in_neither_vram_nor_ram(full_size_models, monkeypatch):
    monkeypatch.setattr("haa_engine.runtime.memory.get_available_ram_bytes", lambda: 8 * GIB)
    with pytest.raises(InsufficientMemoryError) as raised:
        protect_on_gpu(full_size_models, SimulatedGpu(7 * GIB), preset_name="paper", steps=7)
    assert raised.value.code is MemoryKind.DEVICE


class SyncCountingGpu(SimulatedGpu):
    """Counts reads from the device, each of which would synchronise a real GPU."""

    sync_count = 0

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        result = super().__torch_dispatch__(operation, types, args, kwargs)
        is_copy = operation in (torch.ops.aten._to_copy.default, torch.ops.aten._local_scalar_dense.default)
        if is_copy and args[0].is_meta and not getattr(result, "is_meta", False):
            self.sync_count += 1
            if result is True:  # The simulation reads every flag as true, which would repeat an fp16 pass forever.
                return False
        return result


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_pgd_does_not_synchronize_between_metric_reads(full_size_models, monkeypatch, dtype):
    for name in ("CROP", "BLUR", "RESCALE", "JPEG"):  # Every transform runs on every view, so that all are covered.
        monkeypatch.setattr(augmentation, name, getattr(augmentation, name)._replace(probability=1))
    method = preset(
        steps=5, edit_chance=1, image_reward_every=2, face_reward_every=2, identity_weight=0.1, identity_every=2
    )
    method = method.but(latent_distance_every=2)  # Every loss group has had its first pass after two steps.
    gpu = SyncCountingGpu()
    sync_count_by_step = {}

    def record_sync_count(progress):
        if progress.stage == "Protecting":
            sync_count_by_step[progress.done] = gpu.sync_count

    with gpu.activate():
        photos = make_photos(1, 512, 512)
        runtime = replace(SIMULATED_RUNTIME, dtype=dtype)
        compute_protection(photos, method, full_size_models, device=runtime, on_progress=record_sync_count)
    assert sync_count_by_step[1] < sync_count_by_step[2] == sync_count_by_step[4]


def test_out_of_memory_fallback_keeps_results(models, monkeypatch):
    photos = [tiny.create_photo(seed=seed) for seed in range(4)]

    def train_sample_and_protect():
        fine_tuner = FineTuner(models, CPU, ignore_progress)
        weights = fine_tuner.fine_tune(photos, recipe(steps=1, batch=8, learning_rate=1e-2), [], 0)
        sampling = Sampling(PROMPTS, 4, sampling_steps=2)
        images = generate_images(weights.apply_to(fine_tuner.model), sampling, 0, "", ignore_progress)
        return [*images, *(result.photo for result in compute_protection(photos, preset(steps=3), models))]

    original_predict = Denoiser.predict
    large_batch_count = 0

    def fail_on_large_batches(denoiser, noisy_latents, *args):
        """Only the first batch of more than two succeeds, so that a job also fails after partial work."""
        nonlocal large_batch_count
        if len(noisy_latents) > 2:
            large_batch_count += 1
            if large_batch_count > 1:
                raise RuntimeError("cuDNN error: CUDNN_STATUS_ALLOC_FAILED")
        return original_predict(denoiser, noisy_latents, *args)

    expected_images = train_sample_and_protect()
    monkeypatch.setattr(Denoiser, "predict", fail_on_large_batches)
    for expected, actual in zip(expected_images, train_sample_and_protect(), strict=True):
        assert (abs(expected.pixels.astype(int) - actual.pixels) > 1).mean() < 0.01
    assert large_batch_count >= 5


def test_planner_does_not_retry_other_errors():
    planner = MemoryPlanner(PGD_PLANS, CPU, 64)
    with pytest.raises(RuntimeError, match="size"):
        planner.run_with_fallback(lambda plan: torch.ones(2) @ torch.ones(3))
    assert planner.plan == MemoryPlan(4)


@pytest.mark.parametrize(("process_fraction", "expected_bytes"), [(1.0, 62), (0.1, 5)])
def test_get_free_bytes_counts_allocator_cache_and_process_limit(monkeypatch, process_fraction, expected_bytes):
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda device: (60, 80))
    monkeypatch.setattr(torch.cuda, "memory_allocated", lambda device: 3)
    monkeypatch.setattr(torch.cuda, "memory_reserved", lambda device: 5)
    monkeypatch.setattr(torch.cuda, "get_per_process_memory_fraction", lambda device: process_fraction)
    assert memory.get_free_bytes(torch.device("cuda:0")) == expected_bytes
