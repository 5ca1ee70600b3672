"""Time and peak memory of the engine and of plain PyTorch, on full-size models with random weights.

    python benchmarks/speed.py [--checkpoint sd15|sd21] [--tables protect speedups photos verify]

Nothing is downloaded. Each time covers a whole call: copying the models to the device, warm-up and face detection.
Reading the models from disk is excluded on both sides.
"""

import os

# ComfyUI's allocator. torch reads the variable on import.
os.environ.setdefault("PYTORCH_CUDA_ALLOC_CONF", "backend:cudaMallocAsync")

import gc
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple

import torch
from baselines import run_plain_haa, run_plain_verification
from miniature import get_miniature_models
from operation_counter import OperationCounter, Work, extrapolate_work
from random_models import CHECKPOINTS, write_models
from reporting import create_parser, print_table_header, print_table_row
from workload import disable_baseline_cache, make_photos, patch_face_detection, substitute_encoders

from haa_engine import Method, Models, Photo, Recipe, Sampling, preset, recipe, verify_photos
from haa_engine.models.loading import load_diffusion
from haa_engine.protection.loaded_models import LoadedModels
from haa_engine.protection.pipeline import compute_protection
from haa_engine.runtime.device import Runtime
from haa_engine.runtime.memory import GIB

PROTECTION_LIMIT_GIB = 6
VERIFICATION_LIMIT_GIB = 7
TABLES = ("protect", "speedups", "photos", "verify")


@dataclass(frozen=True)
class TimedJob:
    """A table row. `memory_limit_gib` applies only on CUDA; `count_flop` adds the column of the compute floor."""

    name: str
    run: Callable[[], object]
    memory_limit_gib: float | None = None
    count_flop: Callable[[], float] | None = None


class Timing(NamedTuple):
    seconds: float
    peak_gib: float | None  # Of GPU memory; None on other devices.


@dataclass(frozen=True)
class SpeedBenchmark:
    """Times jobs on one device. Every schedule is shortened to `schedule_fraction` of its steps."""

    models: Models
    runtime: Runtime
    schedule_fraction: float

    @property
    def is_cuda(self) -> bool:
        return self.runtime.device.type == "cuda"

    def scale_steps(self, step_count: int) -> int:
        return max(2, round(step_count * self.schedule_fraction))

    def get_method(self, preset_name: str) -> Method:
        return preset(preset_name, steps=self.scale_steps(preset(preset_name).step_rule.steps))

    def run_protection(self, photos: list[Photo], method: Method) -> None:
        """Protect `photos`, and fail if a scored term never ran, which would make the time too good."""
        notes: list[str] = []
        compute_protection(
            photos,
            *substitute_encoders(method, self.models),
            device=self.runtime,
            on_progress=lambda progress: notes.append(progress.note),
        )
        labels = [term.score.label for term in method.active_terms if term.score]
        missing_labels = [label for label in labels if not any(label in note for note in notes)]
        assert not missing_labels, f"No step reported these scores: {missing_labels}"

    def count_flop(self, protect: Callable[[Method], object], method: Method) -> float:
        def count_work(short_method: Method) -> Work:
            with OperationCounter(self.runtime.device.type) as counter:
                protect(short_method)
            return counter.work

        return extrapolate_work(count_work, method).flop

    @cached_property
    def peak_flop_per_second(self) -> float:
        """The device's throughput on large matrix products: the best of three runs."""
        size = 8192 if self.is_cuda else 1024
        product_count = 10
        matrix = torch.randn(size, size, device=self.runtime.device, dtype=self.runtime.dtype)
        timings = [self.time_job(lambda: [matrix @ matrix for _ in range(product_count)]) for _ in range(3)]
        return product_count * 2 * size**3 / min(timing.seconds for timing in timings)

    def time_job(self, run: Callable[[], object], memory_limit_gib: float | None = None) -> Timing:
        gc.collect()
        if self.is_cuda:
            torch.cuda.empty_cache()
            torch.cuda.reset_peak_memory_stats()
            fraction = memory_limit_gib * GIB / torch.cuda.mem_get_info()[1] if memory_limit_gib else 1.0
            torch.cuda.set_per_process_memory_fraction(fraction)
        start_time = time.perf_counter()
        run()
        if self.is_cuda:
            torch.cuda.synchronize()
            torch.cuda.set_per_process_memory_fraction(1.0)
        seconds = time.perf_counter() - start_time
        return Timing(seconds, torch.cuda.max_memory_allocated() / GIB if self.is_cuda else None)

    def print_timing_table(self, jobs: Sequence[TimedJob]) -> None:
        """The first job is the baseline. It runs last, so that the process's warm-up counts against the engine."""
        baseline, *other_jobs = jobs
        timings = {job.name: self.time_job(job.run, job.memory_limit_gib) for job in [*other_jobs, baseline]}
        print_table_header(["Job", "Seconds", "First row over it", "Peak GiB", "Floor over time"])
        for job in jobs:
            seconds, peak_gib = timings[job.name]
            speedup = timings[baseline.name].seconds / seconds
            peak = "not measured" if peak_gib is None else f"{peak_gib:.1f}"
            utilization = f"{job.count_flop() / self.peak_flop_per_second / seconds:.0%}" if job.count_flop else ""
            print_table_row([job.name, f"{seconds:.1f}", f"{speedup:.2f}", peak, utilization])


def report_protection(benchmark: SpeedBenchmark, photos: list[Photo]) -> None:
    def create_job(name: str, protect: Callable[[Method], object], method: Method) -> TimedJob:
        return TimedJob(name, partial(protect, method), count_flop=partial(benchmark.count_flop, protect, method))

    paper = benchmark.get_method("paper")
    standard = benchmark.get_method("standard")
    run_engine = partial(benchmark.run_protection, photos)
    run_plain = partial(run_plain_haa, photos, models=benchmark.models, runtime=benchmark.runtime)
    jobs = [
        create_job("Plain HAA", run_plain, paper),
        create_job("`standard`", run_engine, standard),
        create_job("`paper`", run_engine, paper),
    ]
    if benchmark.is_cuda:
        name = f"`standard`, {PROTECTION_LIMIT_GIB} GiB"
        jobs.append(TimedJob(name, partial(run_engine, standard), PROTECTION_LIMIT_GIB))
    benchmark.print_timing_table(jobs)


def report_speedups(benchmark: SpeedBenchmark, photos: list[Photo]) -> None:
    enabled = benchmark.runtime.speedups
    variants = {"All speed-ups": enabled, "None": frozenset()}
    variants |= {f"Without `{name}`": enabled - {name} for name in sorted(enabled)}
    method = benchmark.get_method("standard")
    jobs = []
    for name, speedups in variants.items():
        variant = replace(benchmark, runtime=replace(benchmark.runtime, speedups=speedups))
        variant.run_protection(photos, method.but(steps=2))  # Excludes compilation and kernel selection.
        jobs.append(TimedJob(name, partial(variant.run_protection, photos, method)))
    benchmark.print_timing_table(jobs)


def report_large_photos(benchmark: SpeedBenchmark) -> None:
    photos = make_photos(40, 4000, 3000)
    protect = partial(benchmark.run_protection, method=benchmark.get_method("standard"))
    jobs = [TimedJob(f"{count} photos of 12 MP", partial(protect, photos[:count])) for count in (40, 4)]
    benchmark.print_timing_table(jobs)


def report_verification(benchmark: SpeedBenchmark, photos: list[Photo]) -> None:
    lora = recipe("lora", steps=benchmark.scale_steps(Recipe.steps))
    sampling = Sampling(sampling_steps=benchmark.scale_steps(Sampling.sampling_steps))
    run_plain = partial(run_plain_verification, photos, lora, sampling, benchmark.models, benchmark.runtime)
    run_engine = partial(
        verify_photos, photos, photos, lora, sampling, benchmark.models, allow_unchanged=True, device=benchmark.runtime
    )
    jobs = [
        TimedJob("Plain LoRA test", run_plain),
        TimedJob("`haa verify --attack lora`", run_engine, VERIFICATION_LIMIT_GIB),
    ]
    with disable_baseline_cache():
        benchmark.print_timing_table(jobs)


def report_tables(benchmark: SpeedBenchmark, tables: Sequence[str]) -> None:
    """Print those of `TABLES` that `tables` names."""
    runtime = benchmark.runtime
    image_size = load_diffusion(benchmark.models).image_size
    LoadedModels(preset(), benchmark.models, runtime)  # Fills the loaders' caches.
    photos = make_photos(4, image_size, image_size)
    step_counts = " and ".join(str(benchmark.get_method(name).step_rule.steps) for name in ("paper", "standard"))
    print(f"{runtime}, speed-ups {sorted(runtime.speedups)}, {image_size} pixels, {step_counts} steps")
    with patch_face_detection():
        if "protect" in tables:
            report_protection(benchmark, photos)
        if "speedups" in tables:
            report_speedups(benchmark, photos)
        if "photos" in tables:
            report_large_photos(benchmark)
        if "verify" in tables:
            report_verification(benchmark, photos)


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--checkpoint", choices=CHECKPOINTS, nargs="+", default=list(CHECKPOINTS))
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=TABLES)
    parser.add_argument("--size", type=int, default=512, help="the image size in pixels")
    parser.add_argument("--share", type=float, default=1.0, help="run only this fraction of every schedule's steps")
    parser.add_argument("--bf16", action="store_true", help="use bfloat16 even on a CPU")
    parser.add_argument("--miniature", type=Path, help="time the small models in this directory instead")
    arguments = parser.parse_args()
    runtime = Runtime.select()
    if arguments.bf16:
        runtime = replace(runtime, dtype=torch.bfloat16)
    if arguments.miniature:
        print(arguments.miniature.name)
        models = get_miniature_models(arguments.miniature)
        report_tables(SpeedBenchmark(models, runtime, arguments.share), arguments.tables)
        return
    for checkpoint in arguments.checkpoint:
        print(checkpoint)
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as directory:
            models = write_models(Path(directory), checkpoint, arguments.size)
            report_tables(SpeedBenchmark(models, runtime, arguments.share), arguments.tables)


if __name__ == "__main__":
    main()
