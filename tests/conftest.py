import os

# huggingface_hub reads these when it is imported, so they are removed before any other import.
for variable_name in [name for name in os.environ if name.startswith("HF_")]:
    del os.environ[variable_name]

import shutil
import socket
import sysconfig
import uuid
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import settings
from PIL import Image

from haa_engine import HaaError, Models
from haa_engine.models.catalog.entries import get_entry
from haa_engine.models.catalog.store import ModelStore
from haa_engine.runtime import hardware

from support import tiny
from support.paths import require_shared
from support.real_host import RealHost
from support.stand_in_host import StandInHost

# Read before `isolated_environment` removes the variables.
REAL_MODEL_STORE = ModelStore.from_environment()
COMFYUI_PATH = os.environ.get("COMFYUI_PATH")

hardware.cpu_has_bf16 = lambda: False  # The tests' tolerances assume fp32 on every CPU.
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


class CliResult(NamedTuple):
    exit_code: int
    stdout: str
    stderr: str


@pytest.fixture(scope="session", autouse=True)
def isolated_environment(tmp_path_factory):
    """Hide this computer's models and records, and fail on a connection to any host but loopback."""
    original_connect = socket.socket.connect
    original_getaddrinfo = socket.getaddrinfo

    def assert_loopback(hostname):
        if hostname not in ("127.0.0.1", "localhost"):
            pytest.fail(f"tried to connect to {hostname}")

    def connect_to_loopback(self, address):
        assert_loopback(address[0])
        return original_connect(self, address)

    def resolve_loopback(host, *args, **kwargs):
        assert_loopback(host)
        return original_getaddrinfo(host, *args, **kwargs)

    with pytest.MonkeyPatch.context() as patch:
        home_directory = tmp_path_factory.mktemp("home")
        for name in ("HOME", "USERPROFILE", "XDG_DATA_HOME", "XDG_CACHE_HOME"):
            patch.setenv(name, str(home_directory))
        for name in ("HAA_MODELS", "COMFYUI_PATH"):
            patch.delenv(name, raising=False)
        patch.setattr("huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY", True)
        # Messages spell the command as `haa` only if it is on PATH.
        patch.setenv("PATH", sysconfig.get_path("scripts"), prepend=os.pathsep)
        patch.setattr(socket.socket, "connect", connect_to_loopback)
        patch.setattr(socket, "getaddrinfo", resolve_loopback)
        yield


@pytest.fixture(autouse=True)
def isolated_storage(tmp_path_factory, monkeypatch):
    """An empty home directory, so that the test sees no other test's records and caches."""
    directory = tmp_path_factory.mktemp("records")
    for name in ("HOME", "XDG_DATA_HOME", "XDG_CACHE_HOME", "WIN_PD_OVERRIDE_LOCAL_APPDATA"):
        monkeypatch.setenv(name, str(directory))
    return directory


@pytest.fixture(scope="session")
def models_directory(tmp_path_factory):
    """Tiny random models in ComfyUI's directory layout, with the default file names where the format allows."""
    directory = tmp_path_factory.mktemp("модели и")
    tiny.write_diffusion(directory / "diffusers" / "tiny")
    tiny.write_reward(directory / "reward_models" / "ImageReward.safetensors")
    tiny.write_detector(directory / "insightface" / "models" / "buffalo_l" / "det_10g.onnx")
    tiny.write_recognizer(directory / "insightface" / "models" / "buffalo_l" / "w600k_r50.onnx", patch=14)
    tiny.write_recognizer(directory / "insightface" / "models" / "buffalo_sc" / "w600k_mbf.onnx")
    tiny.write_dino(directory / "metrics" / "dinov2-small.safetensors")
    return directory


@pytest.fixture(scope="session")
def models(models_directory, isolated_environment):
    """A `Models` that selects the tiny random models."""
    return Models(
        checkpoint=models_directory / "diffusers" / "tiny",
        image_reward=models_directory / "reward_models" / "ImageReward.safetensors",
        detector=models_directory / "insightface" / "models" / "buffalo_l" / "det_10g.onnx",
        recognizer=models_directory / "insightface" / "models" / "buffalo_sc" / "w600k_mbf.onnx",
        protecting_recognizer=models_directory / "insightface" / "models" / "buffalo_l" / "w600k_r50.onnx",
        encoders=[],
        dino=models_directory / "metrics" / "dinov2-small.safetensors",
    )


@pytest.fixture(scope="session")
def require_real_models():
    """A function that returns a `Models` over this computer's downloads, or skips if a named model is missing."""

    def require_models(*names):
        if missing_names := [name for name in names if REAL_MODEL_STORE.find_file(get_entry(name)) is None]:
            pytest.skip(f"requires: haa download {' '.join(missing_names)}")
        return Models(store=REAL_MODEL_STORE)

    return require_models


@pytest.fixture(scope="session")
def miniature_directory():
    return require_shared("miniature")


@pytest.fixture(scope="session")
def miniature_models(miniature_directory, isolated_environment):
    """A `Models` that selects the small trained models."""
    return Models(
        checkpoint=miniature_directory / "diffusion",
        image_reward=miniature_directory / "image_reward.safetensors",
        face_reward=miniature_directory / "face_reward.safetensors",
        detector=miniature_directory / "det_500m.onnx",
        recognizer=miniature_directory / "MobileFaceNet.onnx",
        protecting_recognizer=miniature_directory / "MobileFaceNet.onnx",
        encoders=[],
        dino=None,
    )


@pytest.fixture(scope="session")
def layouts_directory():
    return require_shared("layouts")


@pytest.fixture(scope="session")
def comfyui_directory():
    if not COMFYUI_PATH:
        pytest.skip("set COMFYUI_PATH to run against a real ComfyUI")
    return Path(COMFYUI_PATH)


@pytest.fixture(scope="session")
def openpeople_directory():
    """Full-size photos of synthetic people (MIT, Prompt Haus)."""
    return Path(pytest.importorskip("openpeople").__file__).parent / "data" / "curated"


def _run_main(arguments):
    """Run `haa` in this process, and return the SystemExit that ends it."""
    from haa_engine.cli.app import main

    with pytest.raises(SystemExit) as raised:
        main([str(argument) for argument in arguments])
    return raised.value


@pytest.fixture
def run_cli(capsys):
    """A function that runs `haa` with its arguments and returns a `CliResult`."""

    def run_command(*arguments):
        exit_code = _run_main(arguments).code
        return CliResult(exit_code, *capsys.readouterr())

    return run_command


@pytest.fixture
def capture_cli_error(capsys):
    """A function that runs `haa` with its arguments, asserts that it fails, and returns the `HaaError`."""

    def capture_error(*arguments):
        system_exit = _run_main(arguments)
        stderr = capsys.readouterr().err
        assert system_exit.code == 1, stderr
        assert isinstance(system_exit.__cause__, HaaError), stderr
        assert any(line.startswith("Error: ") for line in stderr.splitlines())
        return system_exit.__cause__

    return capture_error


@pytest.fixture(scope="session", params=["stand-in", "real"])
def host(request, models_directory, tmp_path_factory):
    """A ComfyUI server, or an in-process stand-in, that has the tiny models."""
    comfyui_directory = request.getfixturevalue("comfyui_directory") if request.param == "real" else None
    base_directory = tmp_path_factory.mktemp("host")
    shutil.copytree(models_directory, base_directory / "models")
    (base_directory / "input").mkdir()
    host = RealHost(comfyui_directory, base_directory) if comfyui_directory else StandInHost(base_directory)
    yield host
    host.close()


@pytest.fixture
def host_album_directory(host):
    """Two photos and a text file in the host's input directory. The name is unique, to miss the host's cache."""
    directory = host.input_directory / f"фото {uuid.uuid4().hex}"
    directory.mkdir()
    alpha = np.full((100, 150), 255, np.uint8)
    alpha[:10] = 0
    cutout = Image.fromarray(np.dstack([tiny.create_photo(150, 100).pixels, alpha]))
    cutout.save(directory / "cutout.png", icc_profile=tiny.SRGB_PROFILE)
    Image.fromarray(tiny.create_photo(70, 90, face=False).pixels).convert("L").save(directory / "wall.jpg")
    (directory / "notes.txt").write_text("stray")
    return directory
