"""FLOPs, memory traffic and peak memory of full-size jobs, counted on a simulated GPU.

    python benchmarks/counts.py [--checkpoint sd15|sd21] [--tables standard paper photos verify]

It needs no GPU and no download, and measures no time.
"""

import math
import tempfile
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from baselines import run_plain_haa, run_plain_verification
from operation_counter import Work, extrapolate_work
from random_models import CHECKPOINTS, write_small_files
from reporting import create_parser, print_table_header, print_table_row
from simulated_gpu import SIMULATED_RUNTIME, SimulatedGpu, patch_weightless_models
from workload import make_photos, substitute_encoders

from haa_engine import Method, Models, Recipe, Sampling, preset, recipe, verify_photos
from haa_engine.fine_tuning.config import PAPER_PROMPTS, RECIPES
from haa_engine.protection.pipeline import compute_protection
from haa_engine.runtime.memory import GIB

TABLES = ("standard", "paper", "photos", "verify")
PHOTOS = make_photos(4, 512, 512)
SMALL_BUDGET_GIB = 6
# What a GPU of 8 or 24 GB has left after its driver and the desktop.
USABLE_GIB_OF_8_GB = 7.0
USABLE_GIB_OF_24_GB = 22.5


class JobCost(NamedTuple):
    work: Work
    peak_bytes: int


def run_simulated(job: Callable[[], object], capacity_gib: float) -> JobCost:
    gpu = SimulatedGpu(capacity_gib * GIB)
    with gpu.activate():
        job()
    return JobCost(gpu.work, gpu.peak_bytes)


def count_protection(protect: Callable[[Method], object], method: Method, capacity_gib: float) -> JobCost:
    peaks = []

    def count_work(short_method: Method) -> Work:
        cost = run_simulated(partial(protect, short_method), capacity_gib)
        peaks.append(cost.peak_bytes)
        return cost.work

    work = extrapolate_work(count_work, method)
    return JobCost(work, max(peaks))


def count_verification(verify: Callable[[Recipe, Sampling], object], attack: str, capacity_gib: float) -> JobCost:
    """Extrapolate from a short job, and from that job with one more training step, sampling step or prompt."""

    def count_job(training_steps: int, sampling: Sampling) -> JobCost:
        return run_simulated(partial(verify, recipe(attack, steps=training_steps), sampling), capacity_gib)

    short_sampling = Sampling(PAPER_PROMPTS[:1], sampling_steps=1)
    short_job = count_job(2, short_sampling)
    per_training_step = count_job(3, short_sampling).work - short_job.work
    per_sampling_step = count_job(2, replace(short_sampling, sampling_steps=2)).work - short_job.work
    per_prompt = count_job(2, replace(short_sampling, prompts=PAPER_PROMPTS[:2])).work - short_job.work
    full_sampling = Sampling()
    prompt_count = len(full_sampling.prompts)
    work = (
        short_job.work
        + per_training_step * (recipe(attack).steps - 2)
        + per_prompt * (prompt_count - 1)
        + per_sampling_step * ((full_sampling.sampling_steps - 1) * prompt_count)
    )
    return JobCost(work, short_job.peak_bytes)


def print_cost_table(jobs: dict[str, Callable[[], JobCost]]) -> None:
    """The first job is the baseline of the ratios."""
    print_table_header(["Job", "TFLOP", "First row over it", "TB moved", "First row over it", "Peak GiB"])
    baseline = None
    for name, count_job in jobs.items():
        work, peak_bytes = count_job()
        baseline = baseline or work
        flop_columns = [f"{work.flop / 1e12:,.0f}", f"{baseline.flop / work.flop:.2f}"]
        traffic_columns = [f"{work.bytes_moved / 1e12:.1f}", f"{baseline.bytes_moved / work.bytes_moved:.2f}"]
        print_table_row([name, *flop_columns, *traffic_columns, f"{peak_bytes / GIB:.1f}"])


def report_protection(models: Models, tables: list[str]) -> None:
    def count_preset(name: str, capacity_gib: float, *extra_speedups: str) -> JobCost:
        method, method_models = substitute_encoders(preset(name), models)
        runtime = replace(SIMULATED_RUNTIME, speedups=SIMULATED_RUNTIME.speedups.union(extra_speedups))
        protect = partial(compute_protection, PHOTOS, models=method_models, device=runtime)
        return count_protection(protect, method, capacity_gib)

    plain_haa = partial(run_plain_haa, PHOTOS, models=models, runtime=SIMULATED_RUNTIME)
    jobs = {"Plain HAA": partial(count_protection, plain_haa, preset("paper"), math.inf)}
    if "standard" in tables:
        jobs[f"`standard`, {SMALL_BUDGET_GIB} GiB"] = partial(count_preset, "standard", SMALL_BUDGET_GIB)
        jobs["The same with `eviction`"] = partial(count_preset, "standard", SMALL_BUDGET_GIB, "eviction")
    if "paper" in tables:
        jobs["`paper`"] = partial(count_preset, "paper", math.inf)
        jobs["`paper`, 24 GB card"] = partial(count_preset, "paper", USABLE_GIB_OF_24_GB)
    print_cost_table(jobs)


def report_large_photos(models: Models) -> None:
    for photo_count in (4, 40):
        photos = make_photos(photo_count, 3464, 3464)
        job = partial(compute_protection, photos, preset(steps=1), models, device=SIMULATED_RUNTIME)
        work, peak_bytes = run_simulated(job, SMALL_BUDGET_GIB)
        print(
            f"\n{photo_count} photos of 12 MP, each view once, in {SMALL_BUDGET_GIB} GiB: "
            f"{work.flop / 1e12:.0f} TFLOP, peak {peak_bytes / GIB:.2f} GiB"
        )


def report_verification(models: Models) -> None:
    verify = partial(verify_photos, PHOTOS, PHOTOS, models=models, allow_unchanged=True, device=SIMULATED_RUNTIME)
    plain_verify = partial(run_plain_verification, PHOTOS, models=models, runtime=SIMULATED_RUNTIME)
    print_cost_table(
        {
            "Plain LoRA test": partial(count_verification, plain_verify, "lora", math.inf),
            "`haa verify --attack lora`, 8 GB card": partial(count_verification, verify, "lora", USABLE_GIB_OF_8_GB),
            "`haa verify`, 8 GB card": partial(count_verification, verify, "realistic", USABLE_GIB_OF_8_GB),
        }
    )
    print()
    sampling = Sampling(PAPER_PROMPTS[:1], samples=1, sampling_steps=1)
    for attack in RECIPES:
        cost = run_simulated(partial(verify, recipe(attack, steps=2, class_images=0), sampling), math.inf)
        print(f"{attack}: peak {cost.peak_bytes / GIB:.1f} GiB with no limit")


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--checkpoint", choices=CHECKPOINTS, default="sd15")
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=TABLES)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        models = write_small_files(Path(directory))
        with patch_weightless_models(models, arguments.checkpoint):
            if "standard" in arguments.tables or "paper" in arguments.tables:
                report_protection(models, arguments.tables)
            if "photos" in arguments.tables:
                report_large_photos(models)
            if "verify" in arguments.tables:
                report_verification(models)


if __name__ == "__main__":
    main()
