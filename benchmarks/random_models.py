"""Models of the real size with random weights, so that speed and memory can be measured with no download."""

import warnings
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path

import torch
from demo_training.diffusion import write_letter_tokenizer
from diffusers import AutoencoderKL, DDIMScheduler, UNet2DConditionModel
from safetensors.torch import save_file
from torch import Tensor, nn
from transformers import CLIPTextModel

from haa_engine import Models
from haa_engine.models.loaders.reward_file import export_reward_weights
from haa_engine.models.loaders.sd_config import CLIP_VOCABULARY_SIZE, SCHEDULE_CONFIG, SD_ARCHITECTURES, VAE_CONFIG
from haa_engine.models.reward import RewardNetwork, build_reward_shapes

CHECKPOINTS = {"sd15": SD_ARCHITECTURES["v1"], "sd21": SD_ARCHITECTURES["v2"]}
BERT_VOCABULARY_SIZE = 30524
# Residual blocks per stage.
R50_BLOCKS = (3, 4, 14, 3)  # As in w600k_r50.
R100_BLOCKS = (3, 13, 30, 3)  # As in glintr100.
# As in ImageReward: a ViT-L/16 and a BERT-base.
REWARD_SHAPES = build_reward_shapes(224, 16, (1024, 24), (768, 12), BERT_VOCABULARY_SIZE, (1024, 128, 64, 16, 1))


def get_diffusion_builders(checkpoint: str, image_size: int = 512) -> dict[str, Callable[[], nn.Module]]:
    """Return a constructor for each network of a key of `CHECKPOINTS`, by its diffusers subdirectory."""
    architecture = CHECKPOINTS[checkpoint]
    return {
        "unet": lambda: UNet2DConditionModel(**architecture.unet_config | {"sample_size": image_size // 8}),
        "vae": lambda: AutoencoderKL(**VAE_CONFIG),
        "text_encoder": lambda: CLIPTextModel(architecture.text_config),
    }


class ResidualBlock(nn.Module):
    def __init__(self, in_channels: int, out_channels: int, stride: int) -> None:
        super().__init__()
        self.body = nn.Sequential(
            nn.BatchNorm2d(in_channels),
            nn.Conv2d(in_channels, out_channels, 3, 1, 1),
            nn.PReLU(out_channels),
            nn.Conv2d(out_channels, out_channels, 3, stride, 1),
        )
        self.shortcut = nn.Conv2d(in_channels, out_channels, 1, stride) if stride > 1 else nn.Identity()

    def forward(self, features: Tensor) -> Tensor:
        return self.body(features) + self.shortcut(features)


def _build_stage(in_channels: int, out_channels: int, block_count: int) -> nn.Module:
    blocks = [ResidualBlock(in_channels, out_channels, stride=2)]
    blocks += [ResidualBlock(out_channels, out_channels, stride=1) for _ in range(block_count - 1)]
    return nn.Sequential(*blocks)


def build_recognizer(blocks: tuple[int, ...] = R50_BLOCKS) -> nn.Module:
    """Build an IResNet that maps [batch, 3, 112, 112] to [batch, 512], with `blocks` in its four stages."""
    stem = nn.Conv2d(3, 64, 3, 1, 1), nn.PReLU(64)
    stages = map(_build_stage, (64, 64, 128, 256), (64, 128, 256, 512), blocks)
    return nn.Sequential(*stem, *stages, nn.Flatten(), nn.Linear(512 * 7 * 7, 512))


class RandomDetector(nn.Module):
    """Has SCRFD's inputs and outputs, and about det_10g's 10 G multiply-adds at 640x480. It detects nothing."""

    ANCHOR_COUNT = 2
    VALUES_PER_ANCHOR = 15  # A score, 4 box offsets and 10 landmark coordinates.

    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, 28, 3, 2, 1), nn.ReLU(), _build_stage(28, 56, 3))
        widths = (56, 88, 88, 224)
        self.stages = nn.ModuleList(
            _build_stage(*channels, block_count)
            for channels, block_count in zip(pairwise(widths), (4, 2, 3), strict=True)
        )
        head_width = self.ANCHOR_COUNT * self.VALUES_PER_ANCHOR
        self.heads = nn.ModuleList(nn.Conv2d(width, head_width, 3, 1, 1) for width in widths[1:])

    def forward(self, images: Tensor) -> list[Tensor]:
        features = self.stem(images)
        predictions = []
        for stage, head in zip(self.stages, self.heads, strict=True):
            features = stage(features)
            predictions.append(head(features).permute(0, 2, 3, 1).reshape(-1, self.VALUES_PER_ANCHOR))
        scores = [(level[:, :1] - 99).sigmoid() for level in predictions]
        boxes = [level[:, 1:5] for level in predictions]
        landmarks = [level[:, 5:] for level in predictions]
        return scores + boxes + landmarks


def write_onnx(network: nn.Module, path: Path, input_size: int, dynamic_size: bool = False) -> Path:
    """Export `network` for [1, 3, input_size, input_size], or for any height and width if `dynamic_size`."""
    dynamic_axes = {"in": {2: "height", 3: "width"}} if dynamic_size else None
    example_inputs = (torch.zeros(1, 3, input_size, input_size),)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)  # The dynamo exporter needs another package.
        torch.onnx.export(
            network.eval(), example_inputs, path, input_names=["in"], dynamic_axes=dynamic_axes, dynamo=False
        )
    return path


def write_face_models(directory: Path) -> tuple[Path, Path, Path]:
    """Write a detector, an IResNet-50 and an IResNet-100 as ONNX files, and return their paths in that order."""
    return (
        write_onnx(RandomDetector(), directory / "detector.onnx", 64, dynamic_size=True),
        write_onnx(build_recognizer(R50_BLOCKS), directory / "r50.onnx", 112),
        write_onnx(build_recognizer(R100_BLOCKS), directory / "r100.onnx", 112),
    )


def write_small_files(directory: Path) -> Models:
    """Write everything but the weights of the diffusion model, the reward model and the second autoencoder."""
    checkpoint = directory / "diffusion"
    DDIMScheduler(**SCHEDULE_CONFIG).save_pretrained(checkpoint / "scheduler")
    write_letter_tokenizer(checkpoint / "tokenizer", CLIP_VOCABULARY_SIZE)
    (checkpoint / "model_index.json").write_text('{"_class_name": "StableDiffusionPipeline"}')
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
    tokens += map(str, range(BERT_VOCABULARY_SIZE - len(tokens)))
    (directory / "vocab.txt").write_text("\n".join(tokens) + "\n")
    detector, r50, r100 = write_face_models(directory)
    (directory / "sdxl").mkdir()
    return Models(
        checkpoint=checkpoint,
        image_reward=directory / "reward.safetensors",
        face_reward=None,
        detector=detector,
        recognizer=r50,
        protecting_recognizer=[r50, r100],
        encoders=[directory / "sdxl"],
    )


def write_models(directory: Path, checkpoint: str, image_size: int) -> Models:
    """Write all models that `standard` needs, with fp16 weights. `checkpoint` is a key of `CHECKPOINTS`."""
    torch.manual_seed(0)
    models = write_small_files(directory)
    for name, build_network in get_diffusion_builders(checkpoint, image_size).items():
        build_network().half().save_pretrained(directory / "diffusion" / name)
    AutoencoderKL(**VAE_CONFIG).half().save_pretrained(directory / "sdxl")
    save_file(export_reward_weights(RewardNetwork.create_random(REWARD_SHAPES).half()), models.image_reward)
    return models
