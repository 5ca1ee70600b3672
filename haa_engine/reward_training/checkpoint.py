"""The saved state from which an interrupted training resumes."""

import io
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import torch
from torch import nn

from ..runtime.errors import FileFormatError, wrap_errors
from ..runtime.filesystem import replace_file
from ..storage.cache_key import compute_cache_key
from .config import RewardTrainingConfig
from .errors import CheckpointMismatchError
from .pairs import PreferencePair

CHECKPOINT_FILE_NAME = "unfinished.pt"
CHECKPOINT_FORMAT_VERSION = 1


def compute_run_key(pairs: Sequence[PreferencePair], start: str, config: RewardTrainingConfig, seed: int) -> str:
    """Hash the arguments that a resumed run must share with the run that wrote the checkpoint."""
    return compute_cache_key(
        "reward-training",
        CHECKPOINT_FORMAT_VERSION,
        pairs=[[pair.prompt, pair.better, pair.worse] for pair in pairs],
        start=start,
        config=asdict(config),
        seed=seed,
    )


@dataclass(frozen=True)
class TrainingCheckpoint:
    """The checkpoint file of the run that `run_key` identifies."""

    path: Path
    run_key: str

    def save(self, completed_steps: int, network: nn.Module, optimizer: torch.optim.Optimizer) -> None:
        """Atomically write the trainable weights and the optimiser state."""
        state = {
            "format": CHECKPOINT_FORMAT_VERSION,
            "job": self.run_key,
            "done": completed_steps,
            "weights": {name: weight for name, weight in network.named_parameters() if weight.requires_grad},
            "optimizer": optimizer.state_dict(),
        }
        buffer = io.BytesIO()
        torch.save(state, buffer)
        replace_file(self.path, buffer.getvalue())

    def restore(self, network: nn.Module, optimizer: torch.optim.Optimizer) -> int:
        """Load the state into `network` and `optimizer`, if the file exists.

        Returns:
            The number of completed steps; 0 without a file.

        Raises:
            FileFormatError: The file is damaged.
            CheckpointMismatchError: The file belongs to another run.
        """
        if not self.path.exists():
            return 0
        with wrap_errors(f"Cannot read the checkpoint {self.path}", FileFormatError):
            state = torch.load(self.path, "cpu", weights_only=True)
            saved_run_key = state["job"]
        if saved_run_key != self.run_key:
            raise CheckpointMismatchError(
                f"{self.path} is from a run with other pairs or settings, or from another version. "
                "Remove it, or choose a new output directory.",
                path=self.path,
            )
        network.load_state_dict(state["weights"], strict=False)
        optimizer.load_state_dict(state["optimizer"])
        return state["done"]
