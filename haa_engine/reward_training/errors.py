"""Errors of reward-model training and of pair generation."""

from ..runtime.errors import HaaError


class RewardDatasetError(HaaError):
    """The preference pairs are missing or malformed, or cannot be generated from the photos."""


class OutputDirectoryNotEmptyError(HaaError):
    """The output directory holds files that the job would overwrite or mix with its own."""


class CheckpointMismatchError(HaaError):
    """The saved training state belongs to a run with other pairs or settings."""


class NonFiniteLossError(HaaError):
    """The training loss is NaN or infinite."""
