"""The photos that this process has protected, by pixel digest, in memory only.

A bypassed node outputs its input, and a resize destroys the perturbation. Without this registry, Save Protected
Photos would save an unprotected photo as protected in both cases.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING
from weakref import WeakValueDictionary

from torch import Tensor
from torch.utils.weak import WeakTensorKeyDictionary

from ...haa_engine.images.photo import Photo
from ...haa_engine.protection.marks import ProtectionWarning

if TYPE_CHECKING:
    from ...haa_engine.protection.result import Protected


@dataclass(frozen=True)
class ProtectionRecord:
    """The part of a result that is small enough to keep for the life of the process."""

    warnings: tuple[ProtectionWarning, ...]
    caveat: str  # The threat that the method does not target, or "".


_records: dict[str, ProtectionRecord] = {}
_results: "WeakValueDictionary[str, Protected]" = WeakValueDictionary()
# The only strong references to the results, so a result and its original photo live exactly as long as the IMAGE.
_results_by_image = WeakTensorKeyDictionary()


def register_result(result: "Protected", image: Tensor) -> None:
    """Record that `result.photo`, which a node outputs as the IMAGE `image`, is protected."""
    digest = result.photo.digest
    _records[digest] = ProtectionRecord(tuple(result.warnings), result.caveat)
    _results_by_image[image] = _results.setdefault(digest, result)


def is_protected(photo: Photo) -> bool:
    return photo.digest in _records


def get_protection_record(photo: Photo) -> ProtectionRecord:
    """Return the record of a photo for which `is_protected` is true."""
    return _records[photo.digest]


def find_result(photo: Photo) -> "Protected | None":
    """Return the full result, or None if ComfyUI has released the protected IMAGE."""
    return _results.get(photo.digest)
