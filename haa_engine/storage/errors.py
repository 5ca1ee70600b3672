"""The errors of the storage package."""

from ..runtime.errors import FileFormatError, PhotoError


class RecordFormatError(FileFormatError):
    """A stored record is corrupt, or has a format version that this release does not support."""


class AlreadyProtectedError(PhotoError):
    """An input photo is the output of an earlier protection."""

    @property
    def original_location(self) -> str:
        """The path of the photo's original, or its name if it was not read from a file."""
        return str(self.details["original_location"])
