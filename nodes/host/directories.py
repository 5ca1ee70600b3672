"""ComfyUI's model, input and output directories, and the paths that widgets refer to."""

import re
import tempfile
from pathlib import Path

import comfy.utils
import folder_paths

from ...haa_engine.models.catalog.store import MODEL_KINDS, ModelStore
from ...haa_engine.runtime.errors import InvalidArgumentError, wrap_errors
from ...haa_engine.runtime.filesystem import is_inside
from ...haa_engine.storage.registry import COMFYUI_PRIVATE_DIRECTORY, COMFYUI_UPLOADS_DIRECTORY
from ..errors import NoUploadsError, OutputPathEscapeError, ReservedDirectoryError
from .private_paths import resolve_path_alias
from .private_storage import KEY_PATTERN, claim_upload_batch, get_storage_root, prepare_registered_directory


def get_model_store() -> ModelStore:
    """Return a store that searches ComfyUI's model directories, including those of extra_model_paths.yaml."""
    directories_by_kind = {
        kind: [Path(directory) for directory in folder_paths.get_folder_paths(kind)]
        for kind in MODEL_KINDS
        if kind in folder_paths.folder_names_and_paths
    }
    bundled_tokenizer = Path(comfy.utils.__file__).with_name("sd1_tokenizer")
    directories_by_kind.setdefault("clip_tokenizer", []).append(bundled_tokenizer)
    return ModelStore.from_environment(Path(folder_paths.models_dir), directories_by_kind)


def get_output_root() -> Path:
    """Return ComfyUI's output directory, with symbolic links resolved."""
    return Path(folder_paths.get_output_directory()).resolve()


def get_private_directory() -> Path:
    """Return the directory for reports, previews, LoRAs and held-back photos, which may not exist yet."""
    return get_storage_root() / COMFYUI_PRIVATE_DIRECTORY


def prepare_private_directory() -> Path:
    """Create the private directory, register it for `haa forget`, and return it.

    Its location is fixed, so that no workflow can mix these files with protected photos.
    """
    return prepare_registered_directory(get_private_directory())


def get_preview_directory() -> Path:
    """Return the directory for the images of summaries, which may not exist yet. It is emptied at start-up."""
    return get_private_directory() / "summary_images"


def format_private_path(path: Path) -> str:
    """Return a path in the private directory for display, without the server's directories above `user`."""
    return path.relative_to(get_storage_root().parents[1]).as_posix()


def resolve_input_path(text: str, owner_id: str | None) -> Path:
    """Resolve a widget's value: an upload batch, an alias, or a path, by default in ComfyUI's input directory.

    Args:
        text: The value. `haa_uploads/KEY` is the batch that `owner_id` has under that key.
        owner_id: The job's owner.

    Raises:
        InvalidArgumentError: `text` is blank or an unknown alias.
        NoUploadsError: The owner has no photos in that batch.
        ReservedDirectoryError: It is any other path in the private storage, which has every owner's files.
    """
    if not text.strip():
        raise InvalidArgumentError("folder is empty. Upload photos, or enter a folder.", parameter="folder", value=text)
    input_directory = Path(folder_paths.get_input_directory())
    path = input_directory / _parse_path(text, owner_id)
    if path.parent == input_directory / COMFYUI_UPLOADS_DIRECTORY and re.fullmatch(KEY_PATTERN, path.name):
        batch_directory = claim_upload_batch(path.name, owner_id)
        if not any(batch_directory.glob("[!.]*")):
            raise NoUploadsError("This browser has uploaded no photos here. Upload photos, or enter a folder.")
        return batch_directory
    with wrap_errors(f"The folder '{text}' cannot be used"):
        if is_inside(path, get_storage_root()):
            raise ReservedDirectoryError(f"The folder '{text}' is reserved for private files.", value=text)
    return path


def resolve_annotated_path(text: str) -> Path:
    """Resolve a name such as "a.png [output]" as ComfyUI's own loaders do."""
    name, directory = folder_paths.annotated_filepath(text)
    return Path(directory or folder_paths.get_input_directory()) / name


def resolve_output_directory(text: str, owner_id: str | None) -> Path:
    """Resolve a widget's value to a directory inside ComfyUI's output directory, without creating it.

    Raises:
        OutputPathEscapeError: It is outside the output directory. A shared workflow must not write anywhere else.
        ReservedDirectoryError: It is inside the private directory of release 0.5.0, which start-up empties.
        FileAccessError: The operating system rejects the path.
    """
    with wrap_errors(f"The output folder '{text}' cannot be used"):
        output_root = get_output_root()
        directory = (output_root / _parse_path(text, owner_id)).resolve()
        if not directory.is_relative_to(output_root):
            raise OutputPathEscapeError(
                f"The folder '{text}' is outside ComfyUI's output folder. Use a relative path such as 'protected'.",
                value=text,
            )
        if is_inside(directory, output_root / COMFYUI_PRIVATE_DIRECTORY):
            raise ReservedDirectoryError(
                f"The folder '{text}' cannot be used: '{COMFYUI_PRIVATE_DIRECTORY}' is reserved for private reports.",
                value=text,
            )
    return directory


def validate_writable(directory: Path) -> None:
    """Raise FileAccessError unless `directory` can be created and written to.

    The test runs in a temporary directory and leaves nothing behind, because a later check may still reject the job.
    """
    with wrap_errors(f"Cannot write to {directory}"):
        existing_ancestor = next(path for path in (directory, *directory.parents) if path.exists())
        with tempfile.TemporaryDirectory(prefix=".", dir=existing_ancestor) as temporary_directory:
            (temporary_directory / directory.relative_to(existing_ancestor)).mkdir(parents=True, exist_ok=True)


def _parse_path(text: str, owner_id: str | None) -> Path:
    path_text = resolve_path_alias(text.strip(), owner_id)
    return Path(path_text.strip().strip('"')).expanduser()  # "Copy as path" on Windows adds the quotes.
