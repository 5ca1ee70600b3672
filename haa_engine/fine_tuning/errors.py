"""Errors of fine-tuning and sampling."""

from ..runtime.errors import HaaError, InvalidArgumentError


class InvalidPromptError(InvalidArgumentError):
    """The prompts are missing, or one lacks the word that identifies the person."""


class UnsupportedAttackError(InvalidArgumentError):
    """The attack does not support the requested output or model family."""


class DivergenceError(HaaError):
    """A training loss or a generated image is NaN or infinite."""
