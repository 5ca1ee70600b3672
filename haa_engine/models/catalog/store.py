"""The search path for model files, and the download directory."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Self

import platformdirs

from ...runtime.commands import format_haa_command
from ...runtime.errors import FileFormatError, wrap_errors
from ...runtime.filesystem import compute_file_sha256, get_file_fingerprints
from .entries import PACK_DIRECTORY, CatalogEntry, load_catalog

# The top-level directories of a models directory with ComfyUI's layout.
MODEL_KINDS = (
    "checkpoints",
    "diffusers",
    "vae",
    "reward_models",
    "insightface",
    "clip_tokenizer",
    "bert_tokenizer",
    "metrics",
)
# insightface's own packs, into which releases up to 0.5 downloaded single files.
INSIGHTFACE_PACKS = ("buffalo_l", "buffalo_sc")
IN_COMFYUI = PACK_DIRECTORY.parent.name == "custom_nodes"


@dataclass(frozen=True)
class ModelStore:
    """The directories that hold model files.

    Attributes:
        download_directory: Receives downloads, in ComfyUI's layout. It is searched first.
        extra_directories: Further directories to search, by model kind.
    """

    download_directory: Path
    extra_directories: Mapping[str, Sequence[Path]] = field(default_factory=dict)

    @classmethod
    def from_environment(
        cls, host_models_directory: Path | None = None, host_directories: Mapping[str, Sequence[Path]] | None = None
    ) -> Self:
        """Download to HAA_MODELS, else ComfyUI's models directory, else the user's data directory; search all three.

        Args:
            host_models_directory: The models directory of a running ComfyUI, whose options may have moved it.
            host_directories: The search path of a running ComfyUI, by model kind.

        Raises:
            FileFormatError: ComfyUI's extra_model_paths.yaml cannot be parsed.
        """
        comfyui_directory = find_comfyui_directory()
        roots = []
        if os.environ.get("HAA_MODELS"):
            roots.append(Path(os.environ["HAA_MODELS"]).expanduser())
        if host_models_directory:
            roots.append(host_models_directory)
        elif comfyui_directory:
            roots.append(comfyui_directory / "models")
        roots.append(platformdirs.user_data_path("haa", appauthor=False) / "models")

        extra_directories = {
            kind: [*(host_directories or {}).get(kind, ()), *(root / kind for root in roots[1:])]
            for kind in MODEL_KINDS
        }
        if comfyui_directory:
            extra_directories["clip_tokenizer"].append(comfyui_directory / "comfy" / "sd1_tokenizer")
            for kind, directory in _read_extra_model_paths(comfyui_directory):
                extra_directories[kind].append(directory)
        extra_directories["insightface"].append(Path.home() / ".insightface")
        extra_directories["reward_models"].append(Path.home() / ".cache/ImageReward")
        extra_directories["metrics"].append(Path.home() / ".cache/torch/hub/checkpoints")
        return cls(roots[0], extra_directories)

    def list_directories(self, kind: str) -> list[Path]:
        """Return the search path for `kind`, in order of precedence."""
        return list(dict.fromkeys([self.download_directory / kind, *self.extra_directories.get(kind, ())]))

    def list_files(self, kind: str) -> dict[str, Path]:
        """Return all files of `kind` at any depth, by relative POSIX path. An earlier directory takes precedence."""
        files: dict[str, Path] = {}
        for directory in self.list_directories(kind):
            for parent, _, file_names in sorted(os.walk(directory, followlinks=True)):
                for file_name in sorted(file_names):
                    path = Path(parent, file_name)
                    files.setdefault(path.relative_to(directory).as_posix(), path)
        return files

    def find_file(self, entry: CatalogEntry) -> Path | None:
        """Return the first file with one of the entry's file names and, if that name is ambiguous, its hash."""
        paths = self.list_files(entry.kind).values()
        for file_name in (entry.file, *entry.also_named):
            for path in paths:
                if path.name != file_name or not path.is_file():
                    continue
                if not entry.namesakes or _compute_sha256_cached(path, get_file_fingerprints([path])) == entry.sha256:
                    return path
        return None

    def get_download_path(self, entry: CatalogEntry) -> Path:
        """Return the path that a download of `entry` writes."""
        return self.download_directory / entry.folder / entry.file

    def find_incomplete_insightface_packs(self) -> list[Path]:
        """Return the pack directories that hold only catalog files. insightface would never download the rest."""
        catalog_names = {entry.file for entry in load_catalog().values()}
        directories = [self.download_directory / "insightface" / "models" / name for name in INSIGHTFACE_PACKS]
        return [
            directory
            for directory in directories
            if directory.is_dir() and {path.name for path in directory.rglob("*.onnx")} <= catalog_names
        ]


def format_download_command(*names: str) -> str:
    """Return the shell command that downloads the catalog entries `names`."""
    return format_haa_command("download", *names)


def find_comfyui_directory() -> Path | None:
    """Return COMFYUI_PATH, else the ComfyUI installation that contains this node pack, else None."""
    if os.environ.get("COMFYUI_PATH"):
        return Path(os.environ["COMFYUI_PATH"]).expanduser()
    return PACK_DIRECTORY.parents[1] if IN_COMFYUI else None


@cache
def _compute_sha256_cached(path: Path, fingerprint: object) -> str:
    """`fingerprint` is only part of the cache key."""
    return compute_file_sha256(path)


def _read_extra_model_paths(comfyui_directory: Path) -> Iterator[tuple[str, Path]]:
    """Yield the kind and path of each directory that ComfyUI shares with other programs."""
    path = comfyui_directory / "extra_model_paths.yaml"
    if not path.is_file():
        return
    import yaml

    with wrap_errors(f"{path} cannot be read", FileFormatError):
        for section in filter(None, (yaml.safe_load(path.read_bytes()) or {}).values()):
            base_directory = comfyui_directory / Path(os.path.expandvars(section.get("base_path", ""))).expanduser()
            for kind in MODEL_KINDS:
                yield from ((kind, base_directory / line) for line in section.get(kind, "").splitlines() if line)
