"""Fetches the bytes of a catalog entry, through huggingface_hub or plain HTTP, on the calling thread."""

import inspect
import os
import re
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http import HTTPStatus
from pathlib import Path
from typing import Any

import requests
from huggingface_hub import constants, hf_hub_download
from huggingface_hub.utils import build_hf_headers  # type: ignore[attr-defined]
from huggingface_hub.utils.tqdm import tqdm

from .entries import HUB_URL, CatalogEntry

CHUNK_BYTES = 2**18
TIMEOUT_SECONDS = 60
# The group names are parameters of hf_hub_download.
HUB_FILE_PATTERN = re.compile(
    rf"{re.escape(HUB_URL)}/(?P<repo_id>[^/]+/[^/]+)/resolve/(?P<revision>[^/]+)/(?P<filename>.+)"
)
# transformers 4 pins huggingface_hub to a release without it, whose downloads cannot be cancelled.
HUB_REPORTS_PROGRESS = "tqdm_class" in inspect.signature(hf_hub_download).parameters

# Receives the bytes downloaded so far, and the total if known. It may raise to cancel.
ByteCountCallback = Callable[[float, float | None], None]


class _XetSuspension:
    """Turns hf_xet off while any thread is inside `suspend()`, and then restores huggingface_hub's global setting.

    hf_xet reports progress on its own thread and discards the callback's exceptions, so it cannot be cancelled.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._active_count = 0
        self._was_disabled = False

    @contextmanager
    def suspend(self) -> Iterator[None]:
        with self._lock:
            if self._active_count == 0:
                self._was_disabled = constants.HF_HUB_DISABLE_XET
                constants.HF_HUB_DISABLE_XET = True
            self._active_count += 1
        try:
            yield
        finally:
            with self._lock:
                self._active_count -= 1
                if self._active_count == 0:
                    constants.HF_HUB_DISABLE_XET = self._was_disabled


_xet = _XetSuspension()


def fetch_file(entry: CatalogEntry, staging_directory: Path, report_bytes: ByteCountCallback) -> Path:
    """Write the unverified content of `entry.url` to a file in `staging_directory`, and return its path."""
    hub_match = HUB_FILE_PATTERN.fullmatch(entry.url)
    if hub_match is None:
        return _fetch_from_url(entry, entry.url, {}, staging_directory, report_bytes)
    endpoint = os.environ.get("HF_ENDPOINT", HUB_URL).rstrip("/")
    if HUB_REPORTS_PROGRESS:
        return _fetch_from_hub(hub_match.groupdict() | {"endpoint": endpoint}, staging_directory, report_bytes)
    url = endpoint + entry.url.removeprefix(HUB_URL)
    return _fetch_from_url(entry, url, build_hf_headers(), staging_directory, report_bytes)


def _fetch_from_hub(arguments: dict[str, Any], staging_directory: Path, report_bytes: ByteCountCallback) -> Path:
    class ProgressAdapter(tqdm):
        def __init__(self, *_: Any, total: float | None = None, initial: float = 0, **__: Any) -> None:
            super().__init__(total=total, initial=initial, disable=True)

        def update(self, n: float | None = 1) -> None:
            self.n += n or 0
            report_bytes(self.n, self.total)

    with _xet.suspend():
        return Path(hf_hub_download(**arguments, local_dir=staging_directory, tqdm_class=ProgressAdapter))


def _fetch_from_url(
    entry: CatalogEntry, url: str, headers: dict[str, str], staging_directory: Path, report_bytes: ByteCountCallback
) -> Path:
    partial_path = staging_directory / "partial"
    # Only a hash detects that the file changed between two ranges.
    downloaded_bytes = partial_path.stat().st_size if entry.sha256 and partial_path.exists() else 0
    headers = headers | {"Accept-Encoding": "identity"}
    if downloaded_bytes:
        headers["Range"] = f"bytes={downloaded_bytes}-"
    with requests.get(url, headers=headers, stream=True, timeout=TIMEOUT_SECONDS) as response:
        if downloaded_bytes and response.status_code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
            return partial_path
        response.raise_for_status()
        if response.status_code != HTTPStatus.PARTIAL_CONTENT:
            downloaded_bytes = 0
        content_length = response.headers.get("Content-Length")
        total_bytes = downloaded_bytes + int(content_length) if content_length else entry.size
        with partial_path.open("ab" if downloaded_bytes else "wb") as file:
            for chunk in response.iter_content(CHUNK_BYTES):
                downloaded_bytes += file.write(chunk)
                if entry.size and downloaded_bytes > entry.size:
                    return partial_path  # Verification rejects it.
                report_bytes(downloaded_bytes, total_bytes)
    if total_bytes and downloaded_bytes < total_bytes:
        raise ConnectionError(f"the transfer stopped after {downloaded_bytes} of {total_bytes} bytes")
    return partial_path
