"""Contact sheets, image grids, and the before-and-after view of a perturbation."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageChops, ImageDraw, ImageFont, ImageOps

from ..runtime.settings import Setting
from .errors import ImageError, ImageErrorCode
from .geometry import Box, fit_square
from .photo import Photo, Pixels

# Lengths are in pixels.
MARGIN = 16
LINE_HEIGHT = 32
CAPTION_FONT_SIZE = 22
FOOTER_FONT_SIZE = 18
PANEL_SIZE = 512
SEARCH_CELL_SIZE = PANEL_SIZE // 2
BACKGROUND_COLOR = (32, 32, 36)
TEXT_COLOR = (240, 240, 240)
MID_GRAY = 128
AMPLIFY = Setting(8, "The factor by which the change is amplified. Gray means no change.", 1, 127)


class Panel(NamedTuple):
    """One captioned image of a contact sheet."""

    caption: str
    image: Image.Image


def render_grid(images: Sequence[Pixels], column_count: int, scale: int) -> Image.Image:
    """Tile square images of equal size in row-major order, each enlarged by the factor `scale`."""
    side = images[0].shape[0] * scale
    row_count = math.ceil(len(images) / column_count)
    canvas = Image.new("RGB", (column_count * side, row_count * side), BACKGROUND_COLOR)
    for index, pixels in enumerate(images):
        row, column = divmod(index, column_count)
        canvas.paste(Image.fromarray(pixels).resize((side, side)), (column * side, row * side))
    return canvas


def render_contact_sheet(rows: Sequence[Sequence[Panel]], footer: str = "") -> Image.Image:
    """Lay out non-empty `rows` of panels at their own sizes, with an optional line of text below."""
    column_width = MARGIN + max(panel.image.width for row in rows for panel in row)
    row_heights = [LINE_HEIGHT + max(panel.image.height for panel in row) + MARGIN for row in rows]
    footer_height = LINE_HEIGHT if footer else 0
    size = MARGIN + column_width * max(map(len, rows)), MARGIN + sum(row_heights) + footer_height
    canvas = Image.new("RGB", size, BACKGROUND_COLOR)
    draw = ImageDraw.Draw(canvas)
    caption_font = ImageFont.load_default(CAPTION_FONT_SIZE)
    top = MARGIN
    for row, row_height in zip(rows, row_heights, strict=True):
        for column, panel in enumerate(row):
            left = MARGIN + column * column_width
            draw.text((left, top), panel.caption, TEXT_COLOR, caption_font)
            canvas.paste(panel.image, (left, top + LINE_HEIGHT))
        top += row_height
    draw.text((MARGIN, top), footer, TEXT_COLOR, ImageFont.load_default(FOOTER_FONT_SIZE))
    return canvas


def render_comparison(clean: Photo, protected: Photo, amplify: int = AMPLIFY.default) -> Image.Image:
    """Render the two photos and `128 + amplify * (protected - clean)` side by side.

    Downscaling hides the perturbation, so a photo larger than `PANEL_SIZE` gets a second row that shows its most
    perturbed region at full resolution.

    Raises:
        InvalidArgumentError: If `amplify` is out of range.
        ImageError: If the photos differ in size.
    """
    AMPLIFY.validate("amplify", amplify)
    if clean.pixels.shape != protected.pixels.shape:
        raise ImageError(
            f"The clean photo ({clean.width} x {clean.height}) and the protected photo "
            f"({protected.width} x {protected.height}) must have the same size to be compared.",
            code=ImageErrorCode.SIZE_MISMATCH,
        )
    before = clean.to_pil()
    after = protected.to_pil()
    panels = [
        Panel("Before", before),
        Panel("After", after),
        Panel(f"The change, times {amplify}", ImageChops.subtract(after, before, 1 / amplify, MID_GRAY)),
    ]
    is_downscaled = max(before.size) > PANEL_SIZE
    resampling = Image.Resampling.BOX if is_downscaled else Image.Resampling.NEAREST
    panel_size = PANEL_SIZE, PANEL_SIZE
    rows = [[Panel(caption, ImageOps.contain(image, panel_size, resampling)) for caption, image in panels]]
    if is_downscaled:
        window = _find_most_changed_window(before, after)
        rows.append([Panel(f"{caption}, at full size", image.crop(window)) for caption, image in panels])
    return render_contact_sheet(rows)


def _find_most_changed_window(before: Image.Image, after: Image.Image) -> Box:
    change_per_cell = np.asarray(ImageChops.difference(after, before).reduce(SEARCH_CELL_SIZE)).sum(2)
    row, column = np.unravel_index(change_per_cell.argmax(), change_per_cell.shape)
    x = (int(column) + 0.5) * SEARCH_CELL_SIZE
    y = (int(row) + 0.5) * SEARCH_CELL_SIZE
    return fit_square(x, y, PANEL_SIZE, *before.size)
