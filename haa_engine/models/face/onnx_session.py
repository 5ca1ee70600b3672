"""Creates onnxruntime sessions, with a fallback from CUDA to the CPU."""

import logging
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ...runtime.commands import format_haa_command
from ...runtime.errors import DependencyError, wrap_errors
from ...runtime.packages import diagnose_insightface_import
from ..errors import InvalidModelError

# Replaces the dynamic axes of the input in the test run on a GPU.
PROBE_SHAPE = (1, 3, 96, 128)

logger = logging.getLogger(__name__)


def create_onnx_session(path: Path, source: str | bytes, device: torch.device) -> Any:
    """Return an `InferenceSession` on `device` if it is a CUDA GPU and a test run succeeds, else on the CPU.

    Args:
        path: The model file, for messages.
        source: The file's path as a string, or its content.
        device: The preferred device.

    Raises:
        DependencyError: insightface or one of its dependencies cannot be imported.
        InvalidModelError: `source` is not an ONNX model.
    """
    if problem := diagnose_insightface_import():
        raise DependencyError(problem)
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3  # SCRFD files declare output shapes for one input size, so others would warn.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # Spinning threads starve torch's.
    if device.type == "cuda" and "CUDAExecutionProvider" in onnxruntime.get_available_providers():
        provider = ("CUDAExecutionProvider", {"device_id": device.index or 0, "cudnn_conv_algo_search": "HEURISTIC"})
        try:
            session = onnxruntime.InferenceSession(source, options, providers=[provider, "CPUExecutionProvider"])
            _run_probe(session)
            return session
        except Exception as error:  # onnxruntime's errors have no common base class.
            logger.warning(
                "%s runs on the CPU (%s). To see why, run: %s", path.name, error, format_haa_command("doctor")
            )
    with wrap_errors(f"{path} cannot be read as an ONNX model", InvalidModelError):
        return onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])


def get_probe_shape(session: Any) -> list[int]:
    """Return the shape of the session's input, with `PROBE_SHAPE` for its dynamic axes."""
    sizes = zip(session.get_inputs()[0].shape, PROBE_SHAPE, strict=True)
    return [size if isinstance(size, int) else probe_size for size, probe_size in sizes]


def _run_probe(session: Any) -> None:
    session.run(None, {session.get_inputs()[0].name: np.zeros(get_probe_shape(session), np.float32)})
