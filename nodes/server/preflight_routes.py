"""The routes that the page calls before it queues a job: its refusals, its missing models, and their download."""

import asyncio
import io
import json
from dataclasses import asdict
from typing import Any

from aiohttp import web

from ...haa_engine.models.catalog.entries import get_entry
from ...haa_engine.models.facade import Models
from ...haa_engine.runtime.errors import HaaError
from ...haa_engine.runtime.progress import Progress
from ..host.directories import get_model_store
from ..host.preflight import collect_node_errors, find_missing_files
from ..host.refusals import Refusal
from .responses import PRIVATE_HEADERS, Route, read_job, stream_response
from .summary_routes import serialize_refusal


def list_routes() -> list[Route]:
    return [
        ("POST", "/haa/preflight", _list_refusals),
        ("POST", "/haa/models/missing", _list_missing_models),
        ("POST", "/haa/models/download", _download_models),
    ]


async def _list_refusals(request: web.Request) -> web.Response:
    """The page asks for these first, so that it offers no download for a job that has no photos."""
    job = await read_job(request)
    errors = await asyncio.to_thread(collect_node_errors, job)
    refusals = [Refusal.from_error(error, job.id, node_id) for node_id, error in errors.items()]
    body = {"refusals": {refusal.node_id: serialize_refusal(refusal) for refusal in refusals}}
    return web.json_response(body, headers=PRIVATE_HEADERS)


async def _list_missing_models(request: web.Request) -> web.Response:
    job = await read_job(request)

    def serialize_missing_entries() -> list[dict[str, Any]]:
        entries = {entry.name: entry for _, entry in find_missing_files(job, include_optional=True)}
        required_names = {entry.name for _, entry in find_missing_files(job)}
        records = [asdict(entry) | {"optional": name not in required_names} for name, entry in entries.items()]
        return sorted(records, key=lambda record: record["optional"])

    return web.json_response(await asyncio.to_thread(serialize_missing_entries))


async def _download_models(request: web.Request) -> web.StreamResponse:
    """Stream one line of JSON per progress update. Closing the connection cancels the download."""
    entries = [get_entry(str(name)) for name in await request.json()]

    def download_entries(stream: io.RawIOBase) -> None:
        def send_event(**fields: Any) -> None:
            stream.write(json.dumps(fields).encode() + b"\n")

        def send_progress(progress: Progress) -> None:
            send_event(stage=progress.stage, done=progress.done, total=progress.total)

        try:
            Models(store=get_model_store()).download(entries, send_progress)
        except HaaError as error:
            send_event(error=str(error))
        else:
            send_event(finished=True)

    return await stream_response(request, {"Content-Type": "application/x-ndjson"}, download_entries)
