"""Input files for `haa benchmark`."""

import sys
from contextlib import contextmanager
from unittest.mock import patch

import yaml

from haa_engine import save_photo
from haa_engine.protection.losses.base import DEFINED_TERM_TYPES

from support import tiny


def write_people(directory, person_count, layout=("photos", "reference")):
    """Write four photos to each person's first subdirectory in `layout`, and one to every other."""
    for person_index in range(person_count):
        for split_index, split_name in enumerate(layout):
            for photo_index in range(4 if split_index == 0 else 1):
                photo = tiny.create_photo(seed=100 * person_index + 10 * split_index + photo_index)
                save_photo(photo, directory / f"person {person_index}" / split_name)
    return directory


def write_yaml(path, content):
    path.write_text(yaml.safe_dump(content))
    return path


def write_term_file(path, class_name="Shift", factor=-1, header=""):
    """Define a term that records the mean brightness, and raises it if `factor` is positive."""
    path.write_text(
        f"{header}\n"
        "from dataclasses import dataclass\n"
        "from haa_engine import Score, Term\n"
        "@dataclass(frozen=True)\n"
        f"class {class_name}(Term):\n"
        "    score = Score('brightness')\n"
        "    def __call__(self, batch):\n"
        f"        return {factor} * batch.record(batch.views.mean((1, 2, 3)))\n"
    )
    return path


@contextmanager
def isolate_term_imports():
    """Restore the term registry and the module search path afterwards."""
    with patch.dict(DEFINED_TERM_TYPES), patch.object(sys, "path", list(sys.path)):
        yield
