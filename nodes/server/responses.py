"""Request parsing and response streaming that the route modules share."""

import asyncio
import io
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from aiohttp import web

from ...haa_engine.runtime.errors import InvalidArgumentError
from ..host.graph import Job
from ..host.owners import compute_owner_id
from ..host.private_paths import extract_path_aliases

type Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]
type Route = tuple[str, str, Handler]  # The HTTP method, the path and the handler.

PRIVATE_HEADERS = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}


def get_owner_id(request: web.Request) -> str | None:
    """Return the owner id for the secret in the query parameter `owner`."""
    return compute_owner_id(request.query.get("owner"))


async def read_job(request: web.Request) -> Job:
    """Return the job, not queued, for a body with `prompt` and optionally `targets`. Its path aliases are stored.

    Raises:
        InvalidArgumentError: The body is not such a JSON object.
    """
    owner_id = get_owner_id(request)
    try:
        body = await request.json()
        extract_path_aliases(body["prompt"], owner_id)
    except (ValueError, KeyError, TypeError, AttributeError):
        raise InvalidArgumentError("Expected a JSON body with a graph as 'prompt'.", parameter="prompt") from None
    return Job("", body["prompt"], target_ids=body.get("targets"), owner_id=owner_id)


class _ResponseStream(io.RawIOBase):
    """A blocking file object through which a worker thread writes to a response on the event loop."""

    def __init__(self, response: web.StreamResponse, loop: asyncio.AbstractEventLoop) -> None:
        self._response = response
        self._loop = loop

    def write(self, data: Any) -> int:
        asyncio.run_coroutine_threadsafe(self._response.write(bytes(data)), self._loop).result()
        return len(data)


async def stream_response(
    request: web.Request, headers: dict[str, str], write_body: Callable[[io.RawIOBase], None]
) -> web.StreamResponse:
    """Run `write_body` in a worker thread, and send its output as it is written."""
    response = web.StreamResponse(headers=PRIVATE_HEADERS | headers)
    await response.prepare(request)
    with suppress(ConnectionError):  # The client has cancelled.
        await asyncio.to_thread(write_body, _ResponseStream(response, asyncio.get_running_loop()))
    return response
