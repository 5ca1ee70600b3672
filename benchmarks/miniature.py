"""The miniature's model files, and the full-size photos of its people."""

from importlib.resources import files
from pathlib import Path

from haa_engine import Models, Photo, read_photo


def get_miniature_models(directory: Path) -> Models:
    """Return the models in the miniature's directory. Its one recogniser is both in the loss and the judge."""
    recognizer = directory / "MobileFaceNet.onnx"
    return Models(
        checkpoint=directory / "diffusion",
        image_reward=directory / "image_reward.safetensors",
        face_reward=directory / "face_reward.safetensors",
        detector=directory / "det_500m.onnx",
        recognizer=recognizer,
        protecting_recognizer=recognizer,
        encoders=[],
        dino=None,
    )


def read_full_size_photos(person_id: str) -> list[Photo]:
    """Read the originals of the miniature's crops from the package openpeople (MIT, Prompt Haus)."""
    directory = Path(str(files("openpeople") / "data" / "curated" / person_id / "assets"))
    return [read_photo(path) for path in sorted(directory.glob("*.jpg")) if "sheet" not in path.name]
