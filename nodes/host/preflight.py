"""Validation of a whole job before its first long-running node, through the hooks of node_base.py.

ComfyUI's `validate_inputs` cannot do this: it drops the invalid output node and runs the rest of the graph.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any, NamedTuple

from ...haa_engine.models.catalog.entries import CatalogEntry
from ...haa_engine.models.errors import MissingModelError
from ...haa_engine.models.facade import Models
from ...haa_engine.models.resolver import require_files
from ...haa_engine.runtime.errors import HaaError
from ..errors import RejectedOutputError, replace_message
from .directories import get_model_store
from .graph import Job, QueuedNode, collect_with_ancestors
from .node_base import ModelNode, PackNode
from .prompt_queue import get_node_classes, get_running_job
from .stock_vae import find_linked_vae_file

DOWNLOAD_ADVICE = "In the browser, Run offers to download them; a script can turn on download_missing."
# No hook reads the inputs whose names end like this.
IMAGE_INPUT_SUFFIXES = ("images", "photo_info")


class MissingFile(NamedTuple):
    """A catalog file that is not on disk, and a node that reads it."""

    node: QueuedNode
    entry: CatalogEntry


def validate_running_job() -> None:
    """Validate the running job, once. Every node calls this before a download or other long-running work.

    Raises:
        HaaError: A node is certain to fail. The error keeps its type, and its message names the node.
        MissingModelError: A required model file is missing, and no node will download it.
    """
    _validate_job_cached(get_running_job().id)


def collect_node_errors(job: Job) -> dict[str, HaaError]:
    """Return the error of each node of `job` that is certain to fail, by node id. Missing models are not checked."""
    errors = {}
    for node in list_scheduled_nodes(job):
        try:
            _validate_node(node, job)
        except HaaError as error:
            errors[error.details["node_id"]] = error
    return errors


def list_scheduled_nodes(job: Job) -> list[QueuedNode]:
    """Return this pack's nodes that the selected outputs of `job` depend on, including those outputs."""
    targets = [
        node
        for node in job.nodes.values()
        if _is_output_node(node) and (job.target_ids is None or node.id in job.target_ids)
    ]
    return [node for node in collect_with_ancestors(targets) if _is_instance_of(node, PackNode)]


def find_missing_files(job: Job, include_optional: bool = False) -> list[MissingFile]:
    """Return the catalog files that `job` reads and that are not on disk.

    A node is skipped if one of its inputs is unknown until the graph runs.

    Raises:
        HaaError: The inputs of a node are invalid.
    """
    missing_files = []
    for node in list_scheduled_nodes(job):
        if not _is_instance_of(node, ModelNode) or (values := _resolve_inputs(node)) is None:
            continue
        with _attribute_errors_to(node):
            requirements = _get_class(node).get_model_requirements(values)
            models = requirements.create_models()
            files = requirements.list_required_files(models)
            if include_optional and requirements.list_optional_files:
                files = [*files, *requirements.list_optional_files(models)]
        missing_files += [MissingFile(node, file) for file in files if isinstance(file, CatalogEntry)]
    return missing_files


@lru_cache(maxsize=1)
def _validate_job_cached(job_id: str) -> None:
    job = get_running_job()
    for node in list_scheduled_nodes(job):
        _validate_node(node, job)
    _validate_model_files(job)


def _validate_node(node: QueuedNode, job: Job) -> None:
    with _attribute_errors_to(node):
        _get_class(node).validate_queued_node(node)
        if _is_output_node(node) and job.accepted_ids is not None and node.id not in job.accepted_ids:
            raise RejectedOutputError("ComfyUI rejected an input of this node or of an upstream node, marked in red.")
    _infer_outputs(node)  # Raises if the inputs are invalid.


def _validate_model_files(job: Job) -> None:
    missing_files = find_missing_files(job)
    pending_downloads = [entry for node, entry in missing_files if _may_download(node)]
    unavailable_files = [entry for _, entry in missing_files if entry not in pending_downloads]
    try:
        require_files(Models(store=get_model_store()), unavailable_files)
    except MissingModelError as error:
        raise replace_message(error, f"Nothing was started. {DOWNLOAD_ADVICE} {error}") from None


def _may_download(node: QueuedNode) -> bool:
    """A linked `download_missing` is unknown until the graph runs, so it counts as true."""
    return "download_missing" in node.links or bool(node.widget_values.get("download_missing"))


def _infer_outputs(node: QueuedNode) -> tuple[Any, ...] | None:
    if not _is_instance_of(node, PackNode) or (values := _resolve_inputs(node)) is None:
        return None
    with _attribute_errors_to(node):
        return _get_class(node).infer_outputs(values)


def _resolve_inputs(node: QueuedNode) -> dict[str, Any] | None:
    """Return the `values` for the hooks of `node`, or None if one is unknown until the graph runs."""
    values = dict(node.widget_values)
    for name, link in node.links.items():
        source, output_index = link
        if name.endswith(IMAGE_INPUT_SUFFIXES):
            continue
        if source.node_type.startswith("Primitive") and "value" in source.widget_values:
            values[name] = source.widget_values["value"]
        elif vae_path := find_linked_vae_file(link):
            values[name] = vae_path
        elif (outputs := _infer_outputs(source)) is not None:
            values[name] = outputs[output_index]
        else:
            return None
    return values


def _get_class(node: QueuedNode) -> Any:
    return get_node_classes().get(node.node_type)


def _is_instance_of(node: QueuedNode, base_class: type) -> bool:
    node_class = _get_class(node)
    return isinstance(node_class, type) and issubclass(node_class, base_class)


def _is_output_node(node: QueuedNode) -> bool:
    return bool(getattr(_get_class(node), "OUTPUT_NODE", False))


@contextmanager
def _attribute_errors_to(node: QueuedNode) -> Iterator[None]:
    """ComfyUI attributes an error to the running node, which need not be the invalid one."""
    try:
        yield
    except HaaError as error:
        message = f"Nothing was started, because of the node '{node.title}' (#{node.id}). {error}"
        raise replace_message(error, message, node_id=node.id) from None
