"""The training step that every attack and the protection's surrogate share."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, partial

import torch
from torch import Tensor

from ..models.diffusion.model import DiffusionModel, WeightOverrides
from ..models.diffusion.noise import NoiseSample
from ..runtime.memory import BYTES_PER_TRAINABLE_PARAMETER, TRAINING_PLANS, MemoryPlan, MemoryPlanner
from .errors import DivergenceError
from .parameters import TrainableParameters

MAX_GRADIENT_NORM = 1.0


@dataclass(frozen=True)
class TrainingBatch:
    """Images that share a prompt, as autoencoder posteriors of shape (2, channels, height, width) each."""

    posteriors: Sequence[Tensor]
    prompt: str


class Trainer:
    """Minimizes the denoising loss (Eqs. 1 and 6) with AdamW, gradient clipping and gradient accumulation.

    Args:
        model: The frozen model on the device. It is never modified.
        parameters: The tensors to train, which are updated in place.
        learning_rate: AdamW's learning rate, before each weight's `learning_rate_scale`.
        generator: A CPU generator for timesteps and noise.
        micro_batch: Images in each forward pass; 0 selects it from the free memory.
    """

    def __init__(
        self,
        model: DiffusionModel,
        parameters: TrainableParameters,
        learning_rate: float,
        generator: torch.Generator,
        micro_batch: int = 0,
    ) -> None:
        self._model = model
        self._parameters = parameters
        self._generator = generator
        self._tensors = [tensor for weight in parameters.weights for tensor in weight.tensors]
        reserved_bytes = self.estimate_extra_bytes(during_step=True)
        self._planner = MemoryPlanner(
            TRAINING_PLANS, model.runtime, model.equivalent_image_size, reserved_bytes, micro_batch
        )
        self._optimizer = self._create_optimizer(learning_rate)
        self._scaler = torch.amp.GradScaler(model.runtime.device.type, enabled=model.runtime.dtype == torch.float16)
        trains_text_encoder = any(weight.network == "text_encoder" for weight in parameters.weights)
        self._encode_prompt_cached = None if trains_text_encoder else cache(model.text_encoder.encode_prompt)

    def step(self, batches: Sequence[TrainingBatch]) -> float:
        """Take one optimizer step, and return its loss: the sum of every batch's mean denoising loss.

        Raises:
            DivergenceError: The loss is NaN or infinite.
        """
        # Sampled before the forward passes, so that the result does not depend on the memory plan.
        noise_by_batch = [[self._model.sample_noise(self._generator) for _ in batch.posteriors] for batch in batches]
        loss = self._planner.run_with_fallback(partial(self._accumulate_gradients, batches, noise_by_batch))
        if not loss.isfinite():
            raise DivergenceError(f"The fine-tuning loss is {float(loss)}; check the checkpoint and learning_rate.")
        self._scaler.unscale_(self._optimizer)
        torch.nn.utils.clip_grad_norm_(self._tensors, MAX_GRADIENT_NORM)
        self._scaler.step(self._optimizer)
        self._scaler.update()
        self._optimizer.zero_grad()
        return float(loss)

    def estimate_extra_bytes(self, during_step: bool) -> int:
        """Return the device memory that training adds to what is allocated before the first step, less activations.

        Args:
            during_step: Include the gradients, which are freed after each step.
        """
        device = self._model.runtime.device
        parameter_count = sum(tensor.numel() for tensor in self._tensors if tensor.device == device)
        # The fp32 values are already allocated.
        bytes_per_parameter = BYTES_PER_TRAINABLE_PARAMETER - torch.float32.itemsize
        if not during_step:
            bytes_per_parameter -= torch.float32.itemsize
        override_bytes = sum(
            getattr(self._model, weight.network).network.get_parameter(weight.name).nbytes
            for weight in self._parameters.weights
        )
        return parameter_count * bytes_per_parameter + override_bytes

    @torch.no_grad()
    def get_weights(self) -> WeightOverrides:
        """Return the current weights, detached. They may share memory with the parameters, which a step changes."""
        return {
            network: {name: weight.detach() for name, weight in weights.items()}
            for network, weights in self._compute_weights().items()
        }

    def get_frozen_model(self) -> DiffusionModel:
        """Return the model with the current weights, valid until the next step."""
        return self._model.with_weights(self.get_weights(), self._parameters.placeholder_word)

    def _create_optimizer(self, learning_rate: float) -> torch.optim.AdamW:
        tensors_by_scale: dict[float, list[Tensor]] = {}
        for weight in self._parameters.weights:
            tensors_by_scale.setdefault(weight.learning_rate_scale, []).extend(weight.tensors)
        groups = [{"params": tensors, "lr": scale * learning_rate} for scale, tensors in tensors_by_scale.items()]
        # The default implementation on a GPU (foreach) allocates one more copy of every parameter.
        return torch.optim.AdamW(groups, fused=self._tensors[0].device.type != "mps")

    def _accumulate_gradients(
        self, batches: Sequence[TrainingBatch], noise_by_batch: Sequence[Sequence[NoiseSample]], plan: MemoryPlan
    ) -> Tensor:
        self._optimizer.zero_grad()  # Discards the gradients of an attempt that ran out of memory.
        total_loss = torch.zeros((), device=self._model.runtime.device)
        for batch, noise in zip(batches, noise_by_batch, strict=True):
            for start in range(0, len(noise), plan.micro_batch):
                indices = slice(start, start + plan.micro_batch)
                losses = self._compute_losses(batch.posteriors[indices], noise[indices], batch.prompt, plan)
                loss = losses.sum() / len(noise)
                self._scaler.scale(loss).backward()
                total_loss += loss.detach()
        return total_loss

    def _compute_losses(
        self, posteriors: Sequence[Tensor], noise: Sequence[NoiseSample], prompt: str, plan: MemoryPlan
    ) -> Tensor:
        model = self._model.with_weights(self._compute_weights(), self._parameters.placeholder_word)
        model = model.with_memory_plan(plan)
        encode_prompt = self._encode_prompt_cached or model.text_encoder.encode_prompt
        conditioning = encode_prompt(prompt)
        return model.denoiser.denoise(torch.stack(list(posteriors)), NoiseSample.concatenate(noise), conditioning).loss

    def _compute_weights(self) -> WeightOverrides:
        runtime = self._model.runtime
        overrides: dict[str, dict[str, Tensor]] = {}
        for weight in self._parameters.weights:
            value = weight.compute_value(*weight.tensors).to(runtime.device, runtime.dtype)
            overrides.setdefault(weight.network, {})[weight.name] = value
        return overrides
