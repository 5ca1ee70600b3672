"""A hash of everything that a node's result depends on: its signature, and the photos that its ancestors read."""

from functools import lru_cache

from ...haa_engine.runtime.errors import HaaError
from ...haa_engine.storage.cache_key import compute_cache_key
from .graph import QueuedNode, collect_with_ancestors
from .node_base import PackNode
from .prompt_queue import get_node_classes, get_running_job, get_running_node

MAX_CACHED_FINGERPRINT_COUNT = 1024


def compute_input_state(node: QueuedNode) -> str:
    """Return the state of `node` with the files as they are now."""
    return _hash_state(node, [_compute_source_fingerprint(source) for source in collect_with_ancestors([node])])


def get_running_input_state() -> str:
    """Return the state of the running node with the files as its job first saw them; a job can run for hours."""
    job = get_running_job()
    node = get_running_node(job)
    sources = collect_with_ancestors([node])
    return _hash_state(node, [_compute_running_fingerprint_cached(job.id, source.id) for source in sources])


def _hash_state(node: QueuedNode, fingerprints: list[str | None]) -> str:
    return compute_cache_key("input_state", 1, signature=node.signature, fingerprints=set(fingerprints))


@lru_cache(maxsize=MAX_CACHED_FINGERPRINT_COUNT)
def _compute_running_fingerprint_cached(job_id: str, node_id: str) -> str | None:
    return _compute_source_fingerprint(get_running_job().nodes[node_id])


def _compute_source_fingerprint(node: QueuedNode) -> str | None:
    node_class = get_node_classes().get(node.node_type)
    if not isinstance(node_class, type) or not issubclass(node_class, PackNode):
        return None
    try:
        return node_class.compute_source_fingerprint(node)
    except (HaaError, OSError):
        return "unreadable"
