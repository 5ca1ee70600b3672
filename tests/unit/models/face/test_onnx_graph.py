import pytest
import torch
from torch import nn

from haa_engine.models.face.onnx_graph import OnnxGraph
from haa_engine.models.face.recognizer import FaceRecognizer


class ArcFaceLayers(nn.Module):
    """The layer types of insightface's IResNet and MobileFaceNet, in the same order."""

    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, 8, 3, 2, 1, bias=False), nn.BatchNorm2d(8), nn.PReLU(8))
        self.block = nn.Sequential(
            nn.BatchNorm2d(8), nn.Conv2d(8, 8, 3, 1, 1), nn.PReLU(8), nn.Conv2d(8, 8, 3, 2, 1, groups=4), nn.ReLU6()
        )
        self.shortcut = nn.Sequential(nn.Conv2d(8, 8, 1, 2), nn.ReLU())
        self.head = nn.Sequential(nn.Dropout(), nn.Linear(8 * 28 * 28, 32), nn.BatchNorm1d(32))
        self.projection = nn.Linear(32, 16, bias=False)

    def forward(self, x):
        x = self.stem(x)
        x = self.block(x) + self.shortcut(x)
        return self.projection(self.head(x.view(x.size(0), -1)).flatten(1))


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("opset", [9, 11, 17])
@pytest.mark.parametrize("dynamic_axes", [None, {"in": {0: "batch"}}])
def test_onnx_graph_matches_output_and_gradient_of_exported_network(tmp_path, opset, dynamic_axes):
    torch.manual_seed(0)
    network = ArcFaceLayers()
    faces = torch.randn(3, 3, 112, 112, requires_grad=True)
    network(faces)  # Updates the running statistics, so that they differ from their defaults.
    path = tmp_path / "network.onnx"
    options = {"input_names": ["in"], "dynamic_axes": dynamic_axes, "opset_version": opset, "dynamo": False}
    torch.onnx.export(network.eval(), (faces[:1],), path, **options)

    actual, expected = OnnxGraph(path)(faces), network(faces)
    torch.testing.assert_close(actual, expected)
    torch.testing.assert_close(
        torch.autograd.grad(actual.square().sum(), faces), torch.autograd.grad(expected.square().sum(), faces)
    )
    assert FaceRecognizer(path).to_differentiable(torch.device("cpu")).embed_aligned_faces(faces).shape == (3, 16)
