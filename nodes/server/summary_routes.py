"""The routes for the nodes' summaries, and for the reports, images and files that those refer to."""

import asyncio
import io
import os
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from aiohttp import web

from ..host.graph import Job
from ..host.private_storage import KEY_PATTERN
from ..host.prompt_queue import find_latest_job
from ..host.refusals import Refusal, find_refusal
from ..host.summaries import Summary, WrittenFile, find_summary, get_workflow_summaries
from .responses import PRIVATE_HEADERS, Route, get_owner_id, read_job, stream_response

SUMMARY_ROUTE = f"/haa/summaries/{{summary:{KEY_PATTERN}}}"
# A report contains user-supplied text, so it may run no script and load no resource. The policy is a meta element
# because ComfyUI's middleware can overwrite the header.
CONTENT_SECURITY_PREAMBLE = b"""<!doctype html><meta http-equiv="Content-Security-Policy"
 content="default-src 'none'; form-action 'none'; img-src data:; style-src 'unsafe-inline'">"""
# What a node shows beside a refusal if it has never reported anything.
EMPTY_SUMMARY = Summary(job_id="", workflow_id=None, owner_id=None, node_id="", node_signature="", input_state="")


def list_routes() -> list[Route]:
    return [
        ("GET", "/haa/summaries", _list_summaries),
        ("POST", "/haa/summaries", _list_summaries),
        ("GET", SUMMARY_ROUTE + "/report/{page}", _get_report_page),
        ("GET", SUMMARY_ROUTE + "/images/{index:[0-9]{1,9}}", _get_image),
        ("GET", SUMMARY_ROUTE + "/files", _download_files),
    ]


def serialize_refusal(refusal: Refusal) -> dict[str, str]:
    return {"message": refusal.message, "type": refusal.error_type}


async def _list_summaries(request: web.Request) -> web.Response:
    """A summary is outdated relative to the graph in a POST's body, or else to the workflow's latest job."""
    workflow_id = request.query.get("workflow", "")
    owner_id = get_owner_id(request)
    latest_job = find_latest_job(workflow_id, owner_id)
    current_job = await read_job(request) if request.method == "POST" else latest_job

    def serialize_summaries() -> dict[str, dict[str, Any]]:
        records = {
            node_id: _serialize_summary(summary) | {"outdated": _is_outdated(summary, node_id, current_job)}
            for node_id, summary in get_workflow_summaries(workflow_id, owner_id, latest_job).items()
        }
        if latest_job and (refusal := find_refusal(latest_job.id)):
            empty_record = _serialize_summary(EMPTY_SUMMARY) | {"key": None, "outdated": False}
            records.setdefault(refusal.node_id, empty_record)["refusal"] = serialize_refusal(refusal)
        return records

    return web.json_response(await asyncio.to_thread(serialize_summaries), headers=PRIVATE_HEADERS)


def _is_outdated(summary: Summary, node_id: str, current_job: Job | None) -> bool:
    node = current_job.nodes.get(node_id) if current_job else None
    return node is None or not summary.is_current_for(node)


def _serialize_summary(summary: Summary) -> dict[str, Any]:
    indices_by_label: dict[str, list[int]] = {}
    for index, (label, _) in enumerate(summary.images):
        indices_by_label.setdefault(label, []).append(index)
    return {
        "key": summary.key,
        "lines": summary.lines,
        "warnings": summary.warnings,
        "verdicts": summary.verdicts,
        "table": summary.table,
        "image_groups": [{"label": label, "images": indices} for label, indices in indices_by_label.items()],
        "report": summary.report_pages[0].path.name if summary.report_pages else None,
        "files": len(summary.files),
        "refusal": None,
    }


def _get_summary_files(request: web.Request, select_files: Callable[[Summary], list[WrittenFile]]) -> list[Path]:
    """Raise 404 if the summary or the files are unknown, and 410 if a file has changed since it was written."""
    summary = find_summary(request.match_info["summary"])
    files = select_files(summary) if summary else []
    if not files:
        raise web.HTTPNotFound(text="This result is no longer available. Run the workflow again.")
    if not all(file.is_unchanged() for file in files):
        raise web.HTTPGone(text="A file of this result has been deleted or changed. Run the workflow again.")
    return [file.path for file in files]


async def _get_report_page(request: web.Request) -> web.Response:
    page_name = request.match_info["page"]  # Only compared with the names of the report's pages, never used as a path.
    paths = _get_summary_files(
        request, lambda summary: [page for page in summary.report_pages if page.path.name == page_name]
    )
    body = CONTENT_SECURITY_PREAMBLE + await asyncio.to_thread(paths[0].read_bytes)
    return web.Response(body=body, content_type="text/html", charset="utf-8", headers=PRIVATE_HEADERS)


async def _get_image(request: web.Request) -> web.FileResponse:
    index = int(request.match_info["index"])
    (path,) = _get_summary_files(request, lambda summary: summary.image_files[index : index + 1])
    return web.FileResponse(path, headers=PRIVATE_HEADERS)


async def _download_files(request: web.Request) -> web.StreamResponse:
    paths = _get_summary_files(request, lambda summary: summary.files)
    common_directory = os.path.commonpath([path.parent for path in paths])

    def write_archive(stream: io.RawIOBase) -> None:
        with zipfile.ZipFile(stream, "w") as archive:
            for path in paths:
                archive.writestr(zipfile.ZipInfo(path.relative_to(common_directory).as_posix()), path.read_bytes())

    headers = {"Content-Type": "application/zip", "Content-Disposition": "attachment"}
    return await stream_response(request, headers, write_archive)
