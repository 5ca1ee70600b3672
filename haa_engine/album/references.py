"""The reference photos that select people, as far as they can be validated without a model."""

from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Self

from ..models.facade import Models
from ..models.needs import DEFAULT_NEEDS
from ..models.resolver import ModelFile, resolve_file
from ..protection.method import Method
from .discovery import SourceFile, discover_photos
from .errors import AlbumErrorCode, SelectionError


class SelectionMode(StrEnum):
    """Whether the people in the reference photos are the ones to protect or the ones to leave untouched."""

    ONLY = "only"
    EXCEPT = "except"


@dataclass(frozen=True)
class References:
    """The reference photos of a job. They may show several people, one in each photo."""

    mode: SelectionMode
    sources: list[SourceFile]

    @classmethod
    def discover(cls, only: list[Path], except_: list[Path]) -> Self | None:
        """Return the photos under the paths of `only` or `except_`, or None if both are empty.

        Raises:
            SelectionError: Both are given.
            HaaError: A path does not exist, contains no photo, or contains something unreadable.
        """
        if only and except_:
            raise SelectionError(
                "only and except cannot be combined: only already leaves everyone else untouched.",
                code=AlbumErrorCode.ONLY_WITH_EXCEPT,
            )
        sources = []
        # Each path is searched separately, so that an empty one cannot drop a person in silence.
        for path in only or except_:
            inventory = discover_photos([path])
            if inventory.unreadable:
                raise inventory.unreadable[0][1]
            sources += inventory.sources
        return cls(SelectionMode.ONLY if only else SelectionMode.EXCEPT, sources) if sources else None


def list_grouping_recognizers(method: Method, models: Models) -> list[ModelFile]:
    """List the method's recognisers, or the default ones if it has none. The first tells people apart."""
    needs = method.needs if method.needs.recognizers else DEFAULT_NEEDS
    return [resolve_file(models, choice) for choice in models.resolve_needs(needs, False).recognizers]
