"""Runs an ONNX model on torch behind onnxruntime's interface, so that insightface uses torch's GPU and allocator."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from ...runtime.device import Runtime
from ..errors import ModelErrorCode, UnsupportedModelError
from .onnx_graph import OnnxGraph
from .onnx_session import get_probe_shape

# Relative to an output's largest magnitude. It allows for TF32 convolutions.
MAX_RELATIVE_ERROR = 0.02


class TorchSession:
    """The part of `InferenceSession` that insightface calls, for a model with one input.

    Args:
        path: The ONNX file.
        reference: An onnxruntime session of that file on the CPU. It checks the interpreter, and takes over an input
            that does not fit in the device's memory.
        device: The device that runs the model.

    Raises:
        NotDifferentiableError: The model has an operator that the interpreter lacks.
        UnsupportedModelError: torch and onnxruntime disagree on a random input.
    """

    def __init__(self, path: Path, reference: Any, device: torch.device) -> None:
        self._reference = reference
        self._device = device
        self._graph = Runtime(device, torch.float32).copy_to_device(OnnxGraph(path))
        self.get_inputs = reference.get_inputs
        self.get_outputs = reference.get_outputs

        names = [output.name for output in reference.get_outputs()]
        probe = np.random.default_rng(0).uniform(-1, 1, get_probe_shape(reference)).astype(np.float32)
        expected_outputs = reference.run(names, {reference.get_inputs()[0].name: probe})
        for actual, expected in zip(self._evaluate(names, probe), expected_outputs, strict=True):
            tolerance = MAX_RELATIVE_ERROR * np.abs(expected).max() + 1e-6
            if actual.shape != expected.shape or not np.allclose(actual, expected, rtol=0, atol=tolerance):
                raise UnsupportedModelError(
                    f"torch and onnxruntime disagree on the output of {path}.", code=ModelErrorCode.OUTPUT_MISMATCH
                )

    def run(self, output_names: Sequence[str], inputs: Mapping[str, NDArray[np.float32]]) -> list[NDArray[np.float32]]:
        (batch,) = inputs.values()
        try:
            return self._evaluate(output_names, batch)
        except torch.OutOfMemoryError:
            return list(self._reference.run(output_names, inputs))

    @torch.no_grad()
    def _evaluate(self, output_names: Sequence[str], batch: NDArray[np.float32]) -> list[NDArray[np.float32]]:
        values = self._graph.evaluate_nodes(torch.from_numpy(batch).to(self._device), kept_names=output_names)
        return [values[name].cpu().numpy() for name in output_names]
