"""Small albums on disk, and stand-ins for the data of an album job."""

import zlib

import numpy as np
from PIL import Image

from haa_engine import Models
from haa_engine.storage.album_records import AlbumRecord, RecordWarning

from support import synthetic_faces, tiny


def write_photos(directory, *names, seed=0, **options):
    """Write a different tiny photo under each relative path, and return `directory`."""
    for name in names:
        path = directory / name
        path.parent.mkdir(parents=True, exist_ok=True)
        tiny.create_photo(seed=seed + zlib.crc32(name.encode()), **options).to_pil().save(path)
    return directory


def read_files(directory):
    """Return the content of every file under `directory`, by relative path in sorted order."""
    paths = sorted(path for path in directory.rglob("*") if path.is_file())
    return {path.relative_to(directory).as_posix(): path.read_bytes() for path in paths}


def list_files(directory):
    return list(read_files(directory))


def create_album_record(*warning_codes, **fields):
    defaults = {
        "saved_sha256": "saved",
        "saved_pixel_digest": "pixels",
        "original_sha256": "original",
        "original_location": "/album/a.png",
        "resume_key": "key",
        "site": None,
        "summary": "1 face",
        "warnings": [RecordWarning(code=code, message="any text") for code in warning_codes],
    }
    return AlbumRecord(**(defaults | fields))


def create_synthetic_models(directory):
    """Return face models that tell the people of `write_group_photo` apart, and that `quick` fools in a few steps."""
    synthetic_faces.write_detector(directory / "detector.onnx")
    synthetic_faces.write_recognizer(directory / "recognizer.onnx")
    return Models(detector=directory / "detector.onnx", protecting_recognizer=directory / "recognizer.onnx")


def write_group_photo(path, *identities, variant=0):
    """Write the synthetic portraits of `identities` from left to right; with none, an empty wall."""
    portraits = [np.asarray(synthetic_faces.create_portrait(identity, variant)) for identity in identities]
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.hstack(portraits) if portraits else np.full((128, 128, 3), 100 + variant, np.uint8)).save(path)
    return path
