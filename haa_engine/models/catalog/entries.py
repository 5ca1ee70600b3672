"""The entries of models.json."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from ..errors import UnknownModelError

HUB_URL = "https://huggingface.co"
PACK_DIRECTORY = Path(__file__).absolute().parents[3]


@dataclass(frozen=True)
class CatalogEntry:
    """One downloadable file. The field names are the keys of models.json.

    Attributes:
        name: The name by which users choose it.
        role: A description for users.
        file: The file name.
        folder: The download directory, relative to a models directory with ComfyUI's layout.
        url: The source.
        size: The size in bytes, if known.
        sha256: The hex digest, if known.
        licence: The licence of the weights.
        default: Whether `haa download` without arguments includes it.
        also_named: Other file names of the same model.
        namesakes: Whether other models are published under the same file name, so that only `sha256` identifies it.
        archive_sha256: If `url` is a zip archive that contains the file, the digest of the archive.
    """

    name: str
    role: str
    file: str
    folder: str
    url: str
    size: int | None
    sha256: str | None
    licence: str
    default: bool
    also_named: Sequence[str] = ()
    namesakes: bool = False
    archive_sha256: str | None = None

    @property
    def kind(self) -> str:
        """ComfyUI's name for the top-level model directory."""
        return self.folder.partition("/")[0]

    @property
    def label(self) -> str:
        """The file name, with the size if known."""
        return f"{self.file} ({format_byte_count(self.size)})" if self.size else self.file


# The path of a file on disk, or the catalog entry of a file that has not been downloaded.
ModelFile = Path | CatalogEntry


@cache
def load_catalog() -> dict[str, CatalogEntry]:
    """Return all entries by name. A wheel has models.json inside the package; a clone has it at the top level."""
    wheel_path = Path(__file__).parents[1] / "models.json"
    path = wheel_path if wheel_path.is_file() else PACK_DIRECTORY / "models.json"
    return {name: CatalogEntry(name, **values) for name, values in json.loads(path.read_bytes()).items()}


def get_entry(name: str) -> CatalogEntry:
    """Return the entry `name`.

    Raises:
        UnknownModelError: The catalog has no such entry.
    """
    catalog = load_catalog()
    if name not in catalog:
        raise UnknownModelError(f"Unknown model '{name}'. Choose from: {', '.join(catalog)}.", name=name)
    return catalog[name]


def select_missing_entries(files: Iterable[ModelFile]) -> list[CatalogEntry]:
    """Return the catalog entries among `files`, without duplicates."""
    return list({file.name: file for file in files if isinstance(file, CatalogEntry)}.values())


def format_byte_count(byte_count: int) -> str:
    """Return a size in decimal gigabytes or megabytes, with one decimal."""
    return f"{byte_count / 1e9:.1f} GB" if byte_count >= 1e9 else f"{byte_count / 1e6:.1f} MB"
