"""The cache of generated class images for prior preservation. The caller puts the format version in the key."""

from pathlib import Path

from ..runtime.filesystem import replace_file
from .registry import CLASS_IMAGES

KEY_LENGTH = 16


def get_class_image_path(key: str, index: int) -> Path:
    """Return the path of one image of the set with a key from `compute_cache_key`. The file may not exist."""
    return CLASS_IMAGES.get_directory() / key[:KEY_LENGTH] / f"{index}.png"


def save_class_image(key: str, index: int, png_bytes: bytes) -> Path:
    """Store one image atomically, and return its path.

    Raises:
        FileAccessError: The file cannot be written.
    """
    CLASS_IMAGES.create_directory()
    return replace_file(get_class_image_path(key, index), png_bytes)
