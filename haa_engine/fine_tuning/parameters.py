"""The parameterization of each attack: which fp32 tensors it trains, and how they map to network weights."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import torch
from torch import Tensor

from ..models.diffusion.model import DiffusionModel
from ..runtime.memory import select_optimizer_device
from ..runtime.progress import Progress, ProgressCallback
from .config import REALISTIC_ATTACK, Recipe
from .errors import UnsupportedAttackError

# The attributes of DiffusionModel that can be fine-tuned.
NETWORK_NAMES = ("denoiser", "text_encoder")
CROSS_ATTENTION_KEY_VALUE_PATTERN = r"\.attn2\.to_[kv]\.weight$"
# SVDiff trains one-dimensional weights at this fraction of the learning rate.
SVDIFF_VECTOR_LEARNING_RATE_SCALE = 1e-3


@dataclass(frozen=True)
class TrainableWeight:
    """One network weight as a differentiable function of trainable tensors.

    Attributes:
        network: One of `NETWORK_NAMES`.
        name: The weight's name in that network's `named_parameters()`.
        tensors: The fp32 leaf tensors that the optimizer updates.
        compute_value: Maps `*tensors` to the value that replaces the weight.
        learning_rate_scale: Multiplies the learning rate of `tensors`.
    """

    network: str
    name: str
    tensors: tuple[Tensor, ...]
    compute_value: Callable[..., Tensor]
    learning_rate_scale: float = 1.0


@dataclass(frozen=True)
class TrainableParameters:
    """Everything that one fine-tuning trains. `placeholder_word` is the word with new token embeddings, if any."""

    weights: list[TrainableWeight]
    placeholder_word: str | None = None

    def clone(self) -> "TrainableParameters":
        """Return a copy that can be trained without changing this one."""
        weights = [
            replace(weight, tensors=tuple(tensor.detach().clone().requires_grad_() for tensor in weight.tensors))
            for weight in self.weights
        ]
        return TrainableParameters(weights, self.placeholder_word)


@dataclass(frozen=True)
class BaseWeights:
    """The frozen model that a fine-tuning starts from.

    Attributes:
        loaded_model: The model in RAM, in the checkpoint's precision.
        device_model: Its copy on the device, in the runtime's precision.
    """

    loaded_model: DiffusionModel
    device_model: DiffusionModel

    def find_weights(
        self, pattern: str = "", networks: tuple[str, ...] = NETWORK_NAMES
    ) -> Iterator[tuple[str, str, Tensor]]:
        """Yield (network, name, weight on the device) for every weight whose name matches the regex `pattern`."""
        for network in networks:
            for name, weight in getattr(self.device_model, network).network.named_parameters():
                if re.search(pattern, name):
                    yield network, name, weight

    def get_checkpoint_weight(self, network: str, name: str) -> Tensor:
        """Return a weight in the checkpoint's precision.

        If training started from bf16 values, few weights would move far enough at DreamBooth's learning rate to round
        to another bf16 value.
        """
        return getattr(self.loaded_model, network).network.get_parameter(name).detach()

    def create_trainable_tensor(self, initial_value: Tensor, device: torch.device | None = None) -> Tensor:
        """Return an fp32 leaf copy of `initial_value` on `device`, by default the model's."""
        return initial_value.to(device or self.device_model.runtime.device, torch.float32, copy=True).requires_grad_()


def create_full_parameters(
    base_weights: BaseWeights, pattern: str = "", extra_copy_count: int = 0
) -> list[TrainableWeight]:
    """Train weights directly, as DreamBooth does.

    Args:
        base_weights: The model to start from.
        pattern: A regex that selects weights by name. The default selects all.
        extra_copy_count: How many clones of the parameters the caller will hold, for the memory estimate.
    """
    selected = list(base_weights.find_weights(pattern))
    optimizer_device = None
    # Only full fine-tuning is large enough to offload to RAM, and it shares its optimizer with no other parameters.
    if not pattern:
        model = base_weights.device_model
        parameter_count = sum(weight.numel() for _, _, weight in selected)
        optimizer_device = select_optimizer_device(parameter_count, extra_copy_count, model.runtime, model.image_size)
    weights = []
    for network, name, _ in selected:
        initial_value = base_weights.get_checkpoint_weight(network, name)
        tensor = base_weights.create_trainable_tensor(initial_value, optimizer_device)
        weights.append(TrainableWeight(network, name, (tensor,), lambda value: value))
    return weights


def create_lora_parameters(
    base_weights: BaseWeights, rank: int, generator: torch.Generator, include_feed_forward: bool = False
) -> list[TrainableWeight]:
    """Train a low-rank update of the denoiser's attention weights: W + up @ down (LoRA, with alpha equal to rank).

    This is written by hand because PEFT injects adapter modules into the network. Here the network is shared and never
    modified: the surrogate, its lookahead clone and both sides of an evaluation each override the weights of one
    frozen copy. As a weight override, LoRA also uses the same trainer and memory plans as the other attacks, and is
    initialized from the job's seeded generator.

    Args:
        base_weights: The model to start from.
        rank: The inner dimension. `up` is (out_features, rank) and starts at zero; `down` is (rank, in_features).
        generator: A CPU generator, which initializes `down` from a normal distribution with deviation 1 / rank.
        include_feed_forward: Also update the feed-forward layers.
    """
    denoiser = base_weights.device_model.denoiser
    pattern = denoiser.lora_target_pattern
    if include_feed_forward:
        pattern += f"|{denoiser.feed_forward_pattern}"
    weights = []
    for network, name, weight in base_weights.find_weights(pattern, ("denoiser",)):
        up = base_weights.create_trainable_tensor(torch.zeros(len(weight), rank))
        down = base_weights.create_trainable_tensor(torch.randn(rank, weight.shape[1], generator=generator) / rank)
        weights.append(TrainableWeight(network, name, (up, down), partial(_add_low_rank_update, weight)))
    return weights


def create_token_parameters(base_weights: BaseWeights, word: str) -> list[TrainableWeight]:
    """Train a new embedding for each token of `word`, initialized from the existing one (Textual Inversion)."""
    ((network, name, table),) = base_weights.find_weights(r"token_embedding\.weight$")
    token_ids = base_weights.device_model.text_encoder.tokenize(word)
    rows = base_weights.create_trainable_tensor(base_weights.get_checkpoint_weight(network, name)[token_ids])
    return [TrainableWeight(network, name, (rows,), partial(_append_rows, table))]


def create_svdiff_parameters(base_weights: BaseWeights, on_progress: ProgressCallback) -> list[TrainableWeight]:
    """Train a shift of every matrix's singular values, and an offset of every one-dimensional weight (SVDiff)."""
    selected = list(base_weights.find_weights(r"\.weight$"))
    weights = []
    for index, (network, name, weight) in enumerate(selected):
        on_progress(Progress("Preparing", index, len(selected)))
        if weight.ndim == 1:
            shift = base_weights.create_trainable_tensor(torch.zeros(len(weight)))
            weights.append(TrainableWeight(network, name, (shift,), weight.add, SVDIFF_VECTOR_LEARNING_RATE_SCALE))
        else:
            u, singular_values, vh = torch.linalg.svd(weight.flatten(1).float(), full_matrices=False)
            shift = base_weights.create_trainable_tensor(torch.zeros(len(singular_values)))
            compute = partial(_shift_singular_values, weight, u.to(weight.dtype), singular_values, vh.to(weight.dtype))
            weights.append(TrainableWeight(network, name, (shift,), compute))
    return weights


def create_attack_parameters(
    recipe: Recipe, base_weights: BaseWeights, generator: torch.Generator, on_progress: ProgressCallback
) -> TrainableParameters:
    """Return the initial parameters of `recipe.attack`.

    Raises:
        UnsupportedAttackError: The attack trains nothing.
    """
    if recipe.produces_lora:
        include_feed_forward = recipe.attack == REALISTIC_ATTACK
        return TrainableParameters(create_lora_parameters(base_weights, recipe.rank, generator, include_feed_forward))
    match recipe.attack:
        case "dreambooth":
            return TrainableParameters(create_full_parameters(base_weights))
        case "textual-inversion":
            return TrainableParameters(create_token_parameters(base_weights, recipe.word), recipe.word)
        case "custom-diffusion":
            attention = create_full_parameters(base_weights, CROSS_ATTENTION_KEY_VALUE_PATTERN)
            return TrainableParameters(attention + create_token_parameters(base_weights, recipe.word), recipe.word)
        case "svdiff":
            return TrainableParameters(create_svdiff_parameters(base_weights, on_progress))
    raise UnsupportedAttackError(
        f"The attack '{recipe.attack}' has no trainable parameters.", parameter="attack", value=recipe.attack
    )


def _add_low_rank_update(weight: Tensor, up: Tensor, down: Tensor) -> Tensor:
    return weight + up @ down


def _append_rows(table: Tensor, rows: Tensor) -> Tensor:
    return torch.cat([table, rows.to(table.dtype)])


def _shift_singular_values(weight: Tensor, u: Tensor, singular_values: Tensor, vh: Tensor, shift: Tensor) -> Tensor:
    # Adding the difference, instead of reconstructing the weight, keeps the factors' rounding error out of it.
    difference = ((singular_values + shift).relu() - singular_values).to(weight.dtype)
    return weight + ((u * difference) @ vh).view_as(weight)
