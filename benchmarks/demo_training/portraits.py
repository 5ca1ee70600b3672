"""The demo's training data and samples: portraits cropped from openpeople's synthetic people."""

from collections.abc import Iterator
from importlib.resources import files
from pathlib import Path

import torch
from kornia import augmentation
from torch import Tensor

from haa_engine import Box, Face, Photo, read_photo
from haa_engine.images.geometry import compute_face_window, crop_and_resize
from haa_engine.images.tensors import pixels_to_tensor
from haa_engine.models.face.detector import FaceDetector

IMAGE_SIZE = 64
TRAINING_CROP_SIZE = 96
WINDOW_SCALE = 1.25  # The crop's side over the face's: tight, so that the face gets most of the pixels.
AUGMENTATION_MARGIN = 1.25  # Training crops are this much wider, for the random affine transform.
SAMPLE_PERSON_ID = "P002"  # Held out from training.
SAMPLE_FILE_NAMES = ("amateur_posture.jpg", "amateur_selfie.jpg", "studio_portrait.jpg", "studio_posture.jpg")
AMATEUR_REPEAT_COUNT = 3  # Oversamples the few photos that have a real background.


def get_people_directory() -> Path:
    """Return openpeople's directory, which has one subdirectory per person."""
    return Path(str(files("openpeople"))) / "data" / "curated"


def crop_sample_photos(detector: FaceDetector) -> Iterator[tuple[Photo, Box]]:
    """Yield the demo's sample photos, each with its face box in the crop's coordinates."""
    for number, file_name in enumerate(SAMPLE_FILE_NAMES, 1):
        photo = read_photo(get_people_directory() / SAMPLE_PERSON_ID / "assets" / file_name)
        face = detector.detect(photo.pixels)[0]
        window = compute_face_window(face.box, photo.width, photo.height, WINDOW_SCALE)
        crop = Photo(crop_and_resize(photo.pixels, window, IMAGE_SIZE), f"sample_{number}")
        yield crop, face.box.to_window_coordinates(window, IMAGE_SIZE)


def load_training_portraits(detector: FaceDetector) -> Tensor:
    """Crop every frontal face except the sample person's. Return [portrait, 3, 96, 96] in [0, 1]."""
    portraits = []
    for path in sorted(get_people_directory().glob("*/assets/*.jpg")):
        if path.parents[1].name == SAMPLE_PERSON_ID:
            continue
        photo = read_photo(path)
        repeat_count = AMATEUR_REPEAT_COUNT if "amateur" in path.name else 1
        for face in filter(_is_frontal, detector.detect(photo.pixels)):
            window = compute_face_window(face.box, photo.width, photo.height, WINDOW_SCALE * AUGMENTATION_MARGIN)
            portraits += [pixels_to_tensor(crop_and_resize(photo.pixels, window, TRAINING_CROP_SIZE))] * repeat_count
    return torch.stack(portraits)


def sample_augmented_portraits(portraits: Tensor, count: int, strength: float = 1.0) -> Tensor:
    """Draw portraits with a random affine transform, flip and gamma. Return [count, 3, 64, 64] in [0, 1]."""
    random_affine = augmentation.RandomAffine(
        degrees=4 * strength,
        translate=(0.025 * strength, 0.025 * strength),
        scale=(AUGMENTATION_MARGIN - 0.07 * strength, AUGMENTATION_MARGIN + 0.07 * strength),
        padding_mode="border",
        p=1,
    )
    images = random_affine(portraits[torch.randint(len(portraits), (count,))])
    images = torch.nn.functional.interpolate(images, IMAGE_SIZE, mode="bicubic", antialias=True)
    images = torch.where(torch.rand(count, 1, 1, 1) < 0.5, images, images.flip(3))
    log_gamma = 0.12 * strength * torch.randn(count, 1, 1, 1) + 0.04 * strength * torch.randn(count, 3, 1, 1)
    return images.clamp(0, 1) ** log_gamma.exp()


def _is_frontal(face: Face) -> bool:
    left_eye_x, right_eye_x, nose_x = (x for x, _ in face.landmarks[:3])
    are_eyes_apart = right_eye_x - left_eye_x > 0.35 * face.box.width
    return face.confidence > 0.65 and are_eyes_apart and left_eye_x < nose_x < right_eye_x
