"""The key that decides whether an earlier output is still valid for a job."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from ..protection.method import Method
from ..runtime.filesystem import get_file_fingerprints
from ..storage.album_cache import load_or_compute_file_sha256
from ..storage.cache_key import compute_cache_key
from .config import SaveOptions
from .legacy_resume_key import compute_legacy_resume_key

# Any change to the key makes every user's albums be protected again, unless ResumeKey still accepts the earlier one.
RESUME_KEY_VERSION = 1


@dataclass(frozen=True)
class ResumeKey:
    """Identifies a job's method, models, seed and save options.

    Attributes:
        value: The key that new records store.
        legacy_value: The key that release 0.5.0 stored for the same job, or None if it could not run that job.
    """

    value: str
    legacy_value: str | None = None

    def matches(self, stored_key: str) -> bool:
        """Return whether a record with this key was written by an equivalent job."""
        return stored_key in (self.value, self.legacy_value)


def compute_resume_key(method: Method, model_paths: Iterable[Path], seed: int, options: SaveOptions) -> ResumeKey:
    """Return a job's key. Models are identified by content, so the key is the same on every machine.

    Raises:
        FileAccessError: A model file cannot be read.
    """
    model_digests = compute_model_digests(model_paths)
    value = compute_cache_key(
        "album_job",
        RESUME_KEY_VERSION,
        method=method.serialize(),
        models=model_digests,
        seed=seed,
        file_format=options.file_format.name,
        quality=options.quality,
        site=options.site.name if options.site else None,
        keep_rights=options.keep_rights,
    )
    return ResumeKey(value, compute_legacy_resume_key(method, model_digests, seed, options))


def compute_model_digests(paths: Iterable[Path]) -> list[str]:
    """Return the SHA-256 of each file, and of each component file of each diffusers directory, in order."""
    files = []
    for path in paths:
        if path.is_dir():
            component_files = (Path(name) for name, *_ in get_file_fingerprints([path]))
            files += [file for file in component_files if not file.parent.name.startswith(".")]
        else:
            files.append(path)
    return [load_or_compute_file_sha256(file) for file in files]
