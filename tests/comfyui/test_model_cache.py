"""nodes/host/model_cache.py. These tests inspect the pack, so they need the in-process host."""

import asyncio
import sys
import threading
import time
import weakref

import pytest
from aiohttp import web
from aiohttp.test_utils import TestClient, TestServer

pytestmark = pytest.mark.parametrize("host", ["stand-in"], indirect=True)

TIMEOUT_SECONDS = 20


@pytest.fixture
def model_cache(host):
    return host.import_pack_module("nodes.host.model_cache")


@pytest.fixture
def load_weights(host, models):
    """A function that loads a model, and returns a weak reference to it."""
    loading = host.import_pack_module("haa_engine.models.loading")
    pack_models = host.import_pack_module("haa_engine.models.facade").Models()
    return lambda: weakref.ref(loading.load_encoder(pack_models, models.checkpoint).network)


@pytest.mark.parametrize(
    ("path", "body", "expected_freed"),
    [
        ("/free", {"free_memory": True}, True),
        ("/api/free", {"free_memory": True, "unload_models": True}, True),
        ("/api/free", {"unload_models": True}, False),
        ("/other", {"free_memory": True}, False),
    ],
)
def test_free_memory_request_frees_weights(load_weights, path, body, expected_freed):
    async def accept_request(request):
        await request.json()
        return web.Response()

    async def post_request():
        application = web.Application(middlewares=list(sys.modules["server"].PromptServer.instance.app.middlewares))
        application.router.add_post(path, accept_request)
        async with TestClient(TestServer(application)) as client:
            assert (await client.post(path, json=body)).status == 200

    weights = load_weights()
    asyncio.run(post_request())
    assert (weights() is None) == expected_freed


def test_ram_pressure_frees_only_idle_weights(model_cache, load_weights, monkeypatch):
    was_cleared = threading.Event()
    clear_model_caches = model_cache.clear_model_caches

    def clear_and_signal():
        clear_model_caches()
        was_cleared.set()

    monkeypatch.setattr(model_cache, "clear_model_caches", clear_and_signal)
    monkeypatch.setattr(model_cache, "POLL_SECONDS", 0.01)
    monkeypatch.setattr(model_cache, "get_available_ram_bytes", lambda: 2**40)
    with model_cache.retain_model_cache():
        weights = load_weights()
    time.sleep(0.1)
    with model_cache.retain_model_cache():
        monkeypatch.setattr(model_cache, "get_available_ram_bytes", lambda: 2**20)
        time.sleep(0.1)
        assert weights() is not None
    assert was_cleared.wait(TIMEOUT_SECONDS)
    assert weights() is None


def test_cache_none_frees_weights_after_each_node(model_cache, load_weights, monkeypatch):
    monkeypatch.setattr("comfy.cli_args.args.cache_none", True)
    with model_cache.retain_model_cache():
        weights = load_weights()
    assert weights() is None
