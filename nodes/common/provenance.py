"""Provenance of the images that pass between nodes.

It is keyed by the identity of the IMAGE tensor, so any other node that produces a new tensor drops it.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import torch
from torch import Tensor
from torch.utils.weak import WeakTensorKeyDictionary

from ...haa_engine.images.photo import Photo
from .conversion import PhotoInfo, convert_to_image, convert_to_photos

if TYPE_CHECKING:
    from ...haa_engine.evaluation.fine_tuning_attack import GenerationProvenance

_photo_provenance = WeakTensorKeyDictionary()
_photo_names = WeakTensorKeyDictionary()
_generation_provenance = WeakTensorKeyDictionary()


def attach_provenance(image: Tensor, photo: Photo) -> None:
    """Record that the IMAGE `image` has the provenance and the name of `photo`."""
    _photo_provenance[image] = photo.provenance
    _photo_names[image] = photo.name


def export_photo(photo: Photo) -> Tensor:
    """Convert `photo` to an IMAGE that carries its provenance and its name."""
    image = convert_to_image(photo.pixels)
    attach_provenance(image, photo)
    return image


def import_photos(images: Sequence[Tensor], photo_infos: Sequence[PhotoInfo] | None = None) -> list[Photo]:
    """Convert `images` as `convert_to_photos` does, and restore any provenance attached to them.

    Without `photo_infos`, a photo has its attached name, or else is called by its position, as in "image 2".
    """
    batches = [batch for batch in images for _ in range(len(batch))]
    photos = []
    for number, (photo, batch) in enumerate(zip(convert_to_photos(images, photo_infos), batches, strict=True), 1):
        name = photo.name if photo_infos else _photo_names.get(batch, f"image {number}")
        photos.append(replace(photo, name=name, provenance=_photo_provenance.get(batch, photo.provenance)))
    return photos


def import_paired_photos(
    clean_images: Sequence[Tensor], protected_images: Sequence[Tensor]
) -> tuple[list[Photo], list[Photo]]:
    """Return the controls and the protected photos, in matching order.

    Photos are paired by their pixels before any edit. An unedited control receives the crop and resize that a
    website applied to its protected copy.

    Raises:
        PairingError: A photo has no counterpart.
        UnchangedPhotosError, ReversedSetsError: See `validate_roles`.
    """
    from ...haa_engine.evaluation.comparability import get_unedited_photo
    from ...haa_engine.evaluation.input_validation import pair_verified_photos

    originals = import_photos(clean_images)
    copies = import_photos(protected_images)
    pairs = pair_verified_photos(list(map(get_unedited_photo, originals)), list(map(get_unedited_photo, copies)))
    controls, protected_photos = [], []
    for original, pair in zip(originals, pairs, strict=True):
        copy = copies[pair.copy_index]
        controls.append(original if original.provenance.edits else pair.create_control())
        protected_photos.append(copy if copy.provenance.edits else pair.copy)
    return controls, protected_photos


def export_generated_images(photos: Sequence[Photo], provenance: "GenerationProvenance | None") -> Tensor:
    """Convert generated images of one size to a single IMAGE batch that carries `provenance`."""
    batch = torch.cat([convert_to_image(photo.pixels) for photo in photos])
    _generation_provenance[batch] = provenance
    return batch


def get_generation_provenance(images: Sequence[Tensor]) -> "GenerationProvenance | None":
    """Return the provenance of `images` if they are exactly one batch from `export_generated_images`."""
    return _generation_provenance.get(images[0]) if len(images) == 1 else None
