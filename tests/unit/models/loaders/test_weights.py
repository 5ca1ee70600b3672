import pickle
import sys
import types

import numpy as np
import pytest
import torch
from torch import nn

from haa_engine.models.errors import InvalidModelError, ModelErrorCode, UnsafePickleError
from haa_engine.models.loaders.weights import build_from_state_dict, read_weights


def test_read_weights_does_not_execute_pickled_code(tmp_path):
    marker_path = tmp_path / "executed"

    class CreatesMarkerFile:
        def __reduce__(self):
            return open, (str(marker_path), "w")

    torch.save({"weight": CreatesMarkerFile()}, tmp_path / "archive.pt")
    (tmp_path / "plain.pt").write_bytes(pickle.dumps(CreatesMarkerFile(), 2))
    for name in ("archive.pt", "plain.pt"):
        with pytest.raises(UnsafePickleError):
            read_weights(tmp_path / name)
    assert not marker_path.exists()


def test_read_weights_ignores_training_metadata(tmp_path, monkeypatch):
    module = types.ModuleType("pytorch_lightning.callbacks.model_checkpoint")
    module.ModelCheckpoint = type("ModelCheckpoint", (), {"__module__": module.__name__})
    for name in ("pytorch_lightning", "pytorch_lightning.callbacks", module.__name__):
        monkeypatch.setitem(sys.modules, name, module)
    callbacks = {module.ModelCheckpoint: {"best": np.float64(0.5)}}
    torch.save({"state_dict": {"weight": torch.ones(2)}, "callbacks": callbacks}, tmp_path / "model.ckpt")
    assert read_weights(tmp_path / "model.ckpt")["weight"].tolist() == [1, 1]


@pytest.mark.parametrize(
    ("shapes", "code"),
    [
        ({}, ModelErrorCode.MISSING_WEIGHTS),
        ({"weight": (3, 2), "bias": (3,)}, ModelErrorCode.UNEXPECTED_WEIGHTS),
        ({"weight": (2, 3)}, ModelErrorCode.SHAPE_MISMATCH),
    ],
)
def test_build_from_state_dict_is_strict(shapes, code):
    weights = {key: torch.zeros(shape) for key, shape in shapes.items()}
    with pytest.raises(InvalidModelError) as raised:
        build_from_state_dict(lambda: nn.Linear(2, 3, bias=False), weights, "model.pt")
    assert raised.value.code is code
