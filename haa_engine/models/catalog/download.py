"""Downloads the missing files of a job into a model store."""

import logging
from collections.abc import Iterable
from http.client import responses
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from ...runtime.errors import HaaError
from ...runtime.progress import ProgressCallback, ignore_progress
from ..errors import DownloadError, ModelErrorCode
from .entries import CatalogEntry, ModelFile, select_missing_entries
from .store import ModelStore

logger = logging.getLogger(__name__)


class FailedDownload(NamedTuple):
    """A file that is still missing after `download_missing_files`."""

    entry: CatalogEntry
    destination: Path
    error: DownloadError

    @property
    def status(self) -> int | None:
        """The HTTP status, if the server refused the request."""
        return self.error.details.get("status")


def download_missing_files(
    store: ModelStore, files: Iterable[ModelFile], on_progress: ProgressCallback = ignore_progress
) -> None:
    """Download the catalog entries among `files`. One failure does not stop the other downloads.

    Raises:
        DownloadError: Some files are still missing. It has the type and code of the first failure, and
            `details["failures"]` has the `name`, `url`, `destination` and HTTP `status` (or None) of each.
    """
    failures = []
    # A host that gave no response is not contacted again, since each attempt would wait for its own retries.
    unreachable_hosts = set()
    for entry in select_missing_entries(files):
        from .transfer import download_file  # Imports requests and huggingface_hub, which most runs do not need.

        destination = store.get_download_path(entry)
        host = urlsplit(entry.url).netloc
        if host in unreachable_hosts:
            skipped = DownloadError(f"Skipped, because the connection to {host} failed.")
            failures.append(FailedDownload(entry, destination, skipped))
            continue
        try:
            download_file(entry, destination, on_progress)
        except DownloadError as error:
            failures.append(FailedDownload(entry, destination, error))
            if error.code is ModelErrorCode.CONNECTION_FAILED:
                unreachable_hosts.add(host)
    if failures:
        raise _combine_failures(failures) from failures[0].error


def download_optional_files(
    store: ModelStore, files: Iterable[ModelFile], on_progress: ProgressCallback = ignore_progress
) -> None:
    """Like `download_missing_files`, but log a warning instead of raising."""
    try:
        download_missing_files(store, files, on_progress)
    except HaaError as error:
        logger.warning("Continuing without optional models. %s", error)


def _combine_failures(failures: list[FailedDownload]) -> DownloadError:
    lines = [f"Model files that could not be downloaded: {len(failures)}. Try again, or download them by hand."]
    details = []
    for failure in failures:
        entry, status = failure.entry, failure.status
        reason = f"HTTP {status} {responses.get(status, '')}".rstrip() if status else str(failure.error)
        source = f"{entry.url} (extract {entry.file})" if entry.archive_sha256 else entry.url
        lines += [f"{entry.label}: {reason}", f"  From: {source}", f"  Save as: {failure.destination}"]
        details.append({"name": entry.name, "url": entry.url, "destination": failure.destination, "status": status})
    first_error = failures[0].error
    return type(first_error)("\n".join(lines), code=first_error.code, failures=details)
