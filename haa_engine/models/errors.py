"""Errors from resolving, downloading, loading and running models."""

from enum import StrEnum

from ..runtime.errors import HaaError


class ModelErrorCode(StrEnum):
    """Distinguishes the causes that share an error type."""

    # InvalidModelError
    MISSING_WEIGHTS = "missing_weights"
    UNEXPECTED_WEIGHTS = "unexpected_weights"
    SHAPE_MISMATCH = "shape_mismatch"
    VOCABULARY_MISMATCH = "vocabulary_mismatch"
    INVALID_EMBEDDING = "invalid_embedding"
    # DownloadError, DownloadIntegrityError and InvalidModelError
    FILE_NAME_CONFLICT = "file_name_conflict"
    HTTP_ERROR = "http_error"
    CONNECTION_FAILED = "connection_failed"
    HTML_RESPONSE = "html_response"
    CHECKSUM_MISMATCH = "checksum_mismatch"
    # UnsupportedModelError
    UNKNOWN_FAMILY = "unknown_family"
    # NotDifferentiableError
    UNSUPPORTED_OPERATOR = "unsupported_operator"
    OUTPUT_MISMATCH = "output_mismatch"


class ModelError(HaaError):
    """The base class of this package's errors."""


class MissingModelError(ModelError):
    """Catalog files are not on disk. `details["names"]` has their catalog names."""


class ModelNotConfiguredError(MissingModelError):
    """A job needs a model whose field in `Models` is None."""


class ModelPathError(ModelError):
    """A model path does not exist."""


class UnknownModelError(ModelError):
    """A name is not in the catalog."""


class UnusedEncodersError(ModelError):
    """`Models.encoders` is set, but the method has no encoder term."""


class UnsupportedModelError(ModelError):
    """A file holds a model of a family or kind that its role does not support."""


class InvalidModelError(ModelError):
    """A model file is corrupt or incomplete."""


class UnsafePickleError(ModelError):
    """A pickle cannot be loaded without the risk of executing code."""


class NotDifferentiableError(ModelError):
    """An ONNX model cannot be reproduced in torch."""


class MissingLandmarksError(ModelError):
    """A face has no landmarks, which alignment needs."""


class DemoPhotoError(ModelError):
    """The demo's model received a photo that is not one of its samples."""


class DownloadError(ModelError):
    """A download failed."""


class DownloadIntegrityError(DownloadError):
    """Downloaded content failed verification and was deleted."""


class MetricUnavailableError(ModelError):
    """The package or the weights of an optional metric are missing."""
