"""Reads weight files without executing code, and builds modules from them strictly."""

import pickle
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from ...runtime.errors import wrap_errors
from ..errors import InvalidModelError, ModelErrorCode, UnsafePickleError

StateDict = Mapping[str, Tensor]

VAE_ENCODER_PREFIXES = ("encoder.", "quant_conv.")
# The globals of the training metadata in original Stable Diffusion .ckpt files.
TRAINING_METADATA_GLOBALS = (
    "pytorch_lightning.callbacks.model_checkpoint.ModelCheckpoint",
    "numpy.core.multiarray.scalar",
    "numpy._core.multiarray.scalar",
    "numpy.dtype",
)


class _MetadataStub:
    """Is unpickled in place of each of TRAINING_METADATA_GLOBALS, so that none of their code runs."""

    def __init__(self, *arguments: object) -> None: ...

    def __setstate__(self, state: object) -> None: ...


def read_weights(path: Path) -> dict[str, Tensor]:
    """Read the tensors of a safetensors file or a torch pickle into RAM.

    Raises:
        UnsafePickleError: The pickle is corrupt or holds more than weights, or torch is older than 2.6.
        InvalidModelError: The file cannot be read.
    """
    with wrap_errors(f"{path} cannot be read as model weights", InvalidModelError):
        if path.suffix.lower() in (".safetensors", ".sft"):
            return load_file(path)
        require_safe_unpickling(path)
        stubs: list[Any] = [(_MetadataStub, name) for name in TRAINING_METADATA_GLOBALS]
        try:
            with torch.serialization.safe_globals(stubs):
                content = torch.load(path, map_location="cpu", weights_only=True)
        except pickle.UnpicklingError:
            raise UnsafePickleError(
                f"{path} is corrupt or holds more than weights, so it is not safe to load."
            ) from None
        # Stable Diffusion nests its weights under "state_dict", and BLIP under "model".
        weights = content.get("state_dict", content.get("model", content))
        return {key: value for key, value in weights.items() if isinstance(value, Tensor)}


def require_safe_unpickling(path: Path) -> None:
    """Raise `UnsafePickleError` before torch 2.6, where `weights_only` can still execute code (CVE-2025-32434)."""
    if torch.__version__ < "2.6":
        raise UnsafePickleError(
            f"{path} is a pickle, which only torch 2.6 or later loads safely. Upgrade, or use .safetensors."
        )


def build_from_state_dict[M: nn.Module](build_module: Callable[[], M], weights: StateDict, source: str) -> M:
    """Build a frozen module in eval mode, skipping initialisation. It takes the tensors as they are, in their dtype.

    Args:
        build_module: The constructor.
        weights: Exactly the module's state dict.
        source: The origin of `weights`, as the subject of error messages.

    Raises:
        InvalidModelError: A key is missing or unexpected, or a shape differs.
    """
    from accelerate import init_empty_weights

    with init_empty_weights(include_buffers=False):
        module = build_module()
    expected_weights = module.state_dict()
    reject_missing_weights([key for key in expected_weights if weights.get(key) is None], source)
    if unexpected_keys := [key for key in weights if key not in expected_weights]:
        raise InvalidModelError(
            f"{source} has {len(unexpected_keys)} weights that the architecture lacks, such as {unexpected_keys[0]}.",
            code=ModelErrorCode.UNEXPECTED_WEIGHTS,
        )
    for key, expected in expected_weights.items():
        if weights[key].shape != expected.shape:
            raise InvalidModelError(
                f"{source} has {key} of shape {list(weights[key].shape)}, expected {list(expected.shape)}.",
                code=ModelErrorCode.SHAPE_MISMATCH,
            )
    module.load_state_dict(weights, assign=True)
    return module.requires_grad_(False).eval()


def build_without_decoder(build_vae: Callable[[], Any], weights: StateDict, path: Path) -> Any:
    """Like `build_from_state_dict`, for only the encoder of a diffusers VAE whose `weights` were read from `path`."""

    def build_module() -> Any:
        vae = build_vae()
        vae.decoder = None
        vae.post_quant_conv = None
        return vae

    encoder_weights = filter_by_prefix(weights, *VAE_ENCODER_PREFIXES)
    return build_from_state_dict(build_module, encoder_weights, f"The autoencoder in {path}")


def reject_missing_weights(missing_keys: Sequence[str], source: str) -> None:
    """Raise `InvalidModelError` unless `missing_keys` is empty; libraries would initialise such weights randomly."""
    if missing_keys:
        raise InvalidModelError(
            f"{source} lacks {len(missing_keys)} of its weights, such as {missing_keys[0]}.",
            code=ModelErrorCode.MISSING_WEIGHTS,
            keys=list(missing_keys),
        )


def filter_by_prefix(weights: StateDict, *prefixes: str) -> dict[str, Tensor]:
    """Return the weights whose key starts with one of `prefixes`. The keys are unchanged."""
    return {key: tensor for key, tensor in weights.items() if key.startswith(prefixes)}
