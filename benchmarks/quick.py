"""CPU time of `quick` for a 12-megapixel photo, relative to its recognisers alone, on random full-size models.

python benchmarks/quick.py
"""

import tempfile
import time
from pathlib import Path

import torch
from random_models import write_face_models
from workload import make_photos, patch_face_detection

from haa_engine import Models, preset
from haa_engine.protection.loaded_models import LoadedModels
from haa_engine.protection.pipeline import compute_protection
from haa_engine.runtime.device import Runtime

TIMED_PASS_COUNT = 10


def measure_recognizer_pass(loaded_models: LoadedModels) -> float:
    """Return the CPU seconds of one forward and backward pass through every recogniser, on one aligned face."""
    aligned_face = torch.rand(1, 3, 112, 112, requires_grad=True)
    start_time = time.process_time()
    for _ in range(TIMED_PASS_COUNT):
        for recognizer in loaded_models.recognizers.values():
            recognizer.embed_aligned_faces(aligned_face)[0, 0].backward()
    return (time.process_time() - start_time) / TIMED_PASS_COUNT


def main() -> None:
    method = preset("quick")
    runtime = Runtime.select("cpu")
    photos = make_photos(1, 4000, 3000)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as directory, patch_face_detection():
        detector, r50, r100 = write_face_models(Path(directory))
        for recognizers in ([r50], [r50, r100]):
            models = Models(detector=detector, protecting_recognizer=recognizers)
            start_time = time.process_time()
            compute_protection(photos, method, models, device=runtime)
            total_seconds = time.process_time() - start_time
            network_seconds = method.step_rule.steps * measure_recognizer_pass(LoadedModels(method, models, runtime))
            names = " and ".join(path.stem for path in recognizers)
            print(
                f"{names}: {total_seconds:.0f} s of CPU time for one face, "
                f"{total_seconds / network_seconds:.2f}x that of the recognisers alone"
            )


if __name__ == "__main__":
    main()
