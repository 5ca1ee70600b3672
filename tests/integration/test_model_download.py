"""Downloads through the Python API, the command and install.py."""

import pytest

from haa_engine import Models, save_photo
from haa_engine.models.catalog.entries import get_entry, load_catalog
from haa_engine.models.errors import DownloadError, ModelErrorCode
from haa_engine.models.resolver import require_files, resolve_file

from support import tiny
from support.hub import FILE_CONTENT, create_hub_entry, serve_mock_hub


@pytest.fixture
def hub(monkeypatch, tmp_path):
    with serve_mock_hub(monkeypatch, tmp_path / "models") as hub:
        yield hub


def test_download_neither_uses_nor_overwrites_other_model_with_same_name(hub, monkeypatch):
    entry = create_hub_entry(get_entry("glintr100"))
    monkeypatch.setitem(load_catalog(), "glintr100", entry)
    models = Models()
    path = models.store.get_download_path(entry)
    path.parent.mkdir(parents=True)
    path.write_bytes(b"AuraFace")
    with pytest.raises(DownloadError) as raised:
        models.download([resolve_file(models, "glintr100")])
    assert raised.value.code is ModelErrorCode.FILE_NAME_CONFLICT
    assert path.read_bytes() == b"AuraFace"

    path.rename(path.parent.with_name(entry.file))
    models.download([resolve_file(models, "glintr100")])
    assert resolve_file(models, "glintr100").read_bytes() == FILE_CONTENT


def test_download_command_skips_existing_file(hub, run_cli, monkeypatch, tmp_path):
    monkeypatch.setitem(load_catalog(), "detector", create_hub_entry(get_entry("detector")))
    for _ in range(2):
        assert run_cli("download", "detector").exit_code == 0
    assert (tmp_path / "models/insightface/haa/det_10g.onnx").read_bytes() == FILE_CONTENT
    assert len(hub.range_headers) == 1


def test_install_script_downloads_defaults_only_with_models_option(hub, monkeypatch):
    import install

    for name, entry in load_catalog().items():
        monkeypatch.setitem(load_catalog(), name, create_hub_entry(entry))
    monkeypatch.setattr("haa_engine.runtime.packages.plan_installs", lambda requirements_path: [])
    monkeypatch.setattr("sys.argv", ["install.py"])
    install.main()
    assert not hub.range_headers

    monkeypatch.setattr("sys.argv", ["install.py", "--models"])
    install.main()
    models = Models()
    paths = require_files(models, models.protection_files() + models.verification_files())
    assert len(set(paths)) == len(hub.range_headers) == 11


def test_protect_command_downloads_missing_model(hub, run_cli, models, monkeypatch, tmp_path):
    hub.content = models.detector.read_bytes()
    monkeypatch.setitem(load_catalog(), "detector", create_hub_entry(get_entry("detector"), hub.content))
    photo_path = save_photo(tiny.create_photo(), tmp_path)
    options = ["--checkpoint", models.checkpoint, "--image-reward", models.image_reward, "--steps", 2]
    options += ["--recognizer", models.protecting_recognizer, "--encoder=none", "--keep-weak"]
    assert run_cli("protect", photo_path, "--out", tmp_path / "out", *options).exit_code == 0
    assert len(hub.range_headers) == 1
