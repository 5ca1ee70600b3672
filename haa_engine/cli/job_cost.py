"""The time and memory of a job, estimated before any model is on disk. Importing this module imports torch.

The time is the job's arithmetic divided by the device's measured throughput. Each count is for the networks of SD 1.5
on one image of 512 pixels, and agrees with the totals of benchmarks/counts.py.
"""

import math
import time

import torch
from torch import nn

from ..fine_tuning.config import Recipe, Sampling
from ..models.config import ModelConfig
from ..protection.loss_schedule import LossGroup, build_loss_schedule
from ..protection.method import Method
from ..runtime.device import Runtime
from ..runtime.errors import DeviceError, wrap_errors
from ..runtime.hardware import get_available_ram_bytes, get_free_bytes
from ..runtime.memory import GIB, PGD_PLANS, REFERENCE_SIZE, estimate_activation_bytes

# Forward passes. A backward pass to the input costs the same again.
ENCODER_FLOP = 1.12e12
DECODER_FLOP = 2.5e12
DENOISER_FLOP = 0.8e12
REWARD_MODEL_FLOP = 0.16e12
RECOGNIZER_FLOP = 0.018e12
# A forward and a backward pass of the denoiser, with the gradients of a LoRA.
TRAINING_FLOP = 1.9e12
# The default preset's frozen weights: 3 GiB in half precision.
DEFAULT_PARAMETER_COUNT = 3 * GIB // 2

PROBE_CHANNELS = 128
PROBE_NORM_GROUPS = 32
PROBE_KERNEL_SIZE = 3
PROBE_SIZES = (64, 128, 256)
PROBE_REPEAT_COUNT = 4
MIN_PROBE_SECONDS = 0.02


def count_protection_flop(method: Method, models: ModelConfig) -> float:
    """Return the arithmetic for one photo with one face, without the surrogate's training and any extra steps."""
    if models.checkpoint is None:
        method = method.without_denoiser()
    schedule = build_loss_schedule(method, lambda needs: models.resolve_needs(needs, method.needs.denoiser))
    return sum(2 * _count_forward_flop(group) for step_groups in schedule for group, _ in step_groups)


def count_verification_flop(recipe: Recipe, sampling: Sampling) -> float:
    """Return the arithmetic of a fine-tuning attack on one person: two trainings, and samples of three models."""
    # Classifier-free guidance runs the denoiser twice in each step.
    image_flop = 2 * sampling.sampling_steps * DENOISER_FLOP + DECODER_FLOP
    image_count = 3 * len(sampling.prompts) * sampling.samples + recipe.class_images
    return 2 * recipe.steps * recipe.batch * TRAINING_FLOP + image_count * image_flop


def measure_throughput(runtime: Runtime) -> float:
    """Return the FLOP per second of a forward and backward pass through one layer of the autoencoder's shape.

    Raises:
        DeviceError: The device cannot run the layer.
    """
    with wrap_errors(f"The device '{runtime.device}' cannot be used", DeviceError):
        convolution = nn.Conv2d(PROBE_CHANNELS, PROBE_CHANNELS, PROBE_KERNEL_SIZE, padding="same")
        layer = runtime.copy_to_device(
            nn.Sequential(nn.GroupNorm(PROBE_NORM_GROUPS, PROBE_CHANNELS), nn.SiLU(), convolution)
        )
        for size in PROBE_SIZES:
            activations = runtime.cast(torch.ones(1, PROBE_CHANNELS, size, size)).requires_grad_()
            seconds = min(_time_gradient(layer, activations) for _ in range(PROBE_REPEAT_COUNT))
            if seconds >= MIN_PROBE_SECONDS:
                break
    forward_flop = 2 * convolution.weight.numel() * size**2
    return 2 * forward_flop / seconds


def describe_memory_shortage(runtime: Runtime) -> str | None:
    """Return a sentence if the default preset's weights and smallest memory plan do not fit, and otherwise None."""
    activation_bytes = estimate_activation_bytes(PGD_PLANS[-1].activation_gib, runtime, REFERENCE_SIZE)
    required_bytes = DEFAULT_PARAMETER_COUNT * runtime.dtype.itemsize + activation_bytes
    memory_name, available_bytes = "VRAM", get_free_bytes(runtime.device)
    if math.isinf(available_bytes):
        memory_name, available_bytes = "RAM", get_available_ram_bytes()
    if required_bytes <= available_bytes:
        return None
    return (
        f"The default preset requires at least {required_bytes / GIB:.1f} GiB of {memory_name}, "
        f"and {max(0, available_bytes) / GIB:.1f} GiB are available."
    )


def _count_forward_flop(group: LossGroup) -> float:
    needs = group.needs
    flop = len(needs.recognizers) * RECOGNIZER_FLOP + (needs.image_reward + needs.face_reward) * REWARD_MODEL_FLOP
    flop += max(len(needs.encoders), needs.denoiser) * ENCODER_FLOP
    if needs.denoiser:
        flop += DENOISER_FLOP
    if group.uses_antithetic_noise:
        flop += DENOISER_FLOP
    if group.uses_decoder:
        flop += DECODER_FLOP
    return flop


def _time_gradient(layer: nn.Module, activations: torch.Tensor) -> float:
    start_time = time.perf_counter()
    (gradient,) = torch.autograd.grad(layer(activations).sum(), activations)
    gradient.sum().item()  # Blocks until the device is idle.
    return time.perf_counter() - start_time
