"""ComfyUI's entry point to the node pack."""

from typing import Any

WEB_DIRECTORY = "./web"


async def comfy_entrypoint() -> Any:
    """Register the routes and the hooks, and return the `ComfyExtension` that lists the nodes."""
    # The imports are local because pytest and other tools import this file without ComfyUI.
    from . import haa_engine  # noqa: F401  # First, because it reports an unsupported Python version.
    from .nodes.extension import HaaExtension
    from .nodes.host.migration import migrate_private_storage
    from .nodes.host.model_cache import register_free_memory_listener
    from .nodes.host.prompt_queue import register_prompt_handler
    from .nodes.server.routes import register_routes

    migrate_private_storage()
    register_routes()
    register_prompt_handler()
    register_free_memory_listener()
    return HaaExtension()
