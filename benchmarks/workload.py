"""The synthetic photos on which speed and memory are measured, and the patches that random weights need."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from unittest.mock import patch

import numpy as np
from PIL import Image

from haa_engine import Box, Face, Method, Models, Photo
from haa_engine.images.photo import Pixels
from haa_engine.models.face.detector import FaceDetector

# Eyes, nose and mouth corners, as fractions of the square around the face.
RELATIVE_LANDMARKS = ((0.38, 0.44), (0.62, 0.44), (0.5, 0.56), (0.4, 0.68), (0.6, 0.68))


def make_photos(count: int, width: int, height: int) -> list[Photo]:
    """Return seeded, upsampled noise, which has both smooth and textured regions."""
    photos = []
    for seed in range(count):
        noise = np.random.default_rng(seed).integers(0, 256, (96, 96, 3), np.uint8)
        photos.append(Photo(np.asarray(Image.fromarray(noise).resize((width, height))), f"{seed}.png"))
    return photos


def make_centered_face(width: int, height: int) -> Face:
    """Return a face that fills a square image like an aligned crop, or is a quarter of any other image's height."""
    side = width if width == height else 0.35 * min(width, height)
    left = (width - side) / 2
    top = (height - side) / 2
    box = Box(left + 0.22 * side, top + 0.15 * side, left + 0.78 * side, top + 0.87 * side)
    return Face(box, 1.0, tuple((left + x * side, top + y * side) for x, y in RELATIVE_LANDMARKS))


def substitute_encoders(method: Method, models: Models) -> tuple[Method, Models]:
    """Give `models.encoders` to the encoder terms. As an override it would add a pass that no preset runs."""
    if not models.encoders:
        return method, models.drop_unused_encoders(method)
    terms = [replace(term, encoders=models.encoders) if term.needs.encoders else term for term in method.terms]
    return method.but(terms=terms), replace(models, encoders=None)


@contextmanager
def patch_face_detection(run_detector: bool = True) -> Iterator[None]:
    """Report one centred face in every image, and skip the checks that random weights would fail.

    Args:
        run_detector: Also run the detector and discard its result, so that its time is measured.
    """
    original_detect = FaceDetector.detect_upright

    def detect_centered_face(detector: FaceDetector, pixels: Pixels) -> list[Face]:
        if run_detector:
            original_detect(detector, pixels)
        return [make_centered_face(pixels.shape[1], pixels.shape[0])]

    with (
        patch.object(FaceDetector, "detect", detect_centered_face),
        patch.object(FaceDetector, "relocate", lambda detector, pixels, face: face),
        patch.object(FaceDetector, "detect_upright", detect_centered_face),
        patch("haa_engine.protection.pipeline.check_checkpoint_denoises", lambda *args: None),
        # Random weights never pass the final check, so every job would take the extra steps of a weak photo.
        patch("haa_engine.protection.strengthening.MAX_EXTRA_STEP_FACTOR", 0),
        patch("haa_engine.evaluation.identity_clusters.IdentityClusters.validate_single_identity", lambda self: None),
    ):
        yield


@contextmanager
def disable_baseline_cache() -> Iterator[None]:
    """Make every verification train its control, and keep the user's cached controls from being evicted."""
    with (
        patch("haa_engine.evaluation.baseline_cache.load_baseline_images", lambda key: None),
        patch("haa_engine.evaluation.baseline_cache.save_baseline_images", lambda key, images: None),
    ):
        yield
