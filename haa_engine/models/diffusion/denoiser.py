"""The denoising network of a diffusion model, which a fine-tuning attack trains."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

from torch import Tensor

from ...runtime.device import Runtime, copy_to_device_async
from ...runtime.memory import MemoryPlan, call_with_checkpointing
from .functional import call_with_weights
from .noise import NoiseSample
from .text_encoder import TextConditioning

if TYPE_CHECKING:  # It imports diffusers, which some jobs do not need.
    from .schedule import NoiseSchedule


class DenoisingOutput(NamedTuple):
    """The result of one denoising pass. All but `loss` are `[batch, channel, height, width]`."""

    loss: Tensor  # Eq. 1: the mean squared error of each image, `[batch]`.
    predicted_latents: Tensor  # Eq. 2: the one-step estimate of `latents`, before decoding.
    latents: Tensor  # The samples of the posteriors, before noise is added.
    target: Tensor  # The regression target of the network.
    prediction: Tensor  # The output of the network.


@dataclass(frozen=True, eq=False)
class Denoiser:
    """The UNet of Stable Diffusion 1.x or 2.x. families.py has the other architectures.

    Attributes:
        family: The name of the architecture, for messages.
        relative_memory_cost: The activation memory per pixel, relative to Stable Diffusion.
        has_embedded_guidance: Whether guidance is an input, so that sampling needs no unconditional pass.
        lora_target_pattern: Matches the names of the parameters that a LoRA adapts.
        feed_forward_pattern: Matches the names of the feed-forward weights.
        lora_prefix: The key prefix that ComfyUI's LoRA loader expects.
        network: The diffusers module, which is never modified.
        schedule: The noise schedule.
        weights: Fine-tuned parameters by name, which override those of `network`.
        memory_plan: Selects gradient checkpointing.
    """

    family: ClassVar[str] = "Stable Diffusion"
    relative_memory_cost: ClassVar[float] = 1.0
    has_embedded_guidance: ClassVar[bool] = False
    lora_target_pattern: ClassVar[str] = r"\.attn[12]\.to_(q|k|v|out\.0)\.weight$"
    feed_forward_pattern: ClassVar[str] = r"\.ff(_context)?\.net\.(0\.proj|2)\.weight$"
    lora_prefix: ClassVar[str] = "lora_unet_"

    network: Any
    schedule: "NoiseSchedule"
    weights: Mapping[str, Tensor] = field(default_factory=dict)
    memory_plan: MemoryPlan = field(default_factory=MemoryPlan)

    @property
    def runtime(self) -> Runtime:
        """The device and precision of the network."""
        parameter = next(self.network.parameters())  # diffusers' `device` and `dtype` traverse every module.
        return Runtime(parameter.device, parameter.dtype)

    def copy_to_device(self, runtime: Runtime) -> Self:
        """Return a frozen copy on the runtime's device, in its precision and with its speed-ups."""
        from .speedups import apply_denoiser_speedups  # Imports diffusers, which some jobs do not need.

        network = runtime.copy_to_device(self.network)
        apply_denoiser_speedups(network, runtime)
        return replace(self, network=network)

    def with_memory_plan(self, plan: MemoryPlan) -> Self:
        """Return a denoiser that shares the network and follows `plan`."""
        return replace(self, memory_plan=plan)

    def predict(self, noisy_latents: Tensor, timesteps: Tensor, conditioning: TextConditioning) -> Tensor:
        """Return the network's fp32 prediction, in the shape of `noisy_latents`.

        Args:
            noisy_latents: `[batch, channel, height, width]`, on the network's device.
            timesteps: `[batch]`, or one timestep for the whole batch.
            conditioning: The encoded prompts, with a batch size of `batch` or 1.
        """

        def run_stage(noisy_latents: Tensor, timesteps: Tensor, *conditioning: Tensor) -> Tensor:
            network = partial(call_with_weights, self.network, self.weights)
            return self._call_network(network, noisy_latents, timesteps, conditioning)

        runtime, batch_size = self.runtime, len(noisy_latents)
        inputs = [
            noisy_latents.to(runtime.dtype),
            copy_to_device_async(timesteps, runtime.device).expand(batch_size),
            *(tensor.expand(batch_size, *tensor.shape[1:]) for tensor in conditioning),
        ]
        return call_with_checkpointing(self.memory_plan.checkpoint_stages, run_stage, *inputs).float()

    def denoise(self, posteriors: Tensor, noise: NoiseSample, conditioning: TextConditioning) -> DenoisingOutput:
        """Sample latents, add noise and run the network once, as in a training step.

        Args:
            posteriors: `[batch, 2, channel, height, width]`, from `Autoencoder.encode`.
            noise: The random inputs. Timesteps beyond the schedule are clamped to its last one.
            conditioning: The encoded prompts, with a batch size of `batch` or 1.
        """
        device = self.runtime.device
        timesteps = noise.timesteps.clamp(max=self.schedule.timestep_count - 1)
        mean, std = copy_to_device_async(posteriors, device).unbind(1)
        latents = mean + std * copy_to_device_async(noise.posterior_noise, device)
        diffusion_noise = copy_to_device_async(noise.diffusion_noise, device)
        noisy_latents = self.schedule.add_noise(latents, diffusion_noise, timesteps)
        prediction = self.predict(noisy_latents, timesteps, conditioning)
        target = self.schedule.compute_target(latents, diffusion_noise, timesteps)
        loss = (prediction - target).square().mean((1, 2, 3))
        predicted_latents = self.schedule.estimate_clean_latents(noisy_latents, prediction, timesteps)
        return DenoisingOutput(loss, predicted_latents, latents, target, prediction)

    @contextmanager
    def capture_last_features(self) -> Iterator[list[Tensor]]:
        """Yield a list that collects the outputs of the ResNet blocks in the UNet's last up block."""
        features: list[Tensor] = []
        with ExitStack() as hooks:
            for resnet in self.network.up_blocks[-1].resnets:
                hooks.enter_context(resnet.register_forward_hook(lambda _, __, output: features.append(output)))
            yield features

    def _call_network(
        self, network: Callable[..., Tensor], noisy_latents: Tensor, timesteps: Tensor, conditioning: TextConditioning
    ) -> Tensor:
        """Adapt the inputs to the architecture's signature. Subclasses override it."""
        return network(noisy_latents, timesteps, *conditioning)
