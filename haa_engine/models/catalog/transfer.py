"""Downloads one catalog file atomically: it gets its final name only after verification."""

import re
import shutil
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http import HTTPStatus
from pathlib import Path, PurePosixPath

from filelock import FileLock, Timeout

from ...runtime.errors import wrap_errors
from ...runtime.filesystem import compute_file_sha256
from ...runtime.progress import Progress, ProgressCallback, ignore_progress
from ..errors import DownloadError, DownloadIntegrityError, ModelErrorCode
from .entries import CatalogEntry
from .transports import ByteCountCallback, fetch_file

LOCK_POLL_SECONDS = 0.5
HEADER_BYTES = 2**18
# An optional UTF-8 byte order mark, then a tag.
HTML_PATTERN = re.compile(rb"(\xef\xbb\xbf)?\s*<")


class _Cancellation(BaseException):
    """Carries an exception of the progress callback past the handlers that retry or wrap an `Exception`."""

    def __init__(self, reason: Exception) -> None:
        self.reason = reason


def download_file(entry: CatalogEntry, destination: Path, on_progress: ProgressCallback = ignore_progress) -> Path:
    """Download `entry` to `destination`. Concurrent calls are safe.

    Args:
        entry: The file to download.
        destination: The final path. An existing file is never overwritten.
        on_progress: Receives the progress in bytes. An exception from it stops the transfer and propagates unchanged.

    Returns:
        `destination`.

    Raises:
        DownloadIntegrityError: The content is an HTML page, or its size or SHA-256 differs from the entry's.
        DownloadError: The transfer failed, or `destination` holds another model. With the code `HTTP_ERROR`,
            `details["status"]` is the HTTP status.
    """

    def report_bytes(downloaded_bytes: float, total_bytes: float | None) -> None:
        note = f"{downloaded_bytes / 1e6:,.0f} MB"
        try:
            on_progress(Progress(f"Downloading {entry.file}", downloaded_bytes, total_bytes, note))
        except Exception as error:
            raise _Cancellation(error) from None

    try:
        with wrap_errors(f"Could not save {entry.file}", DownloadError):
            _download_and_verify(entry, destination, report_bytes)
    except _Cancellation as cancellation:
        raise cancellation.reason from None
    return destination


def _download_and_verify(entry: CatalogEntry, destination: Path, report_bytes: ByteCountCallback) -> None:
    staging_directory = destination.with_name(f".{entry.name}.part")
    destination.parent.mkdir(parents=True, exist_ok=True)
    with _acquire_lock(FileLock(f"{staging_directory}.lock"), report_bytes):
        if destination.exists():  # Another process downloaded it, or another model has the same file name.
            _validate_existing_file(entry, destination)
            return
        staging_directory.mkdir(exist_ok=True)
        with _translate_transfer_errors(entry):
            path = fetch_file(entry, staging_directory, report_bytes)
        try:
            if entry.archive_sha256:
                _verify_content(path, entry.url, None, entry.archive_sha256)
                path = _extract_member(path, entry.file)
            _verify_content(path, entry.url, entry.size, entry.sha256)
            path.replace(destination)
        finally:
            shutil.rmtree(staging_directory)


@contextmanager
def _acquire_lock(lock: FileLock, report_bytes: ByteCountCallback) -> Iterator[None]:
    """Reports progress while another download holds `lock`, so that the wait can be cancelled."""
    while not lock.is_locked:
        report_bytes(0, None)
        with suppress(Timeout):
            lock.acquire(timeout=LOCK_POLL_SECONDS)
    try:
        yield
    finally:
        lock.release()


@contextmanager
def _translate_transfer_errors(entry: CatalogEntry) -> Iterator[None]:
    try:
        with wrap_errors("The transfer failed", DownloadError, code=ModelErrorCode.CONNECTION_FAILED):
            yield
    except DownloadError as error:
        if status := _find_error_status(error):
            message = f"{entry.url} returned HTTP {status}."
            raise DownloadError(message, code=ModelErrorCode.HTTP_ERROR, status=status) from error
        raise


def _find_error_status(error: BaseException | None) -> int | None:
    """Search the chain of causes, because huggingface_hub reports most refusals as a missing cache entry."""
    while error is not None:
        status = getattr(getattr(error, "response", None), "status_code", None)
        if status and status >= HTTPStatus.BAD_REQUEST:
            return status
        error = error.__cause__
    return None


def _validate_existing_file(entry: CatalogEntry, path: Path) -> None:
    if entry.sha256 is not None and compute_file_sha256(path) != entry.sha256:
        raise DownloadError(
            f"{path} exists, but is not the model '{entry.name}'. Rename it, and try again.",
            code=ModelErrorCode.FILE_NAME_CONFLICT,
        )


def _verify_content(path: Path, url: str, expected_size: int | None, expected_sha256: str | None) -> None:
    with path.open("rb") as file:
        if HTML_PATTERN.match(file.read(HEADER_BYTES)):
            raise DownloadIntegrityError(
                f"{url} returned a web page, not a model. Sign in to your network, or set HF_TOKEN.",
                code=ModelErrorCode.HTML_RESPONSE,
            )
    if expected_size not in (None, path.stat().st_size) or expected_sha256 not in (None, compute_file_sha256(path)):
        raise DownloadIntegrityError(
            f"{url} did not match the size and SHA-256 in models.json, so it was discarded.",
            code=ModelErrorCode.CHECKSUM_MISMATCH,
        )


def _extract_member(archive_path: Path, file_name: str) -> Path:
    """Extract one member to a fixed path, so that the archive's own paths have no effect."""
    output_path = archive_path.with_name("extracted")
    with zipfile.ZipFile(archive_path) as archive:
        members = {PurePosixPath(member).name: member for member in archive.namelist()}
        output_path.write_bytes(archive.read(members[file_name]))
    return output_path
