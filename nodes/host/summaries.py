"""The summary that each node shows after a run, held in the server's memory.

Summaries are not stored in the workflow, because workflows are shared. Nor are they a node's UI output, because
ComfyUI sends that to whichever workflow is open, indexes its images for the gallery, and does not send it for a cached
node in the middle of a graph.
"""

import io
import logging
import secrets
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from PIL import Image
from server import PromptServer

from ...haa_engine.runtime.filesystem import get_file_fingerprints, replace_file
from .directories import get_preview_directory, prepare_private_directory
from .graph import Job, QueuedNode
from .input_state import compute_input_state, get_running_input_state
from .messages import replace_flags
from .prompt_queue import get_running_job, get_running_node

MAX_SUMMARY_COUNT = 2000
SUMMARY_EVENT = "haa.summary"

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class WrittenFile:
    """A file that a node wrote, with its fingerprint: a later file at the same path may be an unprotected photo."""

    path: Path
    fingerprint: object

    @classmethod
    def from_path(cls, path: Path) -> Self:
        return cls(path, get_file_fingerprints([path]))

    def is_unchanged(self) -> bool:
        return self.path.is_file() and get_file_fingerprints([self.path]) == self.fingerprint


@dataclass
class Summary:
    """What one node reported in one job.

    Attributes:
        job_id: The job's id.
        workflow_id: The id of the job's workflow.
        owner_id: The job's owner.
        node_id: The node's id in that job.
        node_signature: `QueuedNode.signature`.
        input_state: The node's input state, which matches the summary to later cache hits.
        lines: The text, without the warnings.
        warnings: The lines to highlight.
        verdicts: The verdict's word, by the threat's label.
        table: Rows of cells, starting with the header.
        images: Each image's group label and file.
        report_pages: The HTML pages of the report, starting with the main page.
        files: The files to offer for download.
        key: A random key. The routes take it instead of a path.
    """

    job_id: str
    workflow_id: str | None
    owner_id: str | None
    node_id: str
    node_signature: str
    input_state: str
    lines: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    verdicts: dict[str, str] = field(default_factory=dict)
    table: list[list[str]] = field(default_factory=list)
    images: list[tuple[str, WrittenFile]] = field(default_factory=list)
    report_pages: list[WrittenFile] = field(default_factory=list)
    files: list[WrittenFile] = field(default_factory=list)
    key: str = field(default_factory=lambda: secrets.token_hex(16))

    @property
    def image_files(self) -> list[WrittenFile]:
        return [file for _, file in self.images]

    def are_files_unchanged(self) -> bool:
        return all(file.is_unchanged() for file in self.files + self.report_pages + self.image_files)

    def is_current_for(self, node: QueuedNode) -> bool:
        """Return whether `node` has the inputs, photos included, that this summary was made from."""
        # The signature is compared first, so that no directory is listed for a path that is still being typed.
        return self.node_signature == node.signature and self.input_state == compute_input_state(node)


_summaries: deque[Summary] = deque(maxlen=MAX_SUMMARY_COUNT)
_rerun_tokens: dict[str, str] = {}  # By input state.


def publish_summary(
    text: str,
    *,
    warnings: Sequence[str] = (),
    verdicts: Mapping[str, str] | None = None,
    table: Sequence[Sequence[str]] = (),
    images: Mapping[str, Iterable[Image.Image | Path]] | None = None,
    report_pages: Sequence[Path] = (),
    files: Sequence[Path] = (),
) -> None:
    """Append to the running node's summary, log the text, and send it to the client as the event `haa.summary`.

    A warning is therefore visible even if none of the node's outputs is connected.

    Args:
        text: The lines to show. It may include the warnings.
        warnings: The lines to highlight.
        verdicts: The verdict's word, by the threat's label.
        table: Rows of cells, starting with the header.
        images: Groups of private images to show side by side, by label. A path is a PNG or JPEG file.
        report_pages: HTML files. A button opens the first, which may link to the others by file name.
        files: The files that the download button packs.
    """
    text = replace_flags(text)
    warnings = [replace_flags(warning) for warning in warnings]
    stored_images = [(label, _store_image(image)) for label, group in (images or {}).items() for image in group]
    job = get_running_job()
    node = get_running_node(job)
    summary = _get_or_create_summary(job, node)
    summary.lines += [line for line in text.splitlines() if line not in warnings]
    summary.warnings += warnings
    summary.verdicts |= verdicts or {}
    summary.table += map(list, table)
    summary.images += stored_images
    summary.report_pages += map(WrittenFile.from_path, report_pages)
    summary.files += map(WrittenFile.from_path, files)

    full_text = "\n".join([*(warning for warning in warnings if warning not in text), text])
    logger.info("%s", full_text)
    payload = {"prompt_id": job.id, "node": node.id, "kind": node.node_type, "text": full_text}
    PromptServer.instance.send_sync(SUMMARY_EVENT, payload, PromptServer.instance.client_id)


def get_workflow_summaries(workflow_id: str, owner_id: str | None, latest_job: Job | None) -> dict[str, Summary]:
    """Return the last summary of each node of an owner's workflow, by node id.

    A summary outlasts later jobs in which its node failed or did not run, because the node's pictures do too. Use
    `Summary.is_current_for` to tell whether it still applies.

    Args:
        workflow_id: The workflow's id.
        owner_id: Its owner.
        latest_job: Its latest job. A cached node in it gets the summary of the run that filled the cache.
    """
    summaries = {
        summary.node_id: summary
        for summary in list(_summaries)
        if (summary.workflow_id, summary.owner_id) == (workflow_id, owner_id)
    }
    for node in latest_job.cached_nodes if latest_job else []:
        if cached_summary := _find_current_summary(node):
            summaries[node.id] = cached_summary
    return summaries


def find_summary(key: str) -> Summary | None:
    """Return the summary whose `Summary.key` is `key`, or None if it has been evicted."""
    return _find_latest(lambda summary: summary.key == key)


def refresh_rerun_token() -> str:
    """Return a value for `fingerprint_inputs` that reruns the running node if a file of its last run has changed.

    The token changes when such a file is deleted or modified. It keeps its new value after the rerun, so that the
    following run is a cache hit again. It is unrelated to any `Summary.key`, because stock nodes embed it in PNG files.
    """
    input_state = get_running_input_state()
    latest = _find_latest(lambda summary: summary.input_state == input_state)
    if latest is not None and not latest.are_files_unchanged():
        _rerun_tokens[input_state] = secrets.token_hex(16)
    return _rerun_tokens.get(input_state, "")


def _find_current_summary(node: QueuedNode) -> Summary | None:
    if not node.belongs_to_pack:
        return None
    input_state = compute_input_state(node)
    return _find_latest(lambda summary: summary.input_state == input_state)


def _store_image(image: Image.Image | Path) -> WrittenFile:
    if isinstance(image, Path):
        return WrittenFile.from_path(image)
    buffer = io.BytesIO()
    image.save(buffer, "PNG", compress_level=1)
    prepare_private_directory()
    path = get_preview_directory() / f"{secrets.token_hex(16)}.png"
    return WrittenFile.from_path(replace_file(path, buffer.getvalue(), owner_only=True))


def _get_or_create_summary(job: Job, node: QueuedNode) -> Summary:
    summary = _find_latest(lambda candidate: candidate.job_id == job.id and candidate.node_id == node.id)
    if summary is None:
        summary = Summary(job.id, job.workflow_id, job.owner_id, node.id, node.signature, get_running_input_state())
        _summaries.append(summary)
    return summary


def _find_latest(predicate: Callable[[Summary], bool]) -> Summary | None:
    snapshot = list(_summaries)  # The routes read in one thread while a job appends in another.
    return next(filter(predicate, reversed(snapshot)), None)
