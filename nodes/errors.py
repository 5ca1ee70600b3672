"""Errors that the nodes raise. ComfyUI reports only an exception's type and message, so every case has a type."""

from ..haa_engine.runtime.errors import HaaError, InvalidArgumentError


class InputMismatchError(InvalidArgumentError):
    """Two inputs that must describe the same images differ in count or size."""


class OutputPathEscapeError(InvalidArgumentError):
    """An output directory resolves to a path outside ComfyUI's output directory."""


class ReservedDirectoryError(InvalidArgumentError):
    """An input or output path is inside a directory reserved for private files."""


class UnknownPathAliasError(InvalidArgumentError):
    """A `private:` alias was created on another server, or by another owner."""


class RejectedOutputError(HaaError):
    """ComfyUI's validation rejected an output node, and would run the rest of the graph without it."""


class UnprotectedPhotoError(HaaError):
    """An image to save is not the unmodified output of a protection node."""


class WeakPhotoError(HaaError):
    """Nothing was saved for sharing, because the protection is too weak."""


class NoUploadsError(InvalidArgumentError):
    """An upload batch is empty for the job's owner."""


class DroppedAlphaError(HaaError):
    """A loader discards a file's alpha channel, which would expose the pixels under its transparent areas."""


class UploadExtensionError(InvalidArgumentError):
    """An uploaded file does not have the extension of a supported photo format."""


def replace_message[E: HaaError](error: E, message: str, **extra_details: object) -> E:
    """Return a copy of `error` with the same type, code and details, a new `message`, and `extra_details`."""
    return type(error)(message, code=error.code, **error.details | extra_details)
