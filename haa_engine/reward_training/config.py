"""Hyperparameters of reward-model training, with their defaults, ranges and help texts."""

from dataclasses import dataclass

from ..runtime.settings import setting_field, validate_settings

SMALL_MODEL = "small"
START_HELP = f"A reward file, BLIP's model_large.pth, or '{SMALL_MODEL}' for a new small network that a CPU can train."


@dataclass(frozen=True)
class RewardTrainingConfig:
    """The defaults are the paper's, except `epochs`, which it does not state."""

    epochs: int = setting_field(3, "Passes over the pairs.", 1, 10_000)
    learning_rate: float = setting_field(1e-5, "The initial learning rate, with cosine decay.", 1e-8, 0.99)
    batch: int = setting_field(64, "Pairs in each step, over all processes.", 1, 4096)
    frozen_share: float = setting_field(0.7, "The fraction of each encoder's first layers to freeze.", 0, 1)

    def __post_init__(self) -> None:
        validate_settings(self)


SMALL_MODEL_CONFIG = RewardTrainingConfig(epochs=20, learning_rate=1e-3, batch=16, frozen_share=0)
