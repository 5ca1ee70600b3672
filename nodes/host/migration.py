"""Start-up maintenance: moving the private files of release 0.5.0 out of the directories that ComfyUI indexes."""

import asyncio
import logging
import os
import shutil
from collections.abc import Callable
from importlib import import_module
from pathlib import Path

import folder_paths
from server import PromptServer

from ...haa_engine.runtime.errors import HaaError
from ...haa_engine.runtime.filesystem import generate_numbered_names
from ...haa_engine.storage.private_files import delete_private_file
from ...haa_engine.storage.registry import COMFYUI_PRIVATE_DIRECTORY, COMFYUI_UPLOADS_DIRECTORY
from .directories import get_output_root, get_preview_directory, prepare_private_directory
from .private_storage import prepare_uploads_directory

logger = logging.getLogger(__name__)


def migrate_private_storage() -> None:
    """Move the legacy directories, and delete the images of the previous process's summaries.

    A failure is logged instead of raised, because it would unload the whole pack. The next start tries again.
    """
    shutil.rmtree(get_preview_directory(), ignore_errors=True)
    for legacy_directory, prepare_destination in _list_legacy_directories().items():
        try:
            if legacy_directory.is_dir():
                _merge_directory(legacy_directory, prepare_destination())
        except (OSError, HaaError) as error:
            logger.warning("Cannot move %s, so ComfyUI's gallery may still show its files: %s", legacy_directory, error)
    # ComfyUI opens its database after it has loaded the packs, and before it starts the web application.
    PromptServer.instance.app.on_startup.append(_delete_legacy_assets)


def _list_legacy_directories() -> dict[Path, Callable[[], Path]]:
    """Return, for each legacy directory, the function that creates its successor."""
    return {
        Path(folder_paths.get_input_directory(), COMFYUI_UPLOADS_DIRECTORY): lambda: prepare_uploads_directory(None),
        # Files were registered under the resolved path, and ComfyUI indexes them under the configured one.
        get_output_root() / COMFYUI_PRIVATE_DIRECTORY: prepare_private_directory,
        Path(folder_paths.get_output_directory(), COMFYUI_PRIVATE_DIRECTORY): prepare_private_directory,
    }


def _merge_directory(source: Path, destination: Path) -> None:
    """Move the content of `source` into `destination`, and remove `source`. A name in use gets a number."""
    for child in sorted(source.iterdir()):
        if child.is_dir() and not child.is_symlink():
            (destination / child.name).mkdir(exist_ok=True)
            _merge_directory(child, destination / child.name)
        else:
            candidates = (destination / name for name in generate_numbered_names(child.stem, child.suffix))
            shutil.move(child, next(path for path in candidates if not os.path.lexists(path)))
            delete_private_file(child)  # Its registration, which `haa forget` would report as unreachable.
    if source.is_symlink():
        source.unlink()
    else:
        source.rmdir()


async def _delete_legacy_assets(application: object) -> None:
    try:
        await asyncio.to_thread(_delete_asset_rows, list(_list_legacy_directories()))
    except ImportError:
        logger.debug("This ComfyUI version has no asset database with a known schema.")
    except Exception:  # These are ComfyUI's internals, and an error here would stop its server.
        logger.exception("Cannot delete the names of private files from ComfyUI's asset database.")


def _delete_asset_rows(directories: list[Path]) -> None:
    """ComfyUI only marks the row of a vanished file as missing, which keeps its name and path for good."""
    database = import_module("app.database.db")
    if not database.can_create_session():
        return
    asset_management = import_module("app.assets.services.asset_management")
    is_under_prefix = import_module("app.assets.helpers").sql_path_under_prefix
    content_type = import_module("app.assets.database.models").AssetContent
    for directory in directories:
        condition = is_under_prefix(content_type.path, os.path.abspath(directory))  # noqa: PTH100  # As ComfyUI does.
        with database.create_session() as session:
            contents = session.query(content_type).filter(condition)
            record_ids = [record.id for content in contents for record in content.records]
        for record_id in record_ids:
            asset_management.delete_asset_reference(record_id)  # Also deletes the record's thumbnail.
        with database.create_session() as session:
            session.query(content_type).filter(condition).delete(synchronize_session=False)
            session.commit()
