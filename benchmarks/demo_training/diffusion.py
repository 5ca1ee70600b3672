"""Training the demo's latent diffusion model, and writing it as a diffusers directory."""

import json
from pathlib import Path

import torch
from diffusers import AutoencoderKL, DDIMScheduler, UNet2DConditionModel
from tokenizers.pre_tokenizers import ByteLevel
from torch import Tensor
from transformers import CLIPTextConfig, CLIPTextModel

from haa_engine.fine_tuning.config import Recipe
from haa_engine.fine_tuning.parameters import NETWORK_NAMES, BaseWeights, TrainableParameters, create_full_parameters
from haa_engine.fine_tuning.trainer import Trainer, TrainingBatch
from haa_engine.models.diffusion.model import DiffusionModel
from haa_engine.models.loaders.diffusers_directory import STABLE_DIFFUSION_PIPELINE, load_stable_diffusion_directory
from haa_engine.models.loaders.sd_config import SCHEDULE_CONFIG
from haa_engine.runtime.device import Runtime
from haa_engine.runtime.progress import ProgressCallback, track_progress

from .portraits import IMAGE_SIZE, sample_augmented_portraits

LETTER_VOCABULARY_SIZE = 514  # 256 bytes, each also as the end of a word, and the start and end tokens.
PROMPTS = ("", Recipe.class_prompt, Recipe.prompt)
BATCH_SIZE = 16
# The denoiser's learning rates, each with its fraction of the steps.
LEARNING_RATE_STAGES = ((8e-4, 0.7), (2e-4, 0.2), (4e-5, 0.1))


def train_vae(directory: Path, portraits: Tensor, step_count: int, on_progress: ProgressCallback) -> None:
    """Train a VAE on `portraits` with L1 pixel, L1 edge and KL losses, and save it in `directory / "vae"`."""
    vae = AutoencoderKL(
        block_out_channels=(16, 32, 48),
        down_block_types=("DownEncoderBlock2D",) * 3,
        up_block_types=("UpDecoderBlock2D",) * 3,
        norm_num_groups=4,
        mid_block_add_attention=False,
    ).to(memory_format=torch.channels_last)
    optimizer = torch.optim.AdamW(vae.parameters(), betas=(0.9, 0.95), fused=True)
    scheduler = torch.optim.lr_scheduler.OneCycleLR(optimizer, 3e-3, step_count, pct_start=0.05, cycle_momentum=False)
    for _ in track_progress("Training the VAE", range(step_count), on_progress):
        images = sample_augmented_portraits(portraits, BATCH_SIZE // 2, strength=2.5) * 2 - 1
        with torch.autocast("cpu", torch.bfloat16):
            posterior = vae.encode(images.contiguous(memory_format=torch.channels_last)).latent_dist
            residual = vae.decode(posterior.sample()).sample.float() - images
        edge_loss = residual.diff(dim=2).abs().mean() + residual.diff(dim=3).abs().mean()
        (residual.abs().mean() + edge_loss + 1e-6 * posterior.kl().mean()).backward()
        torch.nn.utils.clip_grad_norm_(vae.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        scheduler.step()
    latents = vae.encode(sample_augmented_portraits(portraits, 64) * 2 - 1).latent_dist.mean.detach()
    vae.register_to_config(
        scaling_factor=round(1 / float(latents.std()), 4), shift_factor=round(float(latents.mean()), 4)
    )
    vae.to(memory_format=torch.contiguous_format).half().save_pretrained(directory / "vae")


def train_denoiser(directory: Path, portraits: Tensor, step_count: int, on_progress: ProgressCallback) -> None:
    """Train the UNet and text encoder from random weights with the engine's trainer. `directory` must hold the VAE."""
    _write_untrained_pipeline(directory)
    loaded_model = load_stable_diffusion_directory(directory)
    model = loaded_model.copy_to_device(Runtime(torch.device("cpu"), torch.bfloat16))
    parameters = TrainableParameters(create_full_parameters(BaseWeights(loaded_model, model)))
    generator = torch.Generator().manual_seed(0)
    batch_count = step_count // 10 + 1
    posteriors = torch.cat(
        [model.autoencoder.encode(sample_augmented_portraits(portraits, BATCH_SIZE)) for _ in range(batch_count)]
    )
    for learning_rate, step_fraction in LEARNING_RATE_STAGES:
        trainer = Trainer(model, parameters, learning_rate, generator, BATCH_SIZE)
        steps = range(round(step_fraction * step_count))
        for step in track_progress(f"Training the denoiser at {learning_rate}", steps, on_progress):
            batch = posteriors[torch.randint(len(posteriors), (BATCH_SIZE,))]
            trainer.step([TrainingBatch(list(batch), PROMPTS[step % len(PROMPTS)])])
    _save_trained_networks(directory, loaded_model, parameters)


def _save_trained_networks(directory: Path, model: DiffusionModel, parameters: TrainableParameters) -> None:
    for network_name, subdirectory in zip(NETWORK_NAMES, ("unet", "text_encoder"), strict=True):
        network = getattr(model, network_name).network
        weights = {weight.name: weight.tensors[0] for weight in parameters.weights if weight.network == network_name}
        network.load_state_dict(weights, strict=False)
        network.half().save_pretrained(directory / subdirectory)
        config_path = directory / subdirectory / "config.json"
        config = json.loads(config_path.read_bytes())
        config.pop("_name_or_path", None)  # A local path, which must not be published.
        config_path.write_text(json.dumps(config, indent=2) + "\n")


def write_letter_tokenizer(directory: Path, vocabulary_size: int = LETTER_VOCABULARY_SIZE) -> None:
    """Write a CLIP tokenizer with one token per byte and no merges, padded to `vocabulary_size` with unused tokens."""
    letters = sorted(ByteLevel.alphabet())
    tokens = letters + [letter + "</w>" for letter in letters]
    tokens += [f"unused{index}" for index in range(vocabulary_size - LETTER_VOCABULARY_SIZE)]
    tokens += ["<|startoftext|>", "<|endoftext|>"]
    directory.mkdir(parents=True, exist_ok=True)
    (directory / "vocab.json").write_text(json.dumps({token: index for index, token in enumerate(tokens)}))
    (directory / "merges.txt").write_text("#version: 0.2\n")
    (directory / "tokenizer_config.json").write_text('{"tokenizer_class": "CLIPTokenizer", "model_max_length": 77}')


def _write_untrained_pipeline(directory: Path) -> None:
    UNet2DConditionModel(
        sample_size=IMAGE_SIZE // 4,
        block_out_channels=(32, 64, 96),
        down_block_types=("DownBlock2D", "CrossAttnDownBlock2D", "DownBlock2D"),
        up_block_types=("UpBlock2D", "CrossAttnUpBlock2D", "UpBlock2D"),
        layers_per_block=1,
        norm_num_groups=8,
        cross_attention_dim=32,
        attention_head_dim=2,
        use_linear_projection=True,
    ).save_pretrained(directory / "unet")
    text_config = CLIPTextConfig(
        vocab_size=LETTER_VOCABULARY_SIZE,
        max_position_embeddings=24,
        bos_token_id=LETTER_VOCABULARY_SIZE - 2,
        eos_token_id=LETTER_VOCABULARY_SIZE - 1,
        hidden_size=32,
        intermediate_size=64,
        num_hidden_layers=1,
        num_attention_heads=2,
    )
    CLIPTextModel(text_config).save_pretrained(directory / "text_encoder")
    # After a short training, v-prediction gives far better images than noise prediction.
    DDIMScheduler(**SCHEDULE_CONFIG | {"prediction_type": "v_prediction"}).save_pretrained(directory / "scheduler")
    write_letter_tokenizer(directory / "tokenizer")
    (directory / "model_index.json").write_text(json.dumps({"_class_name": STABLE_DIFFUSION_PIPELINE}))
