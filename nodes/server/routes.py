"""Registration of the HTTP routes. A request contains random keys, never a path to read or write."""

from functools import wraps

from aiohttp import web
from server import PromptServer

from ...haa_engine.runtime.errors import HaaError
from ..host.messages import replace_flags
from . import preflight_routes, summary_routes, upload_routes
from .responses import PRIVATE_HEADERS, Handler


def register_routes() -> None:
    """Add this pack's routes to ComfyUI's server, which serves them under /api."""
    for module in (upload_routes, summary_routes, preflight_routes):
        for method, path, handler in module.list_routes():
            PromptServer.instance.routes.route(method, path)(_translate_errors(handler))


def _translate_errors(handler: Handler) -> Handler:
    """Respond to a HaaError with status 400 and its message."""

    @wraps(handler)
    async def handle_request(request: web.Request) -> web.StreamResponse:
        try:
            return await handler(request)
        except HaaError as error:
            return web.Response(status=400, text=replace_flags(str(error)), headers=PRIVATE_HEADERS)

    return handle_request
