"""Access to ComfyUI's prompt queue, history and node registry."""

from collections.abc import Mapping, Sequence
from importlib import import_module
from typing import Any

from comfy_execution.utils import get_executing_context
from server import PromptServer

from .graph import Job, QueuedNode
from .owners import extract_owner_id
from .private_paths import extract_path_aliases

TARGET_IDS_KEY = "haa_targets"
OWNER_ID_KEY = "haa_owner_id"


def register_prompt_handler() -> None:
    """Make ComfyUI pass every prompt request through this pack before queueing it."""
    PromptServer.instance.add_on_prompt_handler(_handle_prompt_request)


def get_node_classes() -> Mapping[str, Any]:
    """Return every node class that ComfyUI has registered, by node type."""
    # ComfyUI's top-level module; mypy would resolve a plain import to this package.
    return import_module("nodes").NODE_CLASS_MAPPINGS


def get_running_job() -> Job:
    """Return the job that is executing the caller."""
    prompt_id = get_executing_context().prompt_id
    return next(job for job in _list_running_jobs() if job.id == prompt_id)


def get_running_node(job: Job | None = None) -> QueuedNode:
    """Return the node that is executing the caller, as a member of `job` (by default, of the running job)."""
    nodes = (job or get_running_job()).nodes
    node_id = get_executing_context().node_id
    # A node created by node expansion is not in the prompt. Its id starts with "<parent id>.".
    return nodes.get(node_id) or nodes[node_id.partition(".")[0]]


def find_latest_job(workflow_id: str, owner_id: str | None) -> Job | None:
    """Return an owner's most recently started job of a workflow, or None if the queue and the history have none."""
    jobs = _list_running_jobs()
    for entry in reversed(PromptServer.instance.prompt_queue.get_history().values()):
        messages = dict((entry["status"] or {}).get("messages", ()))
        cached_ids = messages.get("execution_cached", {}).get("nodes", [])
        jobs.append(_parse_queue_item(entry["prompt"], cached_ids))
    return next((job for job in jobs if (job.workflow_id, job.owner_id) == (workflow_id, owner_id)), None)


def _handle_prompt_request(request: dict[str, Any]) -> dict[str, Any]:
    extra_data = request["extra_data"] = request.get("extra_data") or {}
    extra_data[OWNER_ID_KEY] = None  # ComfyUI's history shows owner ids, so one in a request is never accepted.
    # The queue item does not distinguish unselected outputs from rejected ones, so the selection is stored with it.
    if (target_ids := request.get("partial_execution_targets")) is not None:
        extra_data[TARGET_IDS_KEY] = target_ids
    prompt = request.get("prompt", {})
    extra_data[OWNER_ID_KEY] = extract_owner_id(prompt)
    extract_path_aliases(prompt, extra_data[OWNER_ID_KEY])
    return request


def _list_running_jobs() -> list[Job]:
    running_items, _ = PromptServer.instance.prompt_queue.get_current_queue_volatile()
    return [_parse_queue_item(item, cached_ids=[]) for item in running_items]


def _parse_queue_item(item: Sequence[Any], cached_ids: list[str]) -> Job:
    prompt_id, prompt, extra_data, accepted_ids = item[1:5]
    workflow = (extra_data.get("extra_pnginfo") or {}).get("workflow") or {}
    target_ids = extra_data.get(TARGET_IDS_KEY)
    return Job(
        prompt_id, prompt, workflow.get("id"), target_ids, accepted_ids, cached_ids, extra_data.get(OWNER_ID_KEY)
    )
