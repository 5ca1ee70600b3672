"""Finds the file of one of ComfyUI's own VAEs. The engine reads it again, because the stock object has no gradient."""

from pathlib import Path
from typing import Any

import folder_paths

from ...haa_engine.models.errors import UnsupportedModelError
from .graph import Link
from .prompt_queue import get_running_node

VAE_INPUT_NAME = "vae"
# By a stock loader's node type and the index of its VAE output: the model kind, and the widget with the file name.
STOCK_LOADERS = {("VAELoader", 0): ("vae", "vae_name"), ("CheckpointLoaderSimple", 2): ("checkpoints", "ckpt_name")}


def find_linked_vae_file(link: Link) -> Path | None:
    """Return the file that `link` loads, if it comes straight from a stock loader and that is known in advance."""
    loader = STOCK_LOADERS.get((link.source.node_type, link.output_index))
    if loader is None:
        return None
    kind, widget_name = loader
    file_name = link.source.widget_values.get(widget_name)
    path = folder_paths.get_full_path(kind, file_name) if file_name else None
    return Path(path) if path else None


def get_vae_file(vae: Any) -> Path:
    """Return the file of `vae`, which is the input `VAE_INPUT_NAME` of the running node.

    Raises:
        UnsupportedModelError: `vae` was not loaded from a single file.
    """
    # Recent releases record the loader's function and its arguments, the first of which is the path.
    if loader_call := getattr(getattr(vae, "patcher", None), "cached_patcher_init", None):
        return Path(loader_call[1][0])
    link = get_running_node().links.get(VAE_INPUT_NAME)
    if link and (path := find_linked_vae_file(link)):
        return path
    raise UnsupportedModelError(
        "The input vae has no single file to read. Connect it straight to Load VAE or Load Checkpoint, and choose "
        "a full autoencoder, not a preview one such as taesd.",
        parameter=VAE_INPUT_NAME,
    )
