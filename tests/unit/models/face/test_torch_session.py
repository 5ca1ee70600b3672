import numpy as np
import pytest
import torch
from torch import nn

from haa_engine import read_photo
from haa_engine.models.errors import ModelErrorCode, UnsupportedModelError
from haa_engine.models.face import detector, onnx_graph
from haa_engine.models.face.onnx_session import create_onnx_session
from haa_engine.models.face.torch_session import TorchSession

CPU = torch.device("cpu")
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU"))]


class ScrfdLayers(nn.Module):
    """The layer types of SCRFD's ResNet backbone, feature pyramid and heads."""

    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, 8, 3, 2, 1), nn.ReLU(), nn.MaxPool2d(3, 2, 1))
        self.stage = nn.Sequential(nn.AvgPool2d(2, ceil_mode=True, count_include_pad=False), nn.Conv2d(8, 8, 1))

    def forward(self, x):
        fine = self.stem(x)
        coarse = self.stage(fine)
        fine = fine + nn.functional.interpolate(coarse, size=fine.shape[2:])
        return fine.permute(2, 3, 0, 1).reshape(-1, 4).sigmoid(), coarse


@pytest.fixture(scope="module")
def model_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("scrfd") / "layers.onnx"
    options = {"input_names": ["in"], "dynamic_axes": {"in": [2, 3]}, "opset_version": 11, "dynamo": False}
    torch.onnx.export(ScrfdLayers().eval(), (torch.zeros(1, 3, 32, 32),), path, **options)
    return path


def create_session(path, device=CPU):
    return TorchSession(path, create_onnx_session(path, str(path), CPU), torch.device(device))


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore:No names were found")
@pytest.mark.parametrize("device", DEVICES)
def test_run_matches_onnxruntime_at_another_size(model_path, device):
    session = create_session(model_path, device)
    arguments = [output.name for output in session.get_outputs()], {"in": torch.randn(1, 3, 160, 64).numpy()}
    expected_outputs = create_onnx_session(model_path, str(model_path), CPU).run(*arguments)
    for actual, expected in zip(session.run(*arguments), expected_outputs, strict=True):
        np.testing.assert_allclose(actual, expected, atol=5e-3)


def test_session_rejects_interpreter_that_disagrees(model_path, monkeypatch):
    monkeypatch.setitem(onnx_graph.OPERATORS, "Relu", torch.abs)
    with pytest.raises(UnsupportedModelError) as raised:
        create_session(model_path)
    assert raised.value.code == ModelErrorCode.OUTPUT_MISMATCH


@pytest.mark.parametrize("device", DEVICES)
def test_trained_detector_finds_same_face_on_torch(miniature_models, miniature_directory, monkeypatch, device):
    pixels = read_photo(miniature_directory / "people/P001/photos/studio_portrait.png").pixels
    (expected,) = detector.FaceDetector(miniature_models.detector, CPU).detect(pixels)
    monkeypatch.setattr(detector, "_create_session", lambda path, _: create_session(path, device))
    (actual,) = detector.FaceDetector(miniature_models.detector, CPU).detect(pixels)
    np.testing.assert_allclose(actual.landmarks, expected.landmarks, atol=0.2)
