"""The routes that list, add and remove an owner's uploads."""

import asyncio

from aiohttp import web

from ..host.private_storage import KEY_PATTERN, claim_upload_batch, get_uploads_directory, prepare_uploads_directory
from .responses import PRIVATE_HEADERS, Route, get_owner_id
from .uploads import UploadBatch, list_batches

BATCH_ROUTE = f"/haa/uploads/{{batch:{KEY_PATTERN}}}"
PHOTO_ROUTE = f"{BATCH_ROUTE}/{{photo:{KEY_PATTERN}}}"


def list_routes() -> list[Route]:
    return [
        ("GET", "/haa/uploads", _list_batches),
        ("GET", BATCH_ROUTE, _list_uploads),
        ("POST", BATCH_ROUTE, _add_upload),
        ("DELETE", BATCH_ROUTE, _remove_all_uploads),
        ("GET", PHOTO_ROUTE, _get_thumbnail),
        ("DELETE", PHOTO_ROUTE, _remove_upload),
    ]


def _open_batch(request: web.Request) -> UploadBatch:
    photo_directory = claim_upload_batch(request.match_info["batch"], get_owner_id(request))
    return UploadBatch(photo_directory.parent, photo_directory.name)


async def _list_batches(request: web.Request) -> web.Response:
    """Unowned batches are never listed: their keys are all that protects them."""
    owner_id = get_owner_id(request)
    batches = list_batches(get_uploads_directory(owner_id)) if owner_id else []
    records = [
        {"key": batch.key, "count": len(batch.list_photos()), "modified": batch.get_modification_time()}
        for batch in batches
    ]
    return web.json_response({"batches": records}, headers=PRIVATE_HEADERS)


async def _list_uploads(request: web.Request) -> web.Response:
    photos = [{"key": key, "name": path.name} for key, path in _open_batch(request).list_photos().items()]
    return web.json_response({"photos": photos, "most_bytes": request.client_max_size}, headers=PRIVATE_HEADERS)


async def _add_upload(request: web.Request) -> web.Response:
    """The body is one file. aiohttp stops reading it at ComfyUI's --max-upload-size."""
    content = await request.read()
    prepare_uploads_directory(get_owner_id(request))
    await asyncio.to_thread(_open_batch(request).add_photo, request.query.get("name", ""), content)
    return await _list_uploads(request)


async def _remove_all_uploads(request: web.Request) -> web.Response:
    await asyncio.to_thread(_open_batch(request).remove_all_photos)
    return await _list_uploads(request)


async def _remove_upload(request: web.Request) -> web.Response:
    _open_batch(request).remove_photo(request.match_info["photo"])
    return await _list_uploads(request)


async def _get_thumbnail(request: web.Request) -> web.FileResponse:
    path = _open_batch(request).get_thumbnail_path(request.match_info["photo"])
    return web.FileResponse(path, headers=PRIVATE_HEADERS)
