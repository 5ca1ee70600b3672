"""A mock of a file server and of the Hugging Face hub, on loopback."""

import hashlib
import threading
from contextlib import contextmanager, suppress
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from haa_engine.models.catalog.entries import HUB_URL

FILE_CONTENT = bytes(range(256)) * 4096


class MockHub(ThreadingHTTPServer):
    """Serves `content` for every path, and records the headers of each download."""

    def __init__(self, content=b""):
        super().__init__(("127.0.0.1", 0), RequestHandler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.content = content
        self.status = None  # Overrides the HTTP status.
        self.truncate_at = None  # Closes the connection after this many bytes.
        self.supports_ranges = True
        self.range_headers = []
        self.authorization_headers = []
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()


class RequestHandler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.send_response(self.server.status or 200)
        self.send_header("Content-Length", str(len(self.server.content)))
        self.send_header("ETag", "1")
        self.send_header("X-Repo-Commit", "0" * 40)
        # Like the real hub, it offers every file to hf_xet.
        self.send_header("X-Xet-Hash", "0" * 64)
        self.send_header("X-Xet-Refresh-Route", f"{self.server.url}/api/xet-read-token")
        self.end_headers()

    def do_GET(self):
        server = self.server
        if self.path.startswith("/api/"):
            self.send_error(404)
            return
        range_header = self.headers["Range"]
        server.range_headers.append(range_header)
        server.authorization_headers.append(self.headers["Authorization"])
        offset = parse_range_offset(range_header) if range_header and server.supports_ranges else 0
        body = server.content[offset:]
        status = 200
        if offset:
            status = 206 if body else 416
        self.send_response(server.status or status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        with suppress(ConnectionError):  # The client cancelled.
            self.wfile.write(body[: server.truncate_at])

    def log_message(self, *arguments):
        pass


def parse_range_offset(range_header):
    return int(range_header.removeprefix("bytes=").removesuffix("-"))


@contextmanager
def serve_mock_hub(monkeypatch, models_directory):
    """Yield a hub that serves FILE_CONTENT; downloads come from it, and go to `models_directory`."""
    with MockHub(FILE_CONTENT) as hub:
        monkeypatch.setenv("HF_ENDPOINT", hub.url)
        monkeypatch.setenv("HAA_MODELS", str(models_directory))
        try:
            yield hub
        finally:
            hub.shutdown()


def create_hub_entry(entry, content=FILE_CONTENT):
    """Return a copy of a catalog entry that describes `content` as a file on the hub."""
    return replace(
        entry,
        size=len(content),
        sha256=hashlib.sha256(content).hexdigest(),
        url=f"{HUB_URL}/owner/repo/resolve/main/in/file",
        archive_sha256=None,
    )
