"""Errors that protection raises."""

from ..runtime.errors import HaaError, PhotoError


class InvalidTermError(HaaError):
    """A loss term violates the contract of `Term.__call__`."""


class UndeclaredModelError(InvalidTermError):
    """A loss term reads a model that its `needs` do not declare."""


class UnusableCheckpointError(HaaError):
    """The checkpoint does not denoise, so a perturbation optimized against it protects nothing."""


class NoFaceFoundError(PhotoError):
    """A photo has no face, and the method protects only faces."""


class UnchangedPhotoError(PhotoError):
    """The perturbation rounds to zero in every pixel."""


class ZeroGradientError(PhotoError):
    """The gradient of a view is zero everywhere."""


class NonFiniteGradientError(PhotoError):
    """The gradient of a view contains NaN or infinity."""
