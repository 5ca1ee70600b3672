"""The size and the licences of the files that a job would download."""

from collections.abc import Iterable
from dataclasses import dataclass

from .entries import CatalogEntry, ModelFile, format_byte_count, select_missing_entries


@dataclass(frozen=True)
class DownloadSummary:
    """Describes `entries`, the catalog files that are not on disk."""

    entries: tuple[CatalogEntry, ...]

    @property
    def total_bytes(self) -> int:
        """The sum of the known sizes."""
        return sum(entry.size or 0 for entry in self.entries)

    @property
    def has_unknown_sizes(self) -> bool:
        return any(entry.size is None for entry in self.entries)

    @property
    def files_by_licence(self) -> dict[str, list[str]]:
        """The file names under each licence, in order of first occurrence."""
        file_names: dict[str, list[str]] = {}
        for entry in self.entries:
            file_names.setdefault(entry.licence, []).append(entry.file)
        return file_names

    def format_total(self) -> str:
        """Return the total size, such as "4.1 GB" or "at least 4.1 GB"."""
        if not self.has_unknown_sizes:
            return format_byte_count(self.total_bytes)
        return f"at least {format_byte_count(self.total_bytes)}" if self.total_bytes else "size unknown"

    def format_lines(self) -> list[str]:
        """Return a line with the total, then one for each licence; or no lines if no file is missing."""
        if not self.entries:
            return []
        return [
            f"Model files to download: {len(self.entries)} ({self.format_total()}).",
            *(f"  {', '.join(names)}. Licence: {licence}." for licence, names in self.files_by_licence.items()),
        ]


def summarize_downloads(files: Iterable[ModelFile]) -> DownloadSummary:
    """Summarise the catalog entries among `files`, counting each once."""
    return DownloadSummary(tuple(select_missing_entries(files)))
