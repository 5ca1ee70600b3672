"""The in-memory representation of a photo."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from .errors import ImageError, ImageErrorCode
from .io.display_gain import convert_pixels_to_srgb, is_display_encoding

# 8-bit levels, of shape (height, width, 3) unless stated otherwise.
Pixels = NDArray[np.uint8]

MAX_PIXEL_COUNT = 250_000_000
MIN_SIDE = 32
MAX_ASPECT_RATIO = 30


def validate_size(name: str, width: int, height: int) -> None:
    """Check an image's size in pixels against the engine's limits. `name` identifies the image in the message.

    Raises:
        ImageError: With the code TOO_MANY_PIXELS, TOO_SMALL or EXTREME_ASPECT_RATIO.
    """
    if width * height > MAX_PIXEL_COUNT:
        code = ImageErrorCode.TOO_MANY_PIXELS
        limit = f"the limit is {MAX_PIXEL_COUNT // 10**6} megapixels"
    elif min(width, height) < MIN_SIDE:
        code = ImageErrorCode.TOO_SMALL
        limit = f"each side must be at least {MIN_SIDE}"
    elif max(width, height) > MAX_ASPECT_RATIO * min(width, height):
        code = ImageErrorCode.EXTREME_ASPECT_RATIO
        limit = f"the aspect ratio must be at most {MAX_ASPECT_RATIO}:1"
    else:
        return
    raise ImageError(f"{name} is {width} x {height} pixels; {limit}.", code=code, width=width, height=height)


class Padding(NamedTuple):
    """The widths in pixels of the borders that were added around a photo's content, in clockwise order."""

    left: int = 0
    top: int = 0
    right: int = 0
    bottom: int = 0


@dataclass(frozen=True, eq=False)
class Provenance:
    """The known processing history of a photo. It is held in memory only, and never written to the photo's file.

    Attributes:
        target_recognizers: The digests of the face recognizers that the protection targeted, or None if unknown.
        edits: The attacker's transforms that were applied, in order.
        unedited: The photo before those transforms.
        weakness: Why the protection is too weak to post and what to try, or None if no weakness is known.
        target_threats: The `TargetThreat` values that the protection targeted, or None if unknown.
    """

    target_recognizers: frozenset[str] | None = None
    edits: tuple[str, ...] = ()
    unedited: Photo | None = None
    weakness: str | None = None
    target_threats: frozenset[str] | None = None


@dataclass(frozen=True, eq=False)
class Photo:
    """An upright 8-bit RGB image. Only `pixels`, `alpha` and `icc_profile` are written to a saved file.

    Attributes:
        pixels: uint8 of shape (height, width, 3). Fully transparent pixels are set to black, because they would
            otherwise retain the content that the user removed.
        name: The name in messages, and the stem of a saved file.
        alpha: uint8 of shape (height, width), or None if the photo is opaque.
        icc_profile: The ICC profile of `pixels`, or None for sRGB. If a viewer would amplify a change of the
            pixels, as for a linear profile or ProPhoto RGB, they are converted to sRGB and this becomes None.
        path: The file from which the photo was read.
        provenance: The photo's processing history.
        padding: The borders within `pixels`, which `with_pixels` never changes.
        omitted_pages: The 1-based numbers of the file's other pages or frames, which were not read.

    Raises:
        ImageError: If an array has the wrong dtype or shape, the size is out of range, or `alpha` is all zero.
    """

    pixels: Pixels = field(repr=False)
    name: str = "photo"
    alpha: Pixels | None = field(default=None, repr=False)
    icc_profile: bytes | None = field(default=None, repr=False)
    path: Path | None = field(default=None, repr=False)
    provenance: Provenance = field(default_factory=Provenance, repr=False)
    padding: Padding = field(default=Padding(), repr=False)
    omitted_pages: tuple[int, ...] = field(default=(), repr=False)

    def __post_init__(self) -> None:
        if self.pixels.dtype != np.uint8 or self.pixels.ndim != 3 or self.pixels.shape[2] != 3:
            raise ImageError(
                f"{self.name}: pixels must be uint8 of shape (height, width, 3), "
                f"got {self.pixels.dtype} of shape {self.pixels.shape}.",
                code=ImageErrorCode.INVALID_PIXELS,
            )
        validate_size(self.name, self.width, self.height)
        if self.icc_profile and not is_display_encoding(self.icc_profile):
            object.__setattr__(self, "pixels", convert_pixels_to_srgb(self.pixels, self.icc_profile))
            object.__setattr__(self, "icc_profile", None)
        if self.alpha is not None:
            self._validate_alpha(self.alpha)
            object.__setattr__(self, "pixels", self.pixels * (self.alpha > 0)[..., None])

    @property
    def width(self) -> int:
        return self.pixels.shape[1]

    @property
    def height(self) -> int:
        return self.pixels.shape[0]

    @cached_property
    def is_grayscale(self) -> bool:
        """Whether the three channels are equal. The row-wise check exits early for a color photo."""
        return all((row == row[:, :1]).all() for row in self.pixels)

    @property
    def digest(self) -> str:
        """The SHA-256 of `pixels` in hexadecimal. Stored records use it as their key, so it must not change."""
        return hashlib.sha256(np.ascontiguousarray(self.pixels).data).hexdigest()

    def to_pil(self) -> Image.Image:
        """Return `pixels` as an RGB image, without alpha or ICC profile."""
        return Image.fromarray(self.pixels)

    def with_pixels(self, pixels: Pixels) -> Self:
        """Return a copy that has `pixels`, except within `padding`, and keeps every other attribute."""
        if any(self.padding):
            pixels = np.where(self._compute_content_mask()[..., None], pixels, self.pixels)
        return replace(self, pixels=pixels)

    def compute_opacity(self) -> Pixels | None:
        """Return `alpha` with zeros within `padding`, or None if the photo has neither."""
        if not any(self.padding):
            return self.alpha
        return np.where(self._compute_content_mask(), 255 if self.alpha is None else self.alpha, 0).astype(np.uint8)

    def _compute_content_mask(self) -> NDArray[np.bool_]:
        left, top, right, bottom = self.padding
        mask = np.zeros((self.height, self.width), bool)
        mask[top : self.height - bottom, left : self.width - right] = True
        return mask

    def _validate_alpha(self, alpha: Pixels) -> None:
        expected_shape = self.pixels.shape[:2]
        if alpha.dtype != np.uint8 or alpha.shape != expected_shape:
            raise ImageError(
                f"{self.name}: alpha must be uint8 of shape {expected_shape}, "
                f"got {alpha.dtype} of shape {alpha.shape}.",
                code=ImageErrorCode.INVALID_ALPHA,
            )
        if not alpha.any():
            raise ImageError(f"{self.name} is fully transparent.", code=ImageErrorCode.FULLY_TRANSPARENT)
