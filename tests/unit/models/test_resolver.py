import pytest

from haa_engine import Models, preset
from haa_engine.models.catalog.entries import get_entry
from haa_engine.models.errors import MissingModelError, ModelNotConfiguredError, ModelPathError
from haa_engine.models.resolver import require_files, resolve_encoder_file, resolve_file


def test_require_files_names_missing_files_search_path_and_command():
    models = Models()
    with pytest.raises(MissingModelError, match=r"ImageReward\.pt.*checkpoints.*haa download sd15") as raised:
        require_files(models, models.protection_files())
    assert {"sd15", "imagereward"} <= set(raised.value.details["names"])


def test_resolve_file_rejects_nonexistent_path(tmp_path):
    with pytest.raises(ModelPathError) as raised:
        resolve_file(Models(), tmp_path / "absent.onnx")
    assert raised.value.details["path"] == tmp_path / "absent.onnx"


def list_protection_names(models, method):
    return {entry.name for entry in models.protection_files(method)}


@pytest.mark.parametrize("checkpoint", [None, "none"])
def test_protection_without_checkpoint_needs_only_sd_autoencoder(checkpoint):
    models = Models(checkpoint=checkpoint)
    assert models.checkpoint is None
    assert resolve_encoder_file(models, "checkpoint") == get_entry("sd")
    assert list_protection_names(models, preset("paper")) == {"sd", "detector"}
    assert list_protection_names(models, preset("quick")) == list_protection_names(Models(), preset("quick"))


@pytest.mark.parametrize("preset_name", ["standard", "paper", "quick"])
def test_protection_files_without_checkpoint_match_method_without_denoiser(preset_name):
    models, method = Models(checkpoint=None), preset(preset_name)
    assert list_protection_names(models, method) == list_protection_names(models, method.without_denoiser())


def test_encoders_override_without_checkpoint_keeps_sd_autoencoder():
    models = Models(checkpoint=None, encoders=["flux"])
    assert list_protection_names(models, preset("paper")) == {"sd", "flux", "detector"}


def test_verification_without_checkpoint_supports_only_face_swap():
    models = Models(checkpoint=None)
    assert models.verification_files(trains=False) == Models().verification_files(trains=False)
    with pytest.raises(ModelNotConfiguredError) as raised:
        models.verification_files(trains=True)
    assert raised.value.details["parameter"] == "checkpoint"
