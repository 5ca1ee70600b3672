"""The registry of stores: the directories in which the engine keeps data about people.

`haa forget` iterates `STORES`, so a new kind of record or cache must be in one of these directories or get an entry
here. Files that have to be written elsewhere are registered through `private_files`.
"""

from dataclasses import dataclass
from pathlib import Path

import platformdirs

from ..runtime.errors import wrap_errors

APPLICATION_NAME = "haa"


def get_data_directory() -> Path:
    """Return the application's directory in the user data directory. It may not exist yet."""
    return platformdirs.user_data_path(APPLICATION_NAME, appauthor=False)


@dataclass(frozen=True)
class Store:
    """A directory whose whole content belongs to this application.

    Attributes:
        name: The directory's name. It is part of the stored format.
        description: What `haa forget` shows for it.
        in_cache_directory: Whether it is in the user cache directory instead of the user data directory.
    """

    name: str
    description: str
    in_cache_directory: bool = False

    def get_directory(self) -> Path:
        """Return the store's directory without creating it."""
        if self.in_cache_directory:
            return platformdirs.user_cache_path(APPLICATION_NAME, appauthor=False) / self.name
        return get_data_directory() / self.name

    def create_directory(self) -> Path:
        """Create the store's directory, accessible to its owner only, and return it.

        Raises:
            FileAccessError: It cannot be created.
        """
        directory = self.get_directory()
        with wrap_errors(f"Cannot write to {directory}"):
            directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        return directory


ALBUMS = Store("albums", "album records, face crops and embeddings, review pages, previews and held-back photos")
CONTROLS = Store("controls", "forgeries from clean photos, cached for the next verification")
HISTORY = Store("history", "which recogniser protected which photo")
LINEAGE = Store("saved", "which photos are protected, and where their originals are")
CLASS_IMAGES = Store("class_images", "generated images of people", in_cache_directory=True)
PRIVATE_PATHS = Store("elsewhere", "the list of private files in other directories")

STORES = (ALBUMS, CONTROLS, HISTORY, LINEAGE, CLASS_IMAGES, PRIVATE_PATHS)


@dataclass(frozen=True)
class ComfyUIStore:
    """A directory inside a ComfyUI installation whose whole content belongs to the nodes.

    Attributes:
        default_parent: The ComfyUI directory that contains it, unless the user has moved that directory.
        name: The directory's name.
        description: What `haa forget` shows for it.
    """

    default_parent: str
    name: str
    description: str


COMFYUI_SYSTEM_USER = "haa"  # ComfyUI gives it the directory user/__haa.
COMFYUI_UPLOADS_DIRECTORY = "haa_uploads"
COMFYUI_PRIVATE_DIRECTORY = "haa_private"

COMFYUI_STORES = (
    ComfyUIStore(f"user/__{COMFYUI_SYSTEM_USER}", COMFYUI_UPLOADS_DIRECTORY, "photos uploaded to ComfyUI"),
    ComfyUIStore(f"user/__{COMFYUI_SYSTEM_USER}", COMFYUI_PRIVATE_DIRECTORY, "ComfyUI's reports, previews and LoRAs"),
    # Where release 0.5.0 kept them. They are there until the nodes next start.
    ComfyUIStore("input", COMFYUI_UPLOADS_DIRECTORY, "photos uploaded to ComfyUI"),
    ComfyUIStore("output", COMFYUI_PRIVATE_DIRECTORY, "ComfyUI's reports, previews and LoRAs"),
)
