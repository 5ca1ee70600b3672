"""Provenance checks: a fine-tuning verdict requires equal attacks on paired photos, and an independent judge."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from ..fine_tuning.fine_tuner import TrainingProvenance
from ..images.photo import Photo
from ..models.catalog.entries import load_catalog
from ..models.face.recognizer import FaceRecognizer
from ..models.needs import FACE_SWAP_RECOGNIZERS
from ..protection.losses.base import TargetThreat
from .errors import IncomparableAttacksError
from .fine_tuning_attack import GenerationProvenance
from .input_validation import pair_verified_photos


def get_unedited_photo(photo: Photo) -> Photo:
    """Return `photo` as it was before the attacker's edits."""
    return photo.provenance.unedited or photo


def require_training(provenance: GenerationProvenance) -> TrainingProvenance:
    """Return the training behind generated images, or raise IncomparableAttacksError if they are the base model's."""
    if provenance.training is None:
        raise IncomparableAttacksError("A verdict requires images from a fine-tuned model.", settings=["training"])
    return provenance.training


def validate_comparable(clean: GenerationProvenance, protected: GenerationProvenance) -> list[Photo]:
    """Check that two attacks differ only in the protection of their photos.

    Returns:
        The protected training photos before any edit, with their history attached.

    Raises:
        IncomparableAttacksError: A setting differs, or only the protected photos are cropped or downscaled.
        PairingError: The two attacks trained on different photos.
        ReversedSetsError: The control was trained on protected photos, or the other attack on originals.
    """
    clean_settings = _collect_settings(clean)
    protected_settings = _collect_settings(protected)
    if names := [name for name, value in clean_settings.items() if value != protected_settings[name]]:
        differences = ", ".join(f"{name} ({clean_settings[name]} and {protected_settings[name]})" for name in names)
        raise IncomparableAttacksError(
            f"A verdict requires equal attacks, but the clean and the protected differ in {differences}.",
            settings=names,
        )
    originals = [get_unedited_photo(photo) for photo in require_training(clean).photos]
    copies = [get_unedited_photo(photo) for photo in require_training(protected).photos]
    pairs = pair_verified_photos(originals, copies, allow_unchanged=True)
    if names := [pair.copy.name for pair in pairs if pair.is_reduced]:
        raise IncomparableAttacksError(
            f"Only the protected side is cropped or shrunk, in {', '.join(names)}. Connect clean_images "
            "to the preceding nodes, which then transform both sides alike.",
            photos=names,
        )
    return [pair.copy for pair in pairs]


def is_recognizer_targeted(recognizer: FaceRecognizer, photos: Sequence[Photo]) -> bool | None:
    """Return whether any photo was optimized against `recognizer`, or None if that is unknown.

    A photo without provenance is assumed to target `FACE_SWAP_RECOGNIZERS`, which the presets use.
    """
    is_default_target = recognizer.digest in [load_catalog()[name].sha256 for name in FACE_SWAP_RECOGNIZERS]
    targets_by_photo = [photo.provenance.target_recognizers for photo in photos]
    if any(targets is not None and recognizer.digest in targets for targets in targets_by_photo):
        return True
    if None not in targets_by_photo:
        return False
    return True if is_default_target else None


def is_editing_targeted(photos: Sequence[Photo]) -> bool | None:
    """Return whether every photo was optimized against image editors, or None if that is unknown."""
    threats_by_photo = [photo.provenance.target_threats for photo in photos]
    if any(threats is not None and TargetThreat.EDITING not in threats for threats in threats_by_photo):
        return False
    return None if None in threats_by_photo else True


def _collect_settings(provenance: GenerationProvenance) -> dict[str, Any]:
    training = require_training(provenance)
    return {
        "checkpoint": provenance.checkpoint,
        "edits": sorted({", ".join(photo.provenance.edits) or "none" for photo in training.photos}),
        **asdict(training.recipe),
        "training_seed": training.seed,
        **asdict(provenance.sampling),
        "sampling_seed": provenance.seed,
    }
