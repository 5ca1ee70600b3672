"""Frees the engine's cache of model weights when ComfyUI frees its own: on request, and under RAM pressure.

ComfyUI evicts only node outputs. Weights held by an output would be read again after every change of a widget, so
they stay in the engine's cache, and this module follows the host's rules for it.
"""

import asyncio
import sys
import threading
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager

from aiohttp import web
from comfy.cli_args import args as host_options
from server import PromptServer

from ...haa_engine.models.loading import clear_model_caches
from ...haa_engine.runtime.hardware import get_available_ram_bytes

FREE_MEMORY_PATHS = ("/free", "/api/free")
POLL_SECONDS = 1.0
# The smallest default of ComfyUI's --cache-ram.
MIN_RAM_HEADROOM_BYTES = 2 * 2**30
# Above 1, so that idle weights are freed before ComfyUI evicts the outputs of a running workflow.
HEADROOM_FACTOR = 1.25

# Set while a node uses the cache. Each idle period has its own event.
_idle_period_ended = threading.Event()


def register_free_memory_listener() -> None:
    """Clear the cache whenever a client asks ComfyUI to free its memory."""
    PromptServer.instance.app.middlewares.append(_observe_free_memory_request)


@contextmanager
def retain_model_cache() -> Iterator[None]:
    """Keep the cache inside the block. Afterwards, clear it once RAM runs low, or at once under --cache-none."""
    global _idle_period_ended
    _idle_period_ended.set()
    try:
        yield
    finally:
        if host_options.cache_none:
            clear_model_caches()
        else:
            _idle_period_ended = threading.Event()
            arguments = (_get_min_available_bytes(), _idle_period_ended)
            threading.Thread(target=_clear_under_ram_pressure, args=arguments, daemon=True).start()


def _get_min_available_bytes() -> float:
    """Call this during a prompt, when ComfyUI's headroom is set. Early releases have none."""
    host_headroom_bytes = getattr(sys.modules.get("comfy.memory_management"), "RAM_CACHE_HEADROOM", 0)
    return HEADROOM_FACTOR * (host_headroom_bytes or MIN_RAM_HEADROOM_BYTES)


def _clear_under_ram_pressure(min_available_bytes: float, stop_event: threading.Event) -> None:
    while not stop_event.wait(POLL_SECONDS):
        if get_available_ram_bytes() < min_available_bytes:
            clear_model_caches()
            return


@web.middleware
async def _observe_free_memory_request(
    request: web.Request, handler: Callable[[web.Request], Awaitable[web.StreamResponse]]
) -> web.StreamResponse:
    response = await handler(request)
    was_accepted = request.method == "POST" and request.path in FREE_MEMORY_PATHS and response.status == 200
    if was_accepted and (await request.json()).get("free_memory"):
        await asyncio.to_thread(clear_model_caches)
    return response
