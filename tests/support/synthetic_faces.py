"""Synthetic portraits, with an ONNX detector and recognizer that are written for them without training.

They reproduce the properties of real face models that the false-safety tests depend on:

- The detector localizes a face only within a limited size range, so a small face in a large photo needs tiling.
- It also reports a rotated face, with lower confidence and with the landmarks of an upright one.
- The recognizer separates identities, survives JPEG and resizing, and is fooled by a small L-infinity perturbation.
- A perturbation that fools the recognizer leaves the visible appearance of the identity intact.

A face is a square with a high red channel, below a blue bar that marks its top edge. Its identity is encoded twice:
in a high-contrast luminance pattern, and in a faint green-minus-blue pattern that is all the recognizer reads.
"""

import numpy as np
import onnx
from onnx import helper, numpy_helper
from PIL import Image

from haa_engine import Photo

PORTRAIT_SIZE = 128
FACE_START, FACE_SIZE = 32, 64
BAR_HEIGHT = 14
FACE_RED_LEVEL = 235
CHROMA_AMPLITUDE_LEVELS = 3
CHROMA_GRID_SIZE = 8

DETECTOR_STRIDES = (8, 16, 32)
# An anchor measures the distance to each edge of the face over this many cells of its stride.
REACH_CELLS = 4
# Eyes, nose and mouth corners of ArcFace's 112-pixel template, so that the aligned crop is the face square.
LANDMARK_FRACTIONS = np.array([(38.3, 51.7), (73.5, 51.5), (56.0, 71.7), (41.5, 92.4), (70.7, 92.2)]) / 112


def create_portrait(identity, variant=0):
    """Return a 128-pixel portrait of `identity`; `variant` seeds the variation between photos."""
    identity_rng, variant_rng = np.random.default_rng(identity), np.random.default_rng((identity, variant + 1))
    chroma = identity_rng.choice([-1.0, 1.0], (CHROMA_GRID_SIZE, CHROMA_GRID_SIZE))
    chroma = CHROMA_AMPLITUDE_LEVELS * (chroma + variant_rng.normal(0, 0.4, chroma.shape))
    chroma = np.kron(chroma, np.ones((FACE_SIZE // CHROMA_GRID_SIZE,) * 2))

    y, x = np.mgrid[:FACE_SIZE, :FACE_SIZE] / FACE_SIZE - 0.5
    angle = identity_rng.uniform(0, np.pi)
    phase = np.hypot(x, y) if identity % 4 == 1 else x * np.cos(angle) + y * np.sin(angle)
    stripes = np.sign(np.sin(2 * np.pi * (2 + identity) * phase))
    luminance = 110 + 50 * stripes + variant_rng.uniform(-10, 10)

    pixels = np.full((PORTRAIT_SIZE, PORTRAIT_SIZE, 3), 128.0) + variant_rng.uniform(-20, 20)
    face = slice(FACE_START, FACE_START + FACE_SIZE)
    pixels[face, face] = np.dstack([np.full_like(chroma, FACE_RED_LEVEL), luminance + chroma, luminance - chroma])
    pixels[FACE_START - BAR_HEIGHT : FACE_START, face] = (20, 20, 235)
    pixels += variant_rng.normal(0, 2, pixels.shape)
    return Image.fromarray(pixels.clip(0, 255).round().astype(np.uint8))


def create_photos(identity, variants):
    return [Photo(np.asarray(create_portrait(identity, variant)), f"{variant}.png") for variant in variants]


def write_detector(path):
    """Write a network with SCRFD's inputs and outputs that detects the faces of `create_portrait`."""
    graph = _GraphBuilder()
    # Channel 0 is the face mask, and channel 1 the bar mask. Inputs are RGB in [-1, 1].
    mask_weight = np.array([(40, 0, 0), (-20, 0, 20)]).reshape(2, 3, 1, 1)
    masks = graph.add("Sigmoid", graph.add_convolution("input", mask_weight, (-20, -20)))

    side, center = 2 * REACH_CELLS + 1, REACH_CELLS
    # The anchor is the top left corner of the center cell. Summing the mask gives the distance to each edge.
    distances = np.zeros((4, 2, side, side))
    distances[0, 0, center, :center] = 1
    distances[1, 0, :center, center] = 1
    distances[2, 0, center, center:] = 1
    distances[3, 0, center:, center] = 1
    left, top, right, bottom = distances
    landmarks = np.array([(x * (left + right) - left, y * (top + bottom) - top) for x, y in LANDMARK_FRACTIONS])

    # Each row is a condition that holds where its logit is positive.
    conditions = np.zeros((4, 2, side, side))
    conditions[0, 0, center, center] = 200  # The center cell lies inside the face.
    conditions[1] = 20 * (left + right)  # The face is at least 2.5 cells wide.
    conditions[2, 0, [center, center, 0, -1], [0, -1, center, center]] = -200  # Every edge is within reach.
    conditions[3, 1, :center, center] = 40  # The bar is above the face.
    # A face has the confidence 0.55, and 0.9 if it is upright.
    confidence_weight = np.array([2, 2, 2, 0.35]).reshape(1, 4, 1, 1)

    outputs = {"score": [], "box": [], "landmarks": []}
    for stride in DETECTOR_STRIDES:
        cells = graph.add("AveragePool", masks, kernel_shape=[stride] * 2, strides=[stride] * 2)
        satisfied = graph.add("Sigmoid", graph.add_convolution(cells, conditions, (-190, -50, 10, -8)))
        heads = {
            "score": (satisfied, confidence_weight, -5.45),
            "box": (cells, distances, 0),
            "landmarks": (cells, landmarks.reshape(10, 2, side, side), 0),
        }
        for name, (source, weight, bias) in heads.items():
            # SCRFD has two anchors in each cell.
            head = graph.add_convolution(source, np.concatenate([weight, weight]), np.full(2 * len(weight), bias))
            shape = graph.add_constant(np.array([-1, len(weight)], np.int64))
            rows = graph.add("Reshape", graph.add("Transpose", head, perm=[0, 2, 3, 1]), shape)
            outputs[name].append((rows, [None, len(weight)]))
    graph.save(path, [1, 3, "height", "width"], [output for group in outputs.values() for output in group])


def write_recognizer(path):
    """Write a network with ArcFace's input and output whose embedding is green minus blue on a coarse grid."""
    cell_size = 112 // CHROMA_GRID_SIZE
    weight = np.ones((1, 3, cell_size, cell_size)) * np.array([0, 1, -1]).reshape(3, 1, 1) / cell_size**2
    graph = _GraphBuilder()
    chroma = graph.add("Conv", "input", graph.add_constant(weight.astype(np.float32)), strides=[cell_size] * 2)
    graph.save(path, [1, 3, 112, 112], [(graph.add("Flatten", chroma), [1, CHROMA_GRID_SIZE**2])])


class _GraphBuilder:
    """Collects ONNX nodes; every `add` method returns the name of the new value."""

    def __init__(self):
        self._nodes, self._constants = [], []

    def add(self, operator, *inputs, **attributes):
        name = f"value_{len(self._nodes)}"
        self._nodes.append(helper.make_node(operator, list(inputs), [name], **attributes))
        return name

    def add_constant(self, array):
        name = f"constant_{len(self._constants)}"
        self._constants.append(numpy_helper.from_array(array, name))
        return name

    def add_convolution(self, source, weight, bias):
        constants = [self.add_constant(np.asarray(array, np.float32)) for array in (weight, bias)]
        return self.add("Conv", source, *constants, pads=[weight.shape[-1] // 2] * 4)

    def save(self, path, input_shape, outputs):
        source = helper.make_tensor_value_info("input", onnx.TensorProto.FLOAT, input_shape)
        results = [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape) for name, shape in outputs]
        graph = helper.make_graph(self._nodes, path.stem, [source], results, self._constants)
        onnx.save(helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 13)]), path)
