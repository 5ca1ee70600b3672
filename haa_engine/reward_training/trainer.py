"""Training a reward model with the pairwise logistic (Bradley-Terry) loss, on one process or several."""

import math
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from itertools import batched
from pathlib import Path

import safetensors.torch
import torch
from accelerate import Accelerator
from accelerate.utils import gather_object
from torch import Tensor, nn
from torch.nn.functional import softplus
from torch.nn.utils.rnn import pad_sequence

from ..images.geometry import crop_center_square
from ..images.io.reader import read_photos
from ..images.tensors import pixels_to_tensor
from ..models.facade import Models
from ..models.loaders.reward_file import export_reward_weights
from ..models.reward import MAX_TOKENS, RewardModel, normalize_images
from ..runtime.device import Runtime, enable_autograd
from ..runtime.filesystem import prepare_output_directory, replace_file
from ..runtime.memory import translate_out_of_memory
from ..runtime.progress import Progress, ProgressCallback, track_progress
from .checkpoint import CHECKPOINT_FILE_NAME, TrainingCheckpoint, compute_run_key
from .config import RewardTrainingConfig
from .errors import NonFiniteLossError, OutputDirectoryNotEmptyError
from .initialization import create_initial_model, freeze_first_layers
from .pairs import PreferencePair

WEIGHTS_FILE_NAME = "reward.safetensors"
MICRO_BATCH_PAIRS = 8
CHECKPOINT_INTERVAL_STEPS = 100
MAX_GRADIENT_NORM = 1.0


@dataclass(frozen=True)
class RewardTrainingResult:
    """The weights file, and the fraction of validation pairs ranked correctly. A tie counts as wrong."""

    path: Path
    accuracy_before: float
    accuracy: float


@enable_autograd()
@translate_out_of_memory("Increase --frozen-share, or close other GPU programs.")
def train_reward_model(
    train_pairs: Sequence[PreferencePair],
    validation_pairs: Sequence[PreferencePair],
    start: str,
    config: RewardTrainingConfig,
    output_directory: Path,
    seed: int,
    use_cpu: bool,
    on_progress: ProgressCallback,
) -> RewardTrainingResult | None:
    """Minimise `softplus(reward(worse) - reward(better))` with AdamW and cosine learning-rate decay.

    A second call with the same arguments resumes from the last checkpoint.

    Args:
        train_pairs: The pairs to train on.
        validation_pairs: The pairs on which accuracy is measured before and after training.
        start: The initial weights; see `create_initial_model`.
        config: The hyperparameters.
        output_directory: Receives `reward.safetensors` and `vocab.txt`. Must be empty, unless the run is resumed.
        seed: Seeds new weights and the order of the pairs.
        use_cpu: Train on the CPU even if there is a GPU.
        on_progress: Receives progress; it cancels by raising.

    Returns:
        The result in the main process, and None in the others.

    Raises:
        OutputDirectoryNotEmptyError: `output_directory` holds other files, or a finished model.
        CheckpointMismatchError: `output_directory` holds the checkpoint of another run.
        NonFiniteLossError: Training diverged.
    """
    _validate_output_directory(output_directory)
    prepare_output_directory(output_directory)
    accelerator = Accelerator(cpu=use_cpu)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        model = create_initial_model(start, Models(), (pair.prompt for pair in train_pairs))
    freeze_first_layers(model.network, config.frozen_share)
    parameters = [parameter for parameter in model.network.parameters() if parameter.requires_grad]
    # eval() disables dropout, so that a resumed run equals an uninterrupted one.
    distributed_network = accelerator.prepare(model.network.eval())
    optimizer = torch.optim.AdamW(parameters, config.learning_rate)
    accuracy_before = _measure_accuracy(model, validation_pairs, accelerator, on_progress)

    run_key = compute_run_key(train_pairs, start, config, seed)
    checkpoint = TrainingCheckpoint(output_directory / CHECKPOINT_FILE_NAME, run_key)
    batches = _shuffle_into_batches(len(train_pairs), config, seed)
    for step in range(checkpoint.restore(model.network, optimizer), len(batches)):
        optimizer.param_groups[0]["lr"] = config.learning_rate * (1 + math.cos(math.pi * step / len(batches))) / 2
        batch = [train_pairs[index] for index in batches[step]]
        loss = _accumulate_gradients(model, distributed_network, batch, accelerator)
        nn.utils.clip_grad_norm_(parameters, MAX_GRADIENT_NORM)
        optimizer.step()
        optimizer.zero_grad()
        if (step + 1) % CHECKPOINT_INTERVAL_STEPS == 0 and accelerator.is_main_process:
            checkpoint.save(step + 1, model.network, optimizer)
        on_progress(Progress("Training", step + 1, len(batches), f"loss {loss:.3f}"))

    accuracy = _measure_accuracy(model, validation_pairs, accelerator, on_progress)
    if not accelerator.is_main_process:
        return None
    weights_path = _save_model(model, output_directory)
    checkpoint.path.unlink(missing_ok=True)
    return RewardTrainingResult(weights_path, accuracy_before, accuracy)


def _validate_output_directory(directory: Path) -> None:
    # Other files are refused too: a new vocab.txt would also apply to any other reward file in the directory.
    is_resuming = (directory / CHECKPOINT_FILE_NAME).exists()
    if (directory / WEIGHTS_FILE_NAME).exists() or (not is_resuming and any(directory.glob("[!.]*"))):
        raise OutputDirectoryNotEmptyError(f"{directory} is not empty. Choose a new output directory.", path=directory)


def _shuffle_into_batches(pair_count: int, config: RewardTrainingConfig, seed: int) -> list[Tensor]:
    """Return the pair indices of every step of every epoch."""
    generator = torch.Generator().manual_seed(seed)
    batches: list[Tensor] = []
    for _ in range(config.epochs):
        batches.extend(torch.randperm(pair_count, generator=generator).split(config.batch))
    return batches


def _accumulate_gradients(
    model: RewardModel, network: nn.Module, batch: list[PreferencePair], accelerator: Accelerator
) -> float:
    """Backpropagate this process's shard of `batch` in micro-batches, and return its scaled loss."""
    shard = batch[accelerator.process_index :: accelerator.num_processes]
    # The all-reduce averages over processes, so this scale yields the mean over the whole batch.
    loss_scale = accelerator.num_processes / len(batch)
    if not shard:  # The process must still join the all-reduce, with a zero gradient.
        shard = batch[:1]
        loss_scale = 0.0
    micro_batches = list(batched(shard, MICRO_BATCH_PAIRS))
    total_loss = 0.0
    for index, micro_batch in enumerate(micro_batches):
        is_last = index == len(micro_batches) - 1
        with nullcontext() if is_last else accelerator.no_sync(network):
            loss = loss_scale * softplus(-_compute_margins(model, network, micro_batch, accelerator.device)).sum()
            accelerator.backward(loss)
        total_loss += loss.item()
    if not math.isfinite(total_loss):
        raise NonFiniteLossError(f"The training loss is {total_loss}. Lower the learning rate.")
    return total_loss


@torch.no_grad()
def _measure_accuracy(
    model: RewardModel, pairs: Sequence[PreferencePair], accelerator: Accelerator, on_progress: ProgressCallback
) -> float:
    shard = pairs[accelerator.process_index :: accelerator.num_processes]
    correct_count = 0
    for micro_batch in track_progress("Testing", list(batched(shard, MICRO_BATCH_PAIRS)), on_progress):
        margins = _compute_margins(model, model.network, micro_batch, accelerator.device)
        correct_count += int((margins > 0).sum())
    return sum(gather_object([correct_count])) / len(pairs)


def _compute_margins(
    model: RewardModel, network: nn.Module, pairs: Sequence[PreferencePair], device: torch.device
) -> Tensor:
    """Return `reward(better) - reward(worse)`, of shape [len(pairs)]."""
    photos = read_photos([pair.better for pair in pairs] + [pair.worse for pair in pairs])
    crops = [crop_center_square(photo.pixels, model.network.image_size) for photo in photos]
    images = torch.stack([pixels_to_tensor(crop) for crop in crops]).to(device)
    model.tokenizer.enable_truncation(MAX_TOKENS)
    prompt_tokens = [torch.tensor(model.tokenizer.encode(pair.prompt).ids, device=device) for pair in pairs]
    image_tokens = prompt_tokens + prompt_tokens
    token_ids = pad_sequence(image_tokens, batch_first=True)
    attention_mask = pad_sequence([torch.ones_like(tokens) for tokens in image_tokens], batch_first=True)
    # A CPU always trains in fp32: no option sets this precision, so it must not depend on the CPU model.
    use_bf16 = device.type != "cpu" and Runtime.select(device).dtype == torch.bfloat16
    with torch.autocast(device.type, torch.bfloat16, enabled=use_bf16):
        better_rewards, worse_rewards = network(normalize_images(images), token_ids, attention_mask).chunk(2)
    return better_rewards - worse_rewards


def _save_model(model: RewardModel, directory: Path) -> Path:
    vocabulary = model.tokenizer.get_vocab()
    tokens = sorted(vocabulary, key=lambda token: vocabulary[token])
    replace_file(directory / "vocab.txt", "".join(f"{token}\n" for token in tokens).encode())
    return replace_file(directory / WEIGHTS_FILE_NAME, safetensors.torch.save(export_reward_weights(model.network)))
