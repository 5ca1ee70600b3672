"""The hyperparameters of Stable Diffusion 1.x and 2.x, which a single-file checkpoint does not store."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from transformers import CLIPTextConfig

from ..diffusion.autoencoder import DEFAULT_IMAGE_SIZE
from .weights import StateDict

UNET_PREFIX = "model.diffusion_model."
CLIP_VOCABULARY_SIZE = 49408
SDXL_SCALING_FACTOR = 0.13025
VAE_CONFIG = {
    "block_out_channels": (128, 256, 512, 512),
    "down_block_types": ("DownEncoderBlock2D",) * 4,
    "up_block_types": ("UpDecoderBlock2D",) * 4,
    "layers_per_block": 2,
    "scaling_factor": 0.18215,
}
SCHEDULE_CONFIG = {
    "beta_schedule": "scaled_linear",
    "beta_start": 0.00085,
    "beta_end": 0.012,
    "set_alpha_to_one": False,
}
# SD 2's epsilon and v-prediction models have the same keys and shapes. Like ComfyUI, this module distinguishes them
# by the standard deviation of one bias.
VELOCITY_PROBE_KEY = UNET_PREFIX + "output_blocks.11.1.transformer_blocks.0.norm1.bias"
VELOCITY_PROBE_MIN_STD = 0.09
SD2_VELOCITY_IMAGE_SIZE = 768


@dataclass(frozen=True)
class SdArchitecture:
    """The hyperparameters in which SD 1.x and 2.x differ."""

    text_width: int
    text_layer_count: int
    text_activation: str
    pad_token_id: int
    attention_config: Mapping[str, Any]

    @property
    def unet_config(self) -> dict[str, Any]:
        return {
            "cross_attention_dim": self.text_width,
            "layers_per_block": 2,
            "sample_size": 64,
            **self.attention_config,
        }

    @property
    def text_config(self) -> CLIPTextConfig:
        return CLIPTextConfig(
            vocab_size=CLIP_VOCABULARY_SIZE,
            hidden_size=self.text_width,
            intermediate_size=4 * self.text_width,
            num_attention_heads=self.text_width // 64,
            num_hidden_layers=self.text_layer_count,
            hidden_act=self.text_activation,
        )


SD1 = SdArchitecture(768, 12, "quick_gelu", 49407, {"attention_head_dim": 8})
SD2 = SdArchitecture(1024, 23, "gelu", 0, {"attention_head_dim": (5, 10, 20, 20), "use_linear_projection": True})
# By the model type that diffusers infers from a checkpoint.
SD_ARCHITECTURES = {"v1": SD1, "v2": SD2}


def is_velocity_model(weights: StateDict, architecture: SdArchitecture) -> bool:
    """Return whether a single-file checkpoint uses v-prediction."""
    probe = weights[VELOCITY_PROBE_KEY]
    if "v_pred" in weights:
        return True
    return architecture is SD2 and float(probe.float().std(correction=0)) > VELOCITY_PROBE_MIN_STD


def infer_image_size(weights: StateDict) -> int:
    """Return the training resolution of a single file, in pixels."""
    is_sd2 = any(key.startswith("cond_stage_model.model.") for key in weights)
    return SD2_VELOCITY_IMAGE_SIZE if is_sd2 and is_velocity_model(weights, SD2) else DEFAULT_IMAGE_SIZE
