"""The errors of the album package."""

from enum import StrEnum

from ..runtime.errors import FileAccessError, HaaError, InvalidArgumentError


class AlbumErrorCode(StrEnum):
    """The cases of an AlbumPathError, a SelectionError, and the PhotoErrors that this package raises."""

    OUTPUT_IS_ALBUM = "output_is_album"
    OUTPUT_CONTAINS_RECORDS = "output_contains_records"
    REVIEW_INSIDE_OUTPUT = "review_inside_output"
    SOURCE_NOT_FOUND = "source_not_found"
    SOURCE_MODIFIED = "source_modified"
    OUTPUT_NAME_TAKEN = "output_name_taken"
    TOO_LARGE_FOR_SITE = "too_large_for_site"
    PERTURBATION_LOST = "perturbation_lost"
    OUTPUT_MISSING = "output_missing"
    ONLY_WITH_EXCEPT = "only_with_except"
    REFERENCE_UNUSABLE = "reference_unusable"
    REFERENCE_WITHOUT_FACE = "reference_without_face"
    REFERENCE_AMBIGUOUS = "reference_ambiguous"
    PERSON_NOT_FOUND = "person_not_found"


class AlbumPathError(InvalidArgumentError):
    """The path of the album, the output or the review directory cannot be used. `code` is an AlbumErrorCode."""


class SelectionError(InvalidArgumentError):
    """The people to protect cannot be determined from the reference photos. `code` is an AlbumErrorCode."""


class SaveOptionsError(InvalidArgumentError):
    """The save options contradict each other."""


class InsufficientDiskSpaceError(FileAccessError):
    """The estimated size of the output exceeds the free space."""


class NoUsablePhotosError(HaaError):
    """The album contains no photo that the operation can use."""


class AlbumLockedError(HaaError):
    """Another job on this computer is writing to the same output directory."""


class DistributedMismatchError(HaaError):
    """The processes of a distributed job have different photos, models or settings."""
