"""The exception hierarchy for problems that a user can fix, and context managers that translate library errors.

A package adds a subclass in its own `errors.py` when callers catch it, and otherwise distinguishes cases by `code`.
Subclasses keep the constructor of `HaaError`, because `wrap_errors` instantiates them and pickle restores them.
"""

import errno
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from enum import Enum, StrEnum
from typing import Any, Self

# torch, onnxruntime, OpenCV and the OS report a failed allocation without a dedicated exception type.
OUT_OF_RAM_MARKERS = (
    "DefaultCPUAllocator",
    "bad_alloc",
    "bad allocation",
    "Failed to allocate",
    "Cannot allocate memory",
)
DISK_FULL_ERRNOS = (errno.ENOSPC, errno.EDQUOT)
MAX_REASON_LENGTH = 200


class HaaError(Exception):
    """Base class of every problem that the user can fix.

    Args:
        message: One line that names the cause. It is for display only; never parse it.
        code: A member of the raising package's error-code enum, if the type alone is ambiguous.
        **details: Machine-readable context, such as `parameter` and `value`. Stored as `details`.
    """

    def __init__(self, message: str, /, *, code: Enum | None = None, **details: Any) -> None:
        super().__init__(message)
        self.code = code
        self.details = details


class InvalidArgumentError(HaaError):
    """An argument has an invalid type or value, or conflicts with another argument."""


class UnknownChoiceError(InvalidArgumentError):
    """An argument is not one of the accepted names."""

    @classmethod
    def from_choices(cls, parameter: str, value: object, choices: Iterable[str]) -> Self:
        """Build the error for a `value` of `parameter` that is not in `choices`."""
        choices = tuple(choices)
        message = f"Unknown {parameter} '{value}'. Choose from: {', '.join(choices)}."
        return cls(message, parameter=parameter, value=value, choices=choices)


class FileAccessError(HaaError):
    """A path is missing, unreadable or unwritable."""


class DiskFullError(FileAccessError):
    """The disk is full, or the user's quota is exhausted."""


class FileFormatError(HaaError):
    """A file is damaged, or has an unsupported format or version."""


class DependencyError(HaaError):
    """A Python package is missing or broken."""


class DeviceError(HaaError):
    """The requested device cannot be used."""


class MemoryKind(StrEnum):
    """The error codes of `InsufficientMemoryError`."""

    RAM = "ram"
    DEVICE = "device"


class InsufficientMemoryError(HaaError):
    """An allocation failed. `code` is the `MemoryKind` that was exhausted."""


class PhotoError(HaaError):
    """An error confined to one photo, so a batch job can record it and continue."""


@contextmanager
def wrap_errors(
    context: str, error_type: type[HaaError] = FileAccessError, *, code: Enum | None = None
) -> Iterator[None]:
    """Translate any library exception into a one-line `HaaError`; file parsers raise too many types to list.

    A `HaaError` and an out-of-RAM error propagate unchanged.

    Args:
        context: The failed operation, such as "Cannot read a.png". The message is "context: reason".
        error_type: The type to raise.
        code: The code of the raised error.

    Raises:
        DiskFullError: Instead of `error_type`, if the cause is a full disk or an exhausted quota.
    """
    try:
        yield
    except HaaError:
        raise
    except Exception as error:
        if is_out_of_ram(error):
            raise
        reason = str(error).strip().partition("\n")[0][:MAX_REASON_LENGTH] or type(error).__name__
        if getattr(error, "errno", None) in DISK_FULL_ERRNOS:
            raise DiskFullError(f"{context}: {reason}") from error
        raise error_type(f"{context}: {reason}", code=code) from error


def is_out_of_ram(error: Exception) -> bool:
    """Return whether `error` reports a failed allocation in host memory."""
    return isinstance(error, MemoryError) or any(marker in str(error) for marker in OUT_OF_RAM_MARKERS)


@contextmanager
def translate_out_of_ram(error_type: type[HaaError] = InsufficientMemoryError) -> Iterator[None]:
    """Translate a failed allocation in host memory into `error_type`, with the code `MemoryKind.RAM`."""
    try:
        yield
    except Exception as error:
        if isinstance(error, HaaError) or not is_out_of_ram(error):
            raise
        message = "The computer ran out of memory (RAM). Close other programs, or use smaller photos."
        raise error_type(message, code=MemoryKind.RAM) from error


@contextmanager
def attribute_errors_to_photo() -> Iterator[None]:
    """Re-raise a `HaaError` as a `PhotoError` with the same message, code and details.

    `DiskFullError` propagates unchanged, because it would recur for every remaining photo.
    """
    try:
        yield
    except DiskFullError:
        raise
    except HaaError as error:
        raise PhotoError(str(error), code=error.code, **error.details) from error
