"""The root of the pack's private files, and each owner's uploads in it.

The root is a system user directory, which ComfyUI neither serves over HTTP nor indexes for its asset gallery.
"""

from contextlib import suppress
from pathlib import Path

import folder_paths

from ...haa_engine.runtime.errors import wrap_errors
from ...haa_engine.runtime.filesystem import prepare_output_directory
from ...haa_engine.storage.private_files import register_private_path
from ...haa_engine.storage.registry import COMFYUI_SYSTEM_USER, COMFYUI_UPLOADS_DIRECTORY

KEY_PATTERN = "[0-9a-f]{32}"
THUMBNAILS_DIRECTORY = ".thumbnails"


def get_storage_root() -> Path:
    """Return the directory that contains all of this pack's private files, which may not exist yet."""
    return Path(folder_paths.get_system_user_directory(COMFYUI_SYSTEM_USER))


def get_uploads_directory(owner_id: str | None) -> Path:
    """Return the directory for an owner's uploads and path aliases, which may not exist yet."""
    unowned_directory = get_storage_root() / COMFYUI_UPLOADS_DIRECTORY
    return unowned_directory / f"owner-{owner_id}" if owner_id else unowned_directory


def prepare_uploads_directory(owner_id: str | None) -> Path:
    """Create an owner's uploads directory, register it for `haa forget`, and return it."""
    prepare_registered_directory(get_uploads_directory(None))
    prepare_output_directory(get_uploads_directory(owner_id))
    return get_uploads_directory(owner_id)


def claim_upload_batch(batch_key: str, owner_id: str | None) -> Path:
    """Return the directory of an owner's batch, after `claim_unowned_path` for its photos and thumbnails."""
    claim_unowned_path(Path(THUMBNAILS_DIRECTORY, batch_key), owner_id)
    return claim_unowned_path(Path(batch_key), owner_id)


def claim_unowned_path(relative_path: Path, owner_id: str | None) -> Path:
    """Return `relative_path` in an owner's uploads directory, after moving an unowned entry of that name there.

    Release 0.5.0 recorded no owners, so what it stored belongs to the first browser that refers to it.

    Raises:
        FileAccessError: The entry cannot be moved.
    """
    unowned_path = get_uploads_directory(None) / relative_path
    owned_path = get_uploads_directory(owner_id) / relative_path
    if unowned_path.exists() and not owned_path.exists():
        # A concurrent request may have moved it since the check.
        with wrap_errors("Cannot move the stored uploads"), suppress(FileNotFoundError):
            owned_path.parent.mkdir(parents=True, exist_ok=True)
            unowned_path.rename(owned_path)
    return owned_path


def prepare_registered_directory(directory: Path) -> Path:
    """Create a direct child of the storage root, register it for `haa forget`, and return it."""
    prepare_output_directory(directory)
    register_private_path(directory)
    return directory
