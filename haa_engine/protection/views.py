"""The square crops of a photo that a forger would train on, and the order in which they are sampled."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch

from ..images.geometry import FACE_CROP_SCALE, Box, compute_center_window, compute_face_window, fit_square

# Face croppers differ, so a face's window is zoomed and shifted by up to these fractions of its side.
MAX_ZOOM = 0.12
MAX_SHIFT = 0.04
# Frame windows are whole latent cells apart, so that their gradients agree where they overlap.
LATENT_CELL_PIXELS = 8
# A photo with a longer view cycle takes several views per step, so that every face is sampled often enough.
MAX_CYCLE_STEPS = 12
# Face crops are the stronger attack, and their jitter needs more steps to converge.
FACE_VIEWS_PER_FRAME_VIEW = 2
# With any framing, the side of a face crop over the face's longer side: from a tight face to head and shoulders.
TIGHTEST_FACE_SCALE = 1.2
WIDEST_FACE_SCALE = 2.8
# The log of the scale is a uniform variable to this power. Tight crops teach a forger the most about a face.
FRAMING_SKEW = 1.5
# With any framing, a frame view keeps at least this fraction of its side.
MIN_FRAME_FRACTION = 0.85
# The perturbation's grid resolves face crops of these scales, whose bounds contain all wider crops up to the widest.
WIDE_GRID_SCALES = (2.0, WIDEST_FACE_SCALE)


@dataclass(frozen=True)
class View:
    """A square window in photo pixels. `face_box` is set for a crop around a face, whose window is jittered."""

    window: Box
    face_box: Box | None = None

    def sample_window(self, generator: torch.Generator, photo_width: int, photo_height: int) -> Box:
        """Return the window, with a random zoom and shift if it is a face crop."""
        if self.face_box is None:
            return self.window
        zoom, x_shift, y_shift = (torch.rand(3, generator=generator) * 2 - 1).tolist()
        x, y = self.window.center
        side = self.window.width
        x += x_shift * MAX_SHIFT * side
        y += y_shift * MAX_SHIFT * side
        return fit_square(x, y, side * (1 + zoom * MAX_ZOOM), photo_width, photo_height)

    def sample_any_framing(self, generator: torch.Generator, photo_width: int, photo_height: int) -> Box:
        """Return a crop between a tight face and head and shoulders, or most of a frame view."""
        zoom, x_shift, y_shift = torch.rand(3, generator=generator).tolist()
        if self.face_box is None:
            side = self.window.width * (1 - zoom * (1 - MIN_FRAME_FRACTION))
            # Twice the margin, so that a crop often touches the photo's border, which is otherwise never sampled.
            max_shift = self.window.width - side
            x, y = self.window.center
        else:
            scale = TIGHTEST_FACE_SCALE * (WIDEST_FACE_SCALE / TIGHTEST_FACE_SCALE) ** zoom**FRAMING_SKEW
            window = compute_face_window(self.face_box, photo_width, photo_height, scale)
            side = window.width
            max_shift = MAX_SHIFT * side
            x, y = window.center
        x += (2 * x_shift - 1) * max_shift
        y += (2 * y_shift - 1) * max_shift
        return fit_square(x, y, side, photo_width, photo_height)

    @property
    def bounds(self) -> Box:
        """A box that contains every result of `sample_window`, including those that the photo's edge shifts."""
        return Box.from_center(*self.window.center, self.window.width * (1 + 2 * (MAX_ZOOM + MAX_SHIFT)))


def plan_view_cycle(width: int, height: int, face_boxes: Sequence[Box], view_size: int) -> list[View]:
    """Return one period of a photo's views: face and frame views interleaved evenly, starting with a face."""
    frame_views = _plan_frame_views(width, height, view_size)
    face_views = plan_face_views(width, height, face_boxes)
    if width == height <= view_size:
        # A small square portrait is already a face crop.
        face_views = [view for view in face_views if view.window.width < width / 2]
    if not face_views:
        return frame_views
    face_views *= max(1, round(FACE_VIEWS_PER_FRAME_VIEW * len(frame_views) / len(face_views)))
    phased_views = [
        (index / len(views), view) for views in (face_views, frame_views) for index, view in enumerate(views)
    ]
    return [view for _, view in sorted(phased_views, key=lambda phased_view: phased_view[0])]


def plan_face_views(width: int, height: int, face_boxes: Sequence[Box], scale: float = FACE_CROP_SCALE) -> list[View]:
    """Return one view around each face, `scale` times its longer side."""
    return [View(compute_face_window(box, width, height, scale), box) for box in face_boxes]


def compute_views_per_step(view_cycle: Sequence[View], step_count: int) -> int:
    """Return the number of views per step that completes the cycle within `step_count` and `MAX_CYCLE_STEPS`."""
    return math.ceil(len(view_cycle) / min(MAX_CYCLE_STEPS, step_count))


def _plan_frame_views(width: int, height: int, view_size: int) -> list[View]:
    """Return the center crop, then squares on both sides of it until the frame is covered."""
    center = compute_center_window(width, height, view_size)
    is_landscape = width > height
    if is_landscape:
        start, side, length = center.left, center.width, width
    else:
        start, side, length = center.top, center.height, height
    cell_side = side * LATENT_CELL_PIXELS / view_size
    views = [View(center)]
    for direction, margin in ((-1, start), (1, length - start - side)):
        cell_count = math.ceil(margin / cell_side - 1e-6)
        view_count = math.ceil(cell_count * LATENT_CELL_PIXELS / view_size)
        for index in range(1, view_count + 1):
            shift = direction * cell_side * math.ceil(cell_count * index / view_count)
            x, y = (shift, 0.0) if is_landscape else (0.0, shift)
            views.append(View(Box(center.left + x, center.top + y, center.right + x, center.bottom + y)))
    return views
