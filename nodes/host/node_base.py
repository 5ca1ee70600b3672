"""Base classes of this pack's nodes, with the hooks that preflight.py calls before a job runs.

A hook must have no side effects. Its `values` are the node's inputs by name, not wrapped in lists, and without the
images and `photo_info`.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from comfy_api.latest import io

from ...haa_engine.models.facade import Models
from ...haa_engine.models.resolver import ModelFile
from .directories import get_model_store
from .graph import QueuedNode

type InputValues = Mapping[str, Any]
type FileLister = Callable[[Models], list[ModelFile]]


@dataclass(frozen=True)
class ModelRequirements:
    """The models that a node reads.

    Attributes:
        choices: The fields of `Models` that the node's inputs set.
        list_required_files: Lists the files without which the node fails.
        list_optional_files: Lists files that add to its result, if there are any. May repeat required files.
    """

    choices: Mapping[str, Any]
    list_required_files: FileLister
    list_optional_files: FileLister | None = None

    def create_models(self) -> Models:
        """Return the chosen models, to be looked up in ComfyUI's model directories."""
        return Models(store=get_model_store(), **self.choices)


class PackNode(io.ComfyNode):
    """A node of this pack."""

    @classmethod
    def validate_queued_node(cls, node: QueuedNode) -> None:
        """Raise a HaaError if `node` is certain to fail."""

    @classmethod
    def compute_source_fingerprint(cls, node: QueuedNode) -> str | None:
        """Return a value that changes with the photos that `node` reads from disk, or None if it reads none."""
        return None

    @classmethod
    def infer_outputs(cls, values: InputValues) -> tuple[Any, ...] | None:
        """Return the outputs, in as much detail as the hooks of downstream nodes read, without running the node.

        Returns:
            One value per output, or None if the outputs are unknown until the node runs.

        Raises:
            HaaError: `values` are invalid.
        """
        return None


class ModelNode(PackNode):
    """A node that selects model files, which can be downloaded for it."""

    @classmethod
    def get_model_requirements(cls, values: InputValues) -> ModelRequirements:
        """Return the models that the node reads with these inputs."""
        raise NotImplementedError
