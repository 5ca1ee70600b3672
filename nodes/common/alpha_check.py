"""Detection of loaders that drop an alpha channel.

ComfyUI's Load Image and other packs' loaders output the RGB values under a photo's transparent areas. Saving those
would publish what the transparency was hiding.
"""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from PIL import Image

from ..errors import DroppedAlphaError
from ..host.directories import resolve_annotated_path
from ..host.graph import QueuedNode, collect_with_ancestors

PATH_WIDGET_PATTERN = re.compile("image|file|path|folder|dir")
ALPHA_INPUT_PATTERN = re.compile("alpha|mask")


def reject_dropped_alpha(save_node: QueuedNode) -> None:
    """Raise DroppedAlphaError if a node upstream of `save_node` loads a transparent file and its mask is unused.

    An IMAGE tensor does not reveal a dropped channel, so this inspects the files that upstream widgets name.
    """
    nodes = collect_with_ancestors([save_node])
    mask_sources = {
        link.source for node in nodes for name, link in node.links.items() if ALPHA_INPUT_PATTERN.search(name)
    }
    for node in nodes:
        if node.belongs_to_pack or node in mask_sources:
            continue
        for path in _iterate_referenced_files(node):
            if _has_transparent_pixels(path):
                raise DroppedAlphaError(
                    f"{path.name} has transparency, which '{node.title}' drops, so the saved file would expose the "
                    "hidden pixels. Load it with Load Photos, or pass its mask through Join Image with Alpha.",
                    path=path,
                )


def _iterate_referenced_files(node: QueuedNode) -> Iterator[Path]:
    for name, value in node.widget_values.items():
        if PATH_WIDGET_PATTERN.search(name) and isinstance(value, str) and value.strip():
            path = resolve_annotated_path(value)
            # Unlike Path.is_dir in Python 3.12, this does not raise for text that is not a valid path.
            if os.path.isdir(path):  # noqa: PTH112
                yield from sorted(path.iterdir())
            else:
                yield path


def _has_transparent_pixels(path: Path) -> bool:
    with suppress(OSError, ValueError), Image.open(path) as image:
        return image.has_transparency_data and image.convert("RGBA").getchannel("A").getextrema()[0] != 255
    return False
