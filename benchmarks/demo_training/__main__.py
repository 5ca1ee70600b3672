"""Train the demo's models on a CPU, and crop its sample photos."""

import argparse
import json
from importlib import metadata
from pathlib import Path

import torch

from haa_engine import Models, Progress, save_photo
from haa_engine.models.face.detector import FaceDetector
from haa_engine.models.loading import load_detector

from .diffusion import train_denoiser, train_vae
from .portraits import crop_sample_photos, load_training_portraits
from .rewards import train_reward_models

VAE_STEP_COUNT = 8000
DENOISER_STEP_COUNT = 7000
PAIR_COUNT = 1500
LOG_INTERVAL = 500


def write_samples(output_directory: Path, detector: FaceDetector) -> None:
    """Write the photos, their face boxes and licence, and the digests that restrict the model to those photos."""
    samples = list(crop_sample_photos(detector))
    sample_directory = output_directory / "samples"
    boxes = {save_photo(photo, sample_directory).name: [round(edge, 1) for edge in box] for photo, box in samples}
    (sample_directory / "faces.json").write_text(json.dumps(boxes) + "\n")
    license_text = metadata.distribution("openpeople").read_text("licenses/LICENSE") or ""
    (output_directory / "LICENSE").write_text(license_text, "utf-8")
    index_path = output_directory / "diffusion" / "model_index.json"
    model_index = json.loads(index_path.read_bytes()) | {"demo_photos": [photo.digest for photo, _ in samples]}
    index_path.write_text(json.dumps(model_index, indent=2) + "\n")


def print_progress(progress: Progress) -> None:
    if progress.done % LOG_INTERVAL == 0:
        print(f"{progress.stage}: {progress.done} of {progress.total}", flush=True)


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output_directory", type=Path, help="must not exist")
    parser.add_argument("--detector", default=Models.detector, help="only locates the faces to crop")
    parser.add_argument("--share", type=float, default=1.0, help="train for this fraction of the default length")
    arguments = parser.parse_args(argv)
    output_directory = arguments.output_directory
    output_directory.mkdir(parents=True)
    detector = load_detector(Models(detector=arguments.detector), torch.device("cpu"))
    portraits = load_training_portraits(detector)
    for train_network, step_count in ((train_vae, VAE_STEP_COUNT), (train_denoiser, DENOISER_STEP_COUNT)):
        torch.manual_seed(0)
        train_network(output_directory / "diffusion", portraits, round(arguments.share * step_count), print_progress)
    torch.manual_seed(0)
    print(train_reward_models(output_directory, portraits, round(arguments.share * PAIR_COUNT), print_progress))
    write_samples(output_directory, detector)


if __name__ == "__main__":
    main()
