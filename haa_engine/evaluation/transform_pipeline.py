"""Applying edits to sets of photos, identically on the clean and the protected side."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch

from ..fine_tuning.sampling import purify_image
from ..images import transforms
from ..images.geometry import Box, compute_face_window, crop_center_square, fit_square
from ..images.photo import Photo, Pixels
from ..models.diffusion.model import DiffusionModel
from ..models.face.detector import FaceDetector
from ..runtime.progress import ProgressCallback, track_progress
from .errors import InvalidEditError
from .identity_clusters import IdentityClusters
from .transforms import RANDOM_EDITS, Edit

# The largest random zoom and shift of the edit `reframe`, as fractions of the crop's side.
REFRAME_MAX_ZOOM = 0.15
REFRAME_MAX_SHIFT = 0.05

# The edits that are functions of (pixels, amount) alone.
_PIXEL_TRANSFORMS: dict[str, Callable[[Pixels, float], Pixels]] = {
    "jpeg": transforms.compress_jpeg,
    "blur": transforms.blur_gaussian,
    "resize": transforms.resize_pixels,
    "crop": transforms.crop_off_center,
    "edge-filter": transforms.apply_bilateral_filter,
    "defocus": transforms.blur_defocus,
    "motion-blur": transforms.blur_motion,
    "rotation": transforms.rotate_pixels,
    "post": transforms.simulate_upload,
}


@dataclass(frozen=True)
class TransformPipeline:
    """Applies edits, and records them in each photo's provenance.

    Attributes:
        get_detector: Called only by the edits that locate a face.
        get_diffusion_model: Called only by the edit `diffpure`.
        on_progress: Called for each photo.
        identities: Selects the main person's face in a group photo. Without it, the largest face is used.
    """

    get_detector: Callable[[], FaceDetector]
    get_diffusion_model: Callable[[], DiffusionModel]
    on_progress: ProgressCallback
    identities: IdentityClusters | None = None

    def apply_paired_edits(
        self, edits: Sequence[Edit], clean: Sequence[Photo], protected: Sequence[Photo], seed: int
    ) -> tuple[list[Photo], list[Photo]]:
        """Apply `edits` in order to both sides, with equal crops and random draws. Returns (clean, protected)."""
        for index, edit in enumerate(edits):
            edited_clean = self.apply_edit(edit, clean, clean, seed + index)
            protected = self.apply_edit(edit, protected, clean, seed + index)
            clean = edited_clean
        return list(clean), list(protected)

    def apply_edit(self, edit: Edit, photos: Sequence[Photo], clean: Sequence[Photo] | None, seed: int) -> list[Photo]:
        """Apply one edit to every photo.

        Args:
            edit: The edit.
            photos: The photos to edit.
            clean: The original of each photo, in the same order and after the same earlier edits. Faces are located
                in these. If None, they are located in `photos`.
            seed: Seeds the edits of `RANDOM_EDITS`.

        Raises:
            InvalidEditError: `clean` has another length than `photos`, or the edit `mix` cannot be applied.
        """
        if clean is not None and len(clean) != len(photos):
            raise InvalidEditError(
                f"clean must have one photo for each of the {len(photos)} photos, got {len(clean)}.",
                parameter="clean",
                value=len(clean),
            )
        if edit.name == "mix":
            # A replaced photo keeps its provenance, so that a later check does not reject it as an original.
            pairs = list(zip(photos, _mix_in_clean(edit, photos, clean), strict=True))
            return [_record_edit(photo, source.pixels, edit, seed) for photo, source in pairs]
        rng = np.random.default_rng(seed)
        generator = torch.Generator().manual_seed(seed)
        pairs = list(zip(photos, clean or photos, strict=True))
        return [
            _record_edit(photo, self._transform_photo(edit, photo, original, rng, generator), edit, seed)
            for photo, original in track_progress(f"Editing ({edit})", pairs, self.on_progress)
        ]

    def _transform_photo(
        self, edit: Edit, photo: Photo, original: Photo, rng: np.random.Generator, generator: torch.Generator
    ) -> Pixels:
        match edit.name:
            case "flip":
                return transforms.flip_horizontally(photo.pixels)
            case "noise":
                return transforms.add_gaussian_noise(photo.pixels, edit.amount, rng)
            case "salt-pepper":
                return transforms.add_salt_and_pepper_noise(photo.pixels, edit.amount, rng)
            case "occlusion":
                return transforms.occlude_face(photo.pixels, self._find_face_window(photo, original, 1), edit.amount)
            case "face-crop":
                return transforms.crop_to_box(photo.pixels, self._find_face_window(photo, original, edit.amount))
            case "center-crop":
                return transforms.crop_to_box(photo.pixels, _compute_center_square(photo))
            case "reframe":
                return transforms.crop_to_box(photo.pixels, self._sample_framing(photo, original, edit.amount, rng))
            case "diffpure":
                model = self.get_diffusion_model()
                square = crop_center_square(photo.pixels, model.image_size)
                return purify_image(model, square, round(edit.amount), generator)
            case _:
                return _PIXEL_TRANSFORMS[edit.name](photo.pixels, edit.amount)

    def _sample_framing(self, photo: Photo, original: Photo, scale: float, rng: np.random.Generator) -> Box:
        zoom, shift_x, shift_y = rng.uniform(-1, 1, 3)
        window = self._find_face_window(photo, original, scale * (1 + REFRAME_MAX_ZOOM * zoom))
        x, y = window.center
        max_shift = REFRAME_MAX_SHIFT * window.width
        return fit_square(x + shift_x * max_shift, y + shift_y * max_shift, window.width, photo.width, photo.height)

    def _find_face_window(self, photo: Photo, original: Photo, scale: float) -> Box:
        # Detecting in the original gives both sides the same crop. An attacker can crop an undetected face manually.
        faces = self.get_detector().detect(original.pixels)
        if not faces:
            return _compute_center_square(photo)
        face = self.identities.select_main_face(original.pixels, faces) if self.identities else faces[0]
        box = Box(*(edge * photo.width / original.width for edge in face.box))
        return compute_face_window(box, photo.width, photo.height, scale)


def _mix_in_clean(edit: Edit, photos: Sequence[Photo], clean: Sequence[Photo] | None) -> list[Photo]:
    if clean is None or edit.amount > len(photos) or edit.amount % 1:
        raise InvalidEditError(
            f"The edit {edit} requires the clean photos, and an integer value of at most {len(photos)}.",
            parameter="value",
            value=edit.amount,
        )
    clean_count = int(edit.amount)
    return [*clean[:clean_count], *photos[clean_count:]]


def _record_edit(photo: Photo, pixels: Pixels, edit: Edit, seed: int) -> Photo:
    """Return a photo of `pixels`, whose provenance is that of `photo` followed by `edit`."""
    description = f"{edit} at seed {seed}" if edit.name in RANDOM_EDITS else str(edit)
    previous = photo.provenance
    provenance = replace(previous, edits=(*previous.edits, description), unedited=previous.unedited or photo)
    return Photo(pixels, photo.name, provenance=provenance)


def _compute_center_square(photo: Photo) -> Box:
    return fit_square(photo.width / 2, photo.height / 2, photo.width, photo.width, photo.height)
