import numpy as np
import onnx
import pytest
import torch
from onnx import helper, numpy_helper

from haa_engine import Box, Face
from haa_engine.models.errors import MissingLandmarksError, ModelErrorCode, NotDifferentiableError
from haa_engine.models.face.recognizer import FaceRecognizer

from support import tiny


@pytest.mark.parametrize(
    ("node", "code"),
    [
        (
            helper.make_node("LpPool", ["in"], ["pooled"], kernel_shape=[28, 28], strides=[28, 28]),
            ModelErrorCode.UNSUPPORTED_OPERATOR,
        ),
        (
            helper.make_node("Conv", ["in", "weight"], ["pooled"], strides=[29, 29], auto_pad="SAME_LOWER"),
            ModelErrorCode.OUTPUT_MISMATCH,
        ),
    ],
    ids=["unsupported_operator", "ignored_attribute"],
)
def test_to_differentiable_rejects_graph_that_torch_cannot_reproduce(tmp_path, node, code):
    weight = numpy_helper.from_array(np.random.default_rng(0).normal(size=(3, 3, 27, 27)).astype(np.float32), "weight")
    graph_input = helper.make_tensor_value_info("in", onnx.TensorProto.FLOAT, [1, 3, 112, 112])
    graph_output = helper.make_tensor_value_info("out", onnx.TensorProto.FLOAT, [1, 48])
    nodes = [node, helper.make_node("Flatten", ["pooled"], ["out"])]
    tiny.save_graph(helper.make_graph(nodes, "test", [graph_input], [graph_output], [weight]), tmp_path / "model.onnx")
    with pytest.raises(NotDifferentiableError) as raised:
        FaceRecognizer(tmp_path / "model.onnx").to_differentiable(torch.device("cpu"))
    assert raised.value.code is code


def test_embed_face_requires_landmarks(models):
    with pytest.raises(MissingLandmarksError):
        FaceRecognizer(models.recognizer).embed_face(tiny.create_photo().pixels, Face(Box(8, 8, 56, 56), 1.0))
