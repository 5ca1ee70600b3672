"""The dataset of an experiment: one subdirectory per person."""

from dataclasses import dataclass
from pathlib import Path

from ..images.io.discovery import find_photos, list_subdirectories
from .errors import DatasetError

TRAINING_PHOTO_COUNT = 4  # For a person whose photos are not split into subdirectories.
# The reference subdirectories of each training subdirectory. The second entry is Anti-DreamBooth's split.
SPLIT_LAYOUTS = {"photos": ("reference",), "set_B": ("set_A", "set_C")}


@dataclass(frozen=True)
class Person:
    """One identity: `photos` are protected and trained on, and generated images are compared with `reference`."""

    name: str
    photos: list[Path]
    reference: list[Path]


def find_people(directory: Path) -> list[Person]:
    """List one person per subdirectory. A person with no reference photos is compared with the training photos.

    Raises:
        DatasetError: `directory` has no subdirectories.
        ImageError: A person has no photos.
    """
    person_directories = list_subdirectories(directory)
    if not person_directories:
        raise DatasetError(f"{directory} must contain one subdirectory for each person.", path=directory)
    return [_find_person(person_directory) for person_directory in person_directories]


def _find_person(directory: Path) -> Person:
    for training_name, reference_names in SPLIT_LAYOUTS.items():
        if (directory / training_name).is_dir():
            photos = find_photos([directory / training_name]).files
            reference_directories = [directory / name for name in reference_names if (directory / name).is_dir()]
            reference = find_photos(reference_directories).files if reference_directories else photos
            return Person(directory.name, photos, reference)
    paths = find_photos([directory]).files
    return Person(directory.name, paths[:TRAINING_PHOTO_COUNT], paths[TRAINING_PHOTO_COUNT:] or paths)
