"""Conversion between ComfyUI's IMAGE lists and the engine's photos.

An IMAGE is a float tensor of shape [batch, height, width, channels] in [0, 1], with 1, 3 or 4 channels.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from torch import Tensor

from ...haa_engine.images.errors import ImageError, ImageErrorCode
from ...haa_engine.images.photo import Photo, Pixels, validate_size
from ...haa_engine.images.tensors import pixels_to_tensor, tensor_to_pixels
from ...haa_engine.models.face.detection import Face
from ...haa_engine.models.needs import ModelChoice
from ..errors import InputMismatchError


@dataclass(frozen=True)
class PhotoInfo:
    """The value of an HAA_PHOTO_INFO link: the properties of a photo that an IMAGE cannot carry."""

    name: str
    shape: tuple[int, int]  # (height, width)
    alpha: Pixels | None = None
    icc_profile: bytes | None = None

    @classmethod
    def from_photo(cls, photo: Photo) -> Self:
        return cls(photo.name, (photo.height, photo.width), photo.alpha, photo.icc_profile)


@dataclass(frozen=True)
class DetectedFaces:
    """The value of an HAA_FACES link: the faces of one photo."""

    shape: tuple[int, int]  # (height, width)
    faces: tuple[Face, ...]
    detector: ModelChoice | None = None  # For the loss terms that detect faces again.


def split_frames(images: Sequence[Tensor]) -> list[Tensor]:
    """Flatten a list of IMAGE batches into tensors of shape [height, width, channels]."""
    return [frame for batch in images for frame in batch]


def validate_frame_shapes(images: Sequence[Tensor], shapes: Sequence[tuple[int, int]], input_name: str) -> None:
    """Raise InputMismatchError unless `shapes`, from the input `input_name`, are the frames' (height, width)."""
    frame_shapes = [tuple(frame.shape[:2]) for frame in split_frames(images)]
    if len(shapes) != len(frame_shapes):
        message = f"{input_name} describes {len(shapes)} images, but {len(frame_shapes)} were given."
        raise InputMismatchError(message, parameter=input_name)
    for number, (shape, frame_shape) in enumerate(zip(shapes, frame_shapes, strict=True), 1):
        if shape != frame_shape:
            message = f"{input_name} gives image {number} the (height, width) {shape}, but it has {frame_shape}."
            raise InputMismatchError(message, parameter=input_name)


def convert_to_photos(images: Sequence[Tensor], photo_infos: Sequence[PhotoInfo] | None = None) -> list[Photo]:
    """Convert every frame of `images` to a photo, rounded to 8 bits.

    Args:
        images: IMAGE batches of any sizes. A fourth channel is the alpha channel.
        photo_infos: One per frame. Without them, the photos are named photo_1, photo_2 and so on.

    Raises:
        InputMismatchError: `photo_infos` describe other images.
        ImageError: A frame has an unsupported size or a non-finite value.
    """
    frames = split_frames(images)
    if photo_infos is None:
        photo_infos = [
            PhotoInfo(f"photo_{number}", (frame.shape[0], frame.shape[1])) for number, frame in enumerate(frames, 1)
        ]
    validate_frame_shapes(images, [info.shape for info in photo_infos], "photo_info")
    return [_convert_frame(frame, info) for frame, info in zip(frames, photo_infos, strict=True)]


def convert_to_image(pixels: Pixels) -> Tensor:
    """Convert uint8 pixels to an IMAGE of one frame, with values of exactly level / 255 so that any saver is exact."""
    return pixels_to_tensor(pixels).movedim(0, -1)[None].contiguous()


def convert_to_images_like(photos: Sequence[Photo], source_images: Sequence[Tensor]) -> list[Tensor]:
    """Convert each photo to an IMAGE, with an alpha channel if its frame in `source_images` has one."""
    images = []
    for photo, source_frame in zip(photos, split_frames(source_images), strict=True):
        pixels = photo.pixels
        if photo.alpha is not None and source_frame.shape[2] == 4:
            pixels = np.dstack([pixels, photo.alpha])
        images.append(convert_to_image(pixels))
    return images


def _convert_frame(frame: Tensor, info: PhotoInfo) -> Photo:
    height, width, channel_count = frame.shape
    validate_size(info.name, width, height)
    if not frame.sum().isfinite():
        raise ImageError(f"{info.name} contains NaN or infinite values.", code=ImageErrorCode.INVALID_PIXELS)
    pixels = tensor_to_pixels(frame.movedim(-1, 0))
    alpha = pixels[..., 3].copy() if channel_count == 4 else info.alpha
    rgb = pixels.repeat(3, axis=2) if channel_count == 1 else pixels[..., :3]
    return Photo(rgb, info.name, alpha, info.icc_profile)
