"""An interpreter that runs a convolutional ONNX model as a differentiable torch module.

Face recognisers are published as ONNX files, and onnxruntime computes no gradients. The interpreter is hand-written
because onnx2torch, which converts any model, imports torchvision, which must match the user's build of torch.
"""

import functools
import math
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import onnx
import torch
from onnx import helper, numpy_helper
from torch import Tensor, nn
from torch.nn import functional

from ..errors import ModelErrorCode, NotDifferentiableError

RECTIFIER_OPERATORS = ("Relu", "PRelu", "Clip")
# The temperature of SmoothReluBackward's sigmoid, relative to the RMS of each channel.
SMOOTHING_TEMPERATURE = 0.3


def _run_conv(x: Tensor, weight: Tensor, bias: Tensor | None = None, **attributes: Any) -> Tensor:
    return functional.conv2d(
        x,
        weight,
        bias,
        stride=attributes.get("strides", 1),
        padding=attributes.get("pads", (0, 0))[:2],
        dilation=attributes.get("dilations", 1),
        groups=attributes.get("group", 1),
    )


def _run_batch_norm(
    x: Tensor, scale: Tensor, bias: Tensor, mean: Tensor, variance: Tensor, epsilon: float = 1e-5, **_: Any
) -> Tensor:
    return functional.batch_norm(x, mean, variance, scale, bias, eps=epsilon)


def _run_gemm(x: Tensor, weight: Tensor, bias: Tensor | float = 0, **attributes: Any) -> Tensor:
    product = x @ (weight.T if attributes.get("transB") else weight)
    return attributes.get("alpha", 1) * product + attributes.get("beta", 1) * bias


def _run_clip(x: Tensor, minimum: Tensor | None = None, maximum: Tensor | None = None, **attributes: float) -> Tensor:
    """The bounds are attributes before opset 11, and inputs since."""
    lower_bound = attributes.get("min", -math.inf) if minimum is None else float(minimum)
    upper_bound = attributes.get("max", math.inf) if maximum is None else float(maximum)
    return functional.hardtanh(x, lower_bound, upper_bound)


def _run_unsqueeze(x: Tensor, axes_input: Tensor | None = None, axes: Sequence[int] = ()) -> Tensor:
    """The axes are an attribute before opset 13, and an input since."""
    return functools.reduce(torch.unsqueeze, sorted(axes if axes_input is None else axes_input.tolist()), x)


def _get_pool_arguments(attributes: dict[str, Any]) -> dict[str, Any]:
    return {
        "kernel_size": attributes["kernel_shape"],
        "stride": attributes.get("strides", 1),
        "padding": attributes.get("pads", (0, 0))[:2],
        "ceil_mode": bool(attributes.get("ceil_mode")),
    }


def _run_average_pool(x: Tensor, count_include_pad: int = 0, **attributes: Any) -> Tensor:
    return functional.avg_pool2d(x, count_include_pad=bool(count_include_pad), **_get_pool_arguments(attributes))


def _run_resize(x: Tensor, roi: Tensor | None, scales: Tensor, sizes: Tensor | None = None, **_: Any) -> Tensor:
    """Nearest-neighbour upsampling, as in a feature pyramid."""
    if sizes is None:
        return functional.interpolate(x, scale_factor=scales.tolist()[2:])
    return functional.interpolate(x, sizes.tolist()[2:])


def _run_slice(
    x: Tensor, starts: Tensor, ends: Tensor, axes: Tensor | None = None, steps: Tensor | None = None
) -> Tensor:
    slices = [slice(None)] * x.ndim
    for index, axis in enumerate(range(len(starts)) if axes is None else axes.tolist()):
        slices[axis] = slice(int(starts[index]), int(ends[index]), None if steps is None else int(steps[index]))
    return x[tuple(slices)]


# Each takes the node's inputs by position, and its attributes by keyword.
OPERATORS: dict[str, Callable[..., Tensor]] = {
    "Add": torch.add,
    "AveragePool": _run_average_pool,
    "BatchNormalization": _run_batch_norm,
    "Cast": lambda x, to: x.long() if to == onnx.TensorProto.INT64 else x.float(),
    "Clip": _run_clip,
    "Concat": lambda *tensors, axis: torch.cat(tensors, axis),
    "Conv": _run_conv,
    "Div": torch.div,
    "Dropout": lambda x, *_, **__: x,
    "Flatten": lambda x, axis=1: x.reshape(math.prod(x.shape[:axis]), -1),
    "Gather": lambda x, index, axis=0: x[(*[slice(None)] * axis, index)],
    "Gemm": _run_gemm,
    "GlobalAveragePool": lambda x: x.mean((2, 3), keepdim=True),
    "Identity": lambda x: x,
    "MatMul": torch.matmul,
    "MaxPool": lambda x, **attributes: functional.max_pool2d(x, **_get_pool_arguments(attributes)),
    "Mul": torch.mul,
    "PRelu": lambda x, slope: functional.prelu(x, slope.flatten()),
    "Relu": torch.relu,
    "Reshape": lambda x, shape, **_: x.reshape([size or x.shape[axis] for axis, size in enumerate(shape.tolist())]),
    "Resize": _run_resize,
    "Shape": lambda x, **_: torch.tensor(x.shape),
    "Sigmoid": torch.sigmoid,
    "Slice": _run_slice,
    "Sub": torch.sub,
    "Transpose": lambda x, perm: x.permute(perm),
    "Unsqueeze": _run_unsqueeze,
}


class SmoothReluBackward(torch.autograd.Function):
    """Keeps a rectifier's output, but replaces the step in its derivative with a sigmoid.

    The smoothed gradient depends less on one network, so the perturbation transfers better to other recognisers.
    """

    @staticmethod
    def forward(context: Any, x: Tensor, output: Tensor, negative_slope: Tensor | None) -> Tensor:
        context.save_for_backward(x, negative_slope)
        return output

    @staticmethod
    def backward(context: Any, *output_gradients: Tensor) -> tuple[Tensor, None, None]:
        x, negative_slope = context.saved_tensors
        (gradient,) = output_gradients
        channel_rms = x.square().mean((2, 3), keepdim=True).sqrt_()
        temperature = channel_rms.mul_(SMOOTHING_TEMPERATURE).add_(torch.finfo(x.dtype).eps)
        gate = (x / temperature).sigmoid_()
        if negative_slope is None:
            return gate.mul_(gradient), None, None
        return (gradient * negative_slope).lerp_(gradient, gate), None, None


class _Node(NamedTuple):
    operator: str
    input_names: list[str]
    attributes: dict[str, Any]
    output_name: str


class OnnxGraph(nn.Module):
    """The graph of an ONNX file. Uncommon attributes are ignored, so check its output against onnxruntime's.

    Raises:
        NotDifferentiableError: The graph uses an operator that is not in `OPERATORS`.
    """

    def __init__(self, path: Path) -> None:
        super().__init__()
        graph = onnx.load(path).graph
        if unsupported := sorted({node.op_type for node in graph.node} - {"Constant", *OPERATORS}):
            raise NotDifferentiableError(
                f"{path} cannot be differentiated: unsupported operators {', '.join(unsupported)}.",
                code=ModelErrorCode.UNSUPPORTED_OPERATOR,
                operators=unsupported,
            )
        protos = {tensor.name: tensor for tensor in graph.initializer}
        protos |= {node.output[0]: node.attribute[0].t for node in graph.node if node.op_type == "Constant"}
        tensors = {name: torch.tensor(numpy_helper.to_array(proto)) for name, proto in protos.items()}
        # Shapes, indices and bounds are read as Python numbers, so they stay on the CPU.
        self._cpu_constants = {
            name: tensor for name, tensor in tensors.items() if tensor.ndim == 0 or not tensor.is_floating_point()
        }
        self._weight_names = [name for name in tensors if name not in self._cpu_constants]
        self.weights = nn.ParameterList(tensors[name] for name in self._weight_names).requires_grad_(False)
        self._nodes = [_parse_node(node) for node in graph.node if node.op_type != "Constant"]
        self._last_use_indices = {name: index for index, node in enumerate(self._nodes) for name in node.input_names}
        self._input_name = next(value.name for value in graph.input if value.name not in tensors)
        self.output_name = graph.output[0].name

    def forward(self, batch: Tensor, smooth_gradient: bool = False) -> Tensor:
        """Return the graph's first output as `[batch, feature]`. `smooth_gradient` applies `SmoothReluBackward`."""
        return self.evaluate_nodes(batch, smooth_gradient)[self.output_name].reshape(len(batch), -1)

    def evaluate_nodes(
        self, batch: Tensor, smooth_gradient: bool = False, kept_names: Collection[str] | None = None
    ) -> dict[str, Tensor]:
        """Return the values of the graph by name, in order of evaluation.

        If `kept_names` is given, every other value is freed after its last use.
        """
        weights = dict(zip(self._weight_names, self.weights, strict=True))
        values = {self._input_name: batch, **self._cpu_constants, **weights}
        batched_names = {self._input_name}
        for index, (operator, input_names, attributes, output_name) in enumerate(self._nodes):
            inputs: list[Any] = [values.get(name) for name in input_names]
            if operator != "Shape" and batched_names.intersection(input_names):
                batched_names.add(output_name)
            # Many files hard-code a batch size of 1 in their target shapes.
            if operator == "Reshape" and output_name in batched_names and inputs[1][0] == 1:
                inputs[1] = torch.cat([torch.tensor([len(batch)]), inputs[1][1:]])
            if smooth_gradient and operator in RECTIFIER_OPERATORS and inputs[0].ndim == 4:
                output = OPERATORS[operator](inputs[0].detach(), *inputs[1:], **attributes)
                negative_slope = inputs[1] if operator == "PRelu" else None
                values[output_name] = SmoothReluBackward.apply(inputs[0], output, negative_slope)
            else:
                values[output_name] = OPERATORS[operator](*inputs, **attributes)
            if kept_names is not None:
                for name in input_names:
                    if self._last_use_indices[name] == index and name not in kept_names:
                        values.pop(name, None)
        return values


def _parse_node(node: onnx.NodeProto) -> _Node:
    attributes = {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}
    return _Node(node.op_type, list(node.input), attributes, node.output[0])
