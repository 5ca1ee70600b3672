"""Errors of `haa benchmark`."""

from enum import StrEnum

from ..runtime.errors import HaaError


class ExperimentConfigError(HaaError):
    """An experiment or setup file is missing or invalid.

    If one entry is at fault, `details` holds the file's `path`, the `key` (such as `rows[0].x`) and its `value`.
    """


class TermImportErrorCode(StrEnum):
    """The values of `TermImportError.code`."""

    NOT_FOUND = "not_found"
    EXECUTION_FAILED = "execution_failed"
    NO_TERMS = "no_terms"
    DUPLICATE_NAME = "duplicate_name"


class TermImportError(HaaError):
    """A file of custom terms cannot be imported. `code` is a `TermImportErrorCode`."""


class DatasetError(HaaError):
    """The dataset directory has no subdirectory for any person."""
