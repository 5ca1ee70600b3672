"""The error with which the pack refused a job, kept for the node that caused it. ComfyUI's page does not show it."""

from collections import deque
from dataclasses import dataclass
from typing import Any, Self

from ...haa_engine.runtime.errors import HaaError
from ..errors import replace_message
from .messages import replace_flags
from .prompt_queue import get_running_job, get_running_node

MAX_REFUSAL_COUNT = 200


@dataclass(frozen=True)
class Refusal:
    """A HaaError, without its traceback.

    Attributes:
        job_id: The refused job.
        node_id: The node at fault, which need not be the one that raised the error.
        error_type: The name of the error's class.
        message: The error's message, naming widgets.
    """

    job_id: str
    node_id: str
    error_type: str
    message: str

    @classmethod
    def from_error(cls, error: HaaError, job_id: str, raising_node_id: str) -> Self:
        node_id = error.details.get("node_id", raising_node_id)
        return cls(job_id, node_id, type(error).__name__, replace_flags(str(error)))


_refusals: deque[Refusal] = deque(maxlen=MAX_REFUSAL_COUNT)


def find_refusal(job_id: str) -> Refusal | None:
    return next((refusal for refusal in list(_refusals) if refusal.job_id == job_id), None)


def add_refusal_reporting(node_class: Any) -> Any:
    """Return a subclass of `node_class` whose `execute` records a HaaError, and raises it with widget names."""

    class ReportingNode(node_class):
        @classmethod
        def execute(cls, **inputs: Any) -> Any:
            try:
                return super().execute(**inputs)
            except HaaError as error:
                job = get_running_job()
                refusal = Refusal.from_error(error, job.id, get_running_node(job).id)
                _refusals.append(refusal)
                raise replace_message(error, refusal.message) from error

    ReportingNode.__name__ = node_class.__name__
    return ReportingNode
