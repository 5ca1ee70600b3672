"""Checks that the clean set holds originals and the protected set does not. They need no model, and import no torch.

A verdict compares the two sets. If they are reversed, the originals differ from the "clean" faces and look protected.
"""

from collections.abc import Iterable, Sequence

from ..images.photo import Photo
from ..storage.history import is_known_original, is_known_protected
from ..storage.lineage import find_original_location
from .errors import ReversedSetsError, UnchangedPhotosError
from .pairing import PhotoPair, pair_photos


def pair_verified_photos(
    clean: Sequence[Photo], protected: Sequence[Photo], allow_unchanged: bool = False
) -> list[PhotoPair]:
    """Return `pair_photos(clean, protected)` after `validate_roles`, which describes the arguments.

    Raises:
        UnchangedPhotosError: A protected photo has the pixels of a clean one.
        ReversedSetsError: A photo is known to belong to the other set.
        PairingError: The two sets are not the same photos.
    """
    validate_roles(clean, protected, allow_unchanged)
    return pair_photos(clean, protected)


def validate_roles(clean: Iterable[Photo], protected: Iterable[Photo], allow_unchanged: bool = False) -> None:
    """Check each photo against the other set and this computer's records. Only one photo is held at a time.

    Args:
        clean: The originals.
        protected: The protected photos, in any order.
        allow_unchanged: Accept a photo that is in both sets, as the control of an experiment is.

    Raises:
        UnchangedPhotosError: A protected photo has the pixels of a clean one.
        ReversedSetsError: A clean photo is the output of a protection, or a protected photo is the input of one.
    """
    clean_entries = [(photo.name, photo.digest, _is_protection_output(photo)) for photo in clean]
    protected_entries = [(photo.name, photo.digest, _is_protection_output(photo)) for photo in protected]
    shared_digests = {digest for _, digest, _ in clean_entries} & {digest for _, digest, _ in protected_entries}
    if shared_digests and not allow_unchanged:
        names = [name for name, digest, _ in protected_entries if digest in shared_digests]
        raise UnchangedPhotosError(
            f"These photos are identical in the clean and the protected set: {', '.join(names)}. Nothing was tested. "
            "Give the originals as the clean set, and their protected copies as the protected set.",
            photos=names,
        )

    outputs = [name for name, digest, is_output in clean_entries if is_output and digest not in shared_digests]
    inputs = [
        name
        for name, digest, is_output in protected_entries
        if not is_output and digest not in shared_digests and is_known_original(digest)
    ]
    findings = []
    if outputs:
        findings.append(f"the clean set has protected photos ({', '.join(outputs)})")
    if inputs:
        findings.append(f"the protected set has unprotected originals ({', '.join(inputs)})")
    if findings:
        raise ReversedSetsError(
            f"The two sets are reversed or mixed up: by this computer's record, {' and '.join(findings)}. "
            "Nothing was tested.",
            photos=outputs + inputs,
        )


def is_order_checked(paired_copies: Sequence[Photo]) -> bool:
    """Return whether a record shows, for every `PhotoPair.copy`, that it or its original has the role it was given."""
    # `attach_history` gives a copy the target recognizers that are recorded for its original.
    return all(map(_is_protection_output, paired_copies))


def _is_protection_output(photo: Photo) -> bool:
    if photo.provenance.target_recognizers is not None:
        return True
    digest = photo.digest
    return is_known_protected(digest) or find_original_location(digest) is not None
