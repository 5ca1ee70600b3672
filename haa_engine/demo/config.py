"""The demo's models, sample photos and settings. Importing this module does not import torch."""

import json
from pathlib import Path

from ..fine_tuning.config import Recipe, Sampling, recipe
from ..images.geometry import Box
from ..images.photo import Photo
from ..models.facade import Models
from ..models.face.detection import Face
from ..protection.presets import preset

DEMO_FILES_DIRECTORY = Path(__file__).with_name("files")

# A model this small needs a larger budget and a far higher learning rate than Stable Diffusion.
METHOD = preset("paper", budget_levels=16, redetect_faces=False)
RECIPE = recipe("dreambooth", steps=300, learning_rate=5e-4, class_images=0)
SAMPLING = Sampling((Recipe.prompt,), samples=12, guidance=1, sampling_steps=20)


def get_demo_models() -> Models:
    """Return the bundled diffusion and reward models, with no detector, recogniser or DINO."""
    return Models(
        checkpoint=DEMO_FILES_DIRECTORY / "diffusion",
        image_reward=DEMO_FILES_DIRECTORY / "image_reward" / "reward.safetensors",
        face_reward=DEMO_FILES_DIRECTORY / "face_reward" / "reward.safetensors",
        detector=None,
        recognizer=None,
        dino=None,
    )


def load_sample_photos() -> tuple[list[Photo], list[list[Face]]]:
    """Read the four 64x64 sample photos.

    Returns:
        The photos, and for each a list with its one face. The boxes are stored, so no detector is needed.
    """
    # Deferred: the node pack imports this module at startup, and the image decoders are slow to import.
    from ..images.io.reader import read_photos

    sample_directory = DEMO_FILES_DIRECTORY / "samples"
    boxes_by_file_name = json.loads((sample_directory / "faces.json").read_bytes())
    photos = read_photos(sample_directory / file_name for file_name in boxes_by_file_name)
    faces = [[Face(Box(*box), confidence=1.0)] for box in boxes_by_file_name.values()]
    return photos, faces
