"""A GPU simulated on torch's meta device, so that a full-size job can be counted with no hardware.

Like a real GPU it has a capacity, raises out-of-memory errors, and rejects operations that mix its tensors with the
CPU's. It does not model kernel workspaces, allocator fragmentation or time.
"""

import gc
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch
from accelerate import init_empty_weights
from operation_counter import OperationCounter, aten
from random_models import REWARD_SHAPES, get_diffusion_builders
from tokenizers import BertWordPieceTokenizer
from torch import Tensor, nn
from transformers import AutoTokenizer
from workload import disable_baseline_cache, patch_face_detection

from haa_engine import Models
from haa_engine.models.diffusion.autoencoder import Autoencoder
from haa_engine.models.diffusion.denoiser import Denoiser
from haa_engine.models.diffusion.model import DiffusionModel
from haa_engine.models.diffusion.schedule import NoiseSchedule
from haa_engine.models.diffusion.text_encoder import TextEncoder
from haa_engine.models.loaders.sd_config import SCHEDULE_CONFIG
from haa_engine.models.reward import RewardModel, RewardNetwork
from haa_engine.runtime.device import DEFAULT_SPEEDUPS, Runtime

SIMULATED_RUNTIME = Runtime(torch.device("meta"), torch.bfloat16, DEFAULT_SPEEDUPS)


class SimulatedGpu(OperationCounter):
    """Pass `SIMULATED_RUNTIME` as the device of a job, and run it inside `activate()`.

    Attributes:
        capacity_bytes: An allocation beyond this raises `torch.cuda.OutOfMemoryError`.
        reported_bytes: The capacity that the memory planner is told. Raise it to test recovery from a failed plan.
        out_of_memory_count: The number of failed allocations.
    """

    def __init__(self, capacity_bytes: float = math.inf) -> None:
        super().__init__("meta")
        self.capacity_bytes = capacity_bytes
        self.reported_bytes = capacity_bytes
        self.out_of_memory_count = 0

    def __torch_dispatch__(self, operation: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        # Meta tensors have no data, so every value that is read back to the CPU is 1.
        if operation is aten._local_scalar_dense.default and args[0].is_meta:
            return True if args[0].dtype == torch.bool else 1.0
        if operation is aten._to_copy.default and args[0].is_meta and str(kwargs.get("device")) == "cpu":
            return torch.ones((), dtype=kwargs.get("dtype", args[0].dtype)).expand(args[0].shape)
        return super().__torch_dispatch__(operation, types, args, kwargs)

    def allocate_bytes(self, byte_count: int) -> None:
        if self.live_bytes + byte_count > self.capacity_bytes:
            self.out_of_memory_count += 1
            raise torch.cuda.OutOfMemoryError("The simulated GPU is out of memory.")
        super().allocate_bytes(byte_count)

    @contextmanager
    def activate(self) -> Iterator[None]:
        """Count operations, and make torch and the engine treat the meta device as this GPU."""
        gc.collect()
        with (
            patch("torch.nn.functional.scaled_dot_product_attention", _run_flash_attention),
            patch("torch.optim.optimizer._get_fused_kernels_supported_devices", lambda: ["meta", "cpu"]),
            patch("haa_engine.runtime.memory.get_free_bytes", lambda device: self.reported_bytes - self.live_bytes),
            disable_baseline_cache(),
            patch_face_detection(run_detector=False),
            self,
        ):
            yield


def _run_flash_attention(query: Tensor, key: Tensor, value: Tensor, attn_mask: Any = None, **kwargs: Any) -> Tensor:
    """The meta device's own attention would materialise the whole score matrix, which a GPU's does not."""
    return aten._scaled_dot_product_flash_attention_for_cpu(query, key, value)[0]


@contextmanager
def patch_weightless_models(models: Models, checkpoint: str) -> Iterator[None]:
    """Make the loaders return full-size networks whose weights take no RAM.

    Args:
        models: The result of `random_models.write_small_files`.
        checkpoint: A key of `random_models.CHECKPOINTS`.
    """
    builders = get_diffusion_builders(checkpoint)
    tokenizer = AutoTokenizer.from_pretrained(Path(models.checkpoint) / "tokenizer")
    diffusion_model = DiffusionModel(
        Denoiser(_build_weightless(builders["unet"]), NoiseSchedule(SCHEDULE_CONFIG)),
        Autoencoder.from_network(_build_weightless(builders["vae"])),
        TextEncoder(_build_weightless(builders["text_encoder"]), tokenizer, 0),
    )
    encoder = _build_weightless(builders["vae"])
    encoder.decoder = None
    encoder.post_quant_conv = None
    Path(models.image_reward).touch()
    reward_tokenizer = BertWordPieceTokenizer(str(Path(models.image_reward).with_name("vocab.txt")))
    reward_model = RewardModel(_build_weightless(lambda: RewardNetwork(REWARD_SHAPES)), reward_tokenizer)
    with (
        patch("haa_engine.models.loading._load_diffusion_cached", lambda *args: diffusion_model),
        patch("haa_engine.models.loading._load_encoder_cached", lambda *args: Autoencoder.from_network(encoder)),
        patch("haa_engine.models.loading._load_reward_cached", lambda *args: reward_model),
    ):
        yield


def _build_weightless(build_network: Callable[[], nn.Module]) -> nn.Module:
    """Every parameter is a broadcast view of one zero."""
    with init_empty_weights(include_buffers=False):
        network = build_network()
    zeros = {name: torch.zeros(()).expand(parameter.shape) for name, parameter in network.named_parameters()}
    network.load_state_dict(zeros, assign=True, strict=False)
    return network.requires_grad_(False).eval()
