"""A queued prompt as a graph that can be inspected before it runs."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from ...haa_engine.storage.cache_key import compute_cache_key

NODE_TYPE_PREFIX = "HAA"


class Link(NamedTuple):
    """The output that feeds an input."""

    source: "QueuedNode"
    output_index: int


@dataclass(eq=False)
class QueuedNode:
    """One node of a queued prompt.

    Attributes:
        id: The node's key in the prompt.
        node_type: The prompt's `class_type`, which is a schema's `node_id`.
        title: The title shown in the editor.
        owner_id: The job's owner.
        widget_values: The constant inputs, by name.
        links: The linked inputs, by name. Their values are unknown until the graph runs.
        linked_output_indices: The outputs that feed another node.
    """

    id: str
    node_type: str
    title: str
    owner_id: str | None = None
    widget_values: dict[str, Any] = field(default_factory=dict)
    links: dict[str, Link] = field(default_factory=dict, repr=False)
    linked_output_indices: set[int] = field(default_factory=set)

    @property
    def belongs_to_pack(self) -> bool:
        return self.node_type.startswith(NODE_TYPE_PREFIX)

    @cached_property
    def signature(self) -> str:
        """A hash of the node and its ancestors; equal for nodes that share an entry in ComfyUI's output cache."""
        links = {name: (link.source.signature, link.output_index) for name, link in self.links.items()}
        return compute_cache_key("node", 1, node_type=self.node_type, widget_values=self.widget_values, links=links)


@dataclass
class Job:
    """One entry of ComfyUI's queue or history.

    Attributes:
        id: ComfyUI's `prompt_id`.
        prompt: The graph in ComfyUI's API format.
        workflow_id: The id of the workflow that was queued, if the client sent one.
        target_ids: The output nodes selected for partial execution; None selects all.
        accepted_ids: The output nodes that passed ComfyUI's validation; None before validation.
        cached_ids: The nodes whose outputs came from ComfyUI's cache.
        owner_id: Whose uploads and path aliases the job's widgets refer to; see owners.py.
    """

    id: str
    prompt: Mapping[str, Any]
    workflow_id: str | None = None
    target_ids: list[str] | None = None
    accepted_ids: list[str] | None = None
    cached_ids: list[str] = field(default_factory=list)
    owner_id: str | None = None

    @property
    def cached_nodes(self) -> list[QueuedNode]:
        return [self.nodes[node_id] for node_id in self.cached_ids]

    @cached_property
    def nodes(self) -> dict[str, QueuedNode]:
        """The prompt's nodes by id, with their links resolved."""
        nodes = {}
        for node_id, entry in self.prompt.items():
            node_type = entry.get("class_type", "")
            title = entry.get("_meta", {}).get("title", node_type)
            nodes[node_id] = QueuedNode(node_id, node_type, title, self.owner_id)
        for node_id, node in nodes.items():
            for name, value in self.prompt[node_id].get("inputs", {}).items():
                if not isinstance(value, list):
                    node.widget_values[name] = value
                elif len(value) == 2 and value[0] in nodes:
                    node.links[name] = Link(nodes[value[0]], value[1])
                    nodes[value[0]].linked_output_indices.add(value[1])
        return nodes


def collect_with_ancestors(nodes: Iterable[QueuedNode]) -> list[QueuedNode]:
    """Return `nodes` and every node that they depend on, in breadth-first order and without duplicates."""
    collected = list(dict.fromkeys(nodes))
    for node in collected:  # The list is also the queue of the search.
        for link in node.links.values():
            if link.source not in collected:
                collected.append(link.source)
    return collected
