"""The parts of a method other than its loss terms. The defaults are the paper's.

Each default, range and help text is defined only here; the command line and the nodes read them.
"""

from dataclasses import dataclass

from ..models.prompts import INSTANCE_PROMPT
from ..runtime.errors import InvalidArgumentError
from ..runtime.settings import setting_field, validate_settings

VIEW_SIZE_MULTIPLE = 16
MIN_VIEW_SIZE = 64


@dataclass(frozen=True)
class MethodPart:
    """A group of settings that is validated on construction."""

    def __post_init__(self) -> None:
        validate_settings(self)


@dataclass(frozen=True)
class Budget(MethodPart):
    """The L-infinity constraint: how much a photo may change, and where."""

    budget_levels: float = setting_field(6.4, "The most that any pixel may change, in 8-bit levels (of 255).", 1, 64)
    masking: float = setting_field(
        0.0, "The fraction of the budget withheld from smooth areas such as sky; less is withheld from skin.", 0, 1
    )
    faces_only: bool = setting_field(False, "Change nothing outside the faces.")
    colour_masking: float = setting_field(
        0.0, "The fraction of the budget withheld from colour changes; at 1 only brightness changes.", 0, 1, release=1
    )


@dataclass(frozen=True)
class StepRule(MethodPart):
    """The optimizer of the projected gradient ascent (PGD)."""

    steps: int = setting_field(300, "The number of PGD steps. Fewer are faster and protect less.", 1, 100_000)
    step_fraction: float = setting_field(0.1, "The step size, as a fraction of the budget.", 0.001, 2)
    step_decay: float = setting_field(0.0, "The fraction by which the step size has decayed at the end.", 0, 1)
    momentum: float = setting_field(0.0, "The decay factor of the accumulated gradient; 0 disables momentum.", 0, 1)
    random_start: float = setting_field(
        0.0, "Start from uniform noise of this many budgets, clipped to one budget.", 0, 1000
    )
    balance_terms: bool = setting_field(
        False, "Normalize each term's gradient, so that its weight is its share of the total."
    )
    softness: float = setting_field(
        0.0,
        "At 0 a step follows the gradient's sign, which leaves hard-edged patches. Higher values fade the edges.",
        0,
        1,
        release=1,
    )
    concentration: float = setting_field(
        0.0,
        "Above 0 a step is proportional to the gradient and the change decays, so it gathers where it has most effect. "
        "Higher values change less of the photo. It replaces softness.",
        0,
        4,
        release=3,
    )
    overshoot: float = setting_field(
        0.0,
        "Above 0 steps add up to this many budgets beyond the limit, so that one noisy gradient does not undo several "
        "that agree. Without softness or concentration, a step is then proportional to the gradient.",
        0,
        8,
        release=4,
    )


@dataclass(frozen=True)
class Viewing(MethodPart):
    """The size and the random augmentation (EOT) of the views that the terms receive."""

    edit_chance: float = setting_field(
        0.0, "The probability that a view is cropped, flipped, blurred, rescaled or compressed.", 0, 1
    )
    view_size: int = setting_field(
        0, "The side of a view in pixels, a multiple of 16; 0 uses the models' input size.", 0, 2048
    )
    posting: bool = setting_field(
        False,
        "Pass every view through a site's downscale and JPEG, then a forger's crop of any framing and resize.",
        release=2,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.view_size % VIEW_SIZE_MULTIPLE or 0 < self.view_size < MIN_VIEW_SIZE:
            raise InvalidArgumentError(
                f"view_size ({self.view_size}) must be 0, or a multiple of {VIEW_SIZE_MULTIPLE} "
                f"that is >= {MIN_VIEW_SIZE}.",
                parameter="view_size",
                value=self.view_size,
            )


@dataclass(frozen=True)
class Noising(MethodPart):
    """The prompt and the timesteps of the denoiser pass that the terms share."""

    prompt: str = setting_field(INSTANCE_PROMPT, "The caption that a forger is expected to train with.")
    min_timestep: int = setting_field(0, "The lowest timestep (noise level) sampled.", 0, 999)
    max_timestep: int = setting_field(999, "The highest timestep (noise level) sampled.", 0, 999)
    search_timesteps: bool = setting_field(False, "First search for the timesteps with the largest gradient (SimAC).")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.min_timestep > self.max_timestep:
            raise InvalidArgumentError(
                f"min_timestep ({self.min_timestep}) must be <= max_timestep ({self.max_timestep}).",
                parameter="min_timestep",
                value=self.min_timestep,
            )

    @property
    def timesteps(self) -> range:
        return range(self.min_timestep, self.max_timestep + 1)


@dataclass(frozen=True)
class Surrogate(MethodPart):
    """A copy of the diffusion model that is fine-tuned on the photos while they are perturbed (Eq. 6)."""

    surrogate_steps: int = setting_field(
        3, "DreamBooth steps between bursts of PGD steps; 0 needs far less memory.", 0, 1000
    )
    burst_steps: int = setting_field(6, "PGD steps in each burst.", 1, 100_000)
    surrogate_learning_rate: float = setting_field(5e-7, "The learning rate of the DreamBooth steps.", 0, 0.01)
    surrogate_rank: int = setting_field(
        0, "Train the surrogate as a LoRA of this rank; 0 trains all its weights.", 0, 256
    )
    surrogate_keys_values: bool = setting_field(
        False, "Train only the surrogate's cross-attention keys and values (CAAT)."
    )
    surrogate_lookahead: bool = setting_field(
        False, "Optimize against a copy that was also trained on the clean photos (ASPL)."
    )
    surrogate_batch: int = setting_field(2, "The batch size of the DreamBooth steps.", 1, 64)
    surrogate_class_images: int = setting_field(
        0, "The number of generated class images for the surrogate's prior preservation.", 0, 5000
    )


# The keys are the field names in `Method`.
PART_TYPES: dict[str, type[MethodPart]] = {
    "budget": Budget,
    "step_rule": StepRule,
    "viewing": Viewing,
    "noising": Noising,
    "surrogate": Surrogate,
}
