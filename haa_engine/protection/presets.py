"""The named methods: user presets, published baselines, and the paper's ablations and controls."""

from typing import Any

from ..runtime.errors import UnknownChoiceError
from ..runtime.settings import drop_none_values
from .config import Budget, StepRule, Viewing
from .losses.denoising import Denoising, DenoisingTarget, ScoreDistillation
from .losses.identity import PixelIdentity
from .losses.latent import EditorDistance, LatentDistance
from .losses.reward import FaceReward, ImageReward
from .method import Method

PAPER = Method()
STANDARD = Method(
    terms=[
        Denoising(1.0, antithetic=True),
        ImageReward(0.05, every=4),
        FaceReward(0.05, redetect_faces=False, every=4),
        LatentDistance(0.15, encoders=("sdxl",), log_variance=True, every=4),
        PixelIdentity(0.8, coarse=True, target_similarity=0.1),
    ],
    budget=Budget(8),
    step_rule=StepRule(96, step_fraction=0.5, step_decay=0.5, balance_terms=True, overshoot=1.0),
    viewing=Viewing(posting=True),
    max_timestep=300,
    surrogate_steps=0,
)
# The three encoders take turns, so each runs in 100 steps.
EDITORS = STANDARD.but(
    terms=[EditorDistance(every=3)],
    step_rule=StepRule(300, step_fraction=0.3, step_decay=0.85, momentum=0.8, balance_terms=True),
    view_size=512,
)
QUICK = Method(
    terms=[PixelIdentity(target_similarity=-0.3, smooth_gradient=True)],
    budget=Budget(12, masking=0.5, faces_only=True, colour_masking=0.5),
    step_rule=StepRule(18, step_fraction=1.0, step_decay=0.9, momentum=0.5, balance_terms=True, concentration=1.2),
    viewing=Viewing(view_size=160),
    surrogate_steps=0,
)
# The three weights sum to about that of one standard encoder, because the effect of these encoders is unmeasured.
NEWER_ENCODERS_TERM = LatentDistance(0.05, encoders=("flux", "qwen", "flux2"), log_variance=True, every=4)
USER_PRESETS = {
    "standard": STANDARD,
    "strong": STANDARD.but(budget_levels=16, terms=[*STANDARD.terms, NEWER_ENCODERS_TERM], target_similarity=-0.3),
    "quick": QUICK,
    "editors": EDITORS,
    "paper": PAPER,
    "frozen": PAPER.but(surrogate_steps=0),
}

DENOISING = Method(terms=[Denoising()])
ADVDM = DENOISING.but(budget_levels=8, steps=40, step_fraction=1 / 8, surrogate_steps=0)
ASPL = DENOISING.but(surrogate_lookahead=True, surrogate_class_images=200)
COMPARISON_PRESETS = {
    "advdm": ADVDM,
    "aspl": ASPL,
    # Mist sums the distance over the 16,384 elements of a 512-pixel latent, and weights the denoising loss by 10,000.
    "mist": ADVDM.but(
        budget_levels=16, steps=100, step_fraction=1 / 16, latent_weight=1.64, tiled_target=True, random_start=1
    ),
    "caat": DENOISING.but(
        steps=250,
        prompt="a photo of a person",
        surrogate_steps=1,
        burst_steps=1,
        surrogate_learning_rate=1e-5,
        surrogate_keys_values=True,
        surrogate_batch=4,
    ),
    "simac": ASPL.but(budget_levels=8, step_fraction=0.08, feature_weight=1, search_timesteps=True),
    "photoguard": ADVDM.but(
        budget_levels=15.3, steps=200, step_fraction=1 / 12, step_decay=1, denoising_weight=0, latent_weight=1
    ),
    # Five bursts of 50 steps, with five LoRA steps after each.
    "ace": DENOISING.but(
        terms=[DenoisingTarget()],
        budget_levels=4,
        steps=250,
        step_fraction=0.16,
        min_timestep=600,
        burst_steps=50,
        surrogate_steps=5,
        surrogate_rank=4,
        surrogate_learning_rate=1e-4,
    ),
    "pid": ADVDM.but(
        terms=[LatentDistance(log_variance=True)],
        budget_levels=12.75,
        steps=1000,
        step_fraction=1 / 12.75,
        random_start=1,
    ),
    "sds": ADVDM.but(terms=[ScoreDistillation(lower_loss=True)], budget_levels=16, steps=100, step_fraction=1 / 16),
    "denoising": DENOISING,
    "gaa": PAPER.but(face_reward_weight=0),
    "laa": PAPER.but(image_reward_weight=0),
    "partial-detection": PAPER.but(face_availability=0.6),
    "random-reward": PAPER.but(random_reward=True),
    "noise": DENOISING.but(steps=1, denoising_weight=0, random_start=1000),
}

# In no menu, because it stops neither fine-tuning nor face swaps. Stored workflows and scripts name it.
UNLISTED_PRESETS = {"subtle": STANDARD.but(budget_levels=4)}

PRESETS = USER_PRESETS | COMPARISON_PRESETS | UNLISTED_PRESETS
DEFAULT_PRESET = "standard"
PRESET_HELP = (
    "standard: 8 levels, visible on skin; it hinders face swaps, and weakens fine-tuning without stopping it. "
    "strong: damages forgeries far more, and covers the photo in a plain pattern (16). "
    "quick: against face swaps and identity adapters, not fine-tuning; it needs no GPU (up to 12, inside the face). "
    "editors: against image editors that take the photo as a reference; its effect on them is unmeasured (8). "
    "paper: HAA as published; it needs 24 GB. frozen: paper without the surrogate's training."
)
COMPARISON_HELP = f"Only for comparing methods: {', '.join(COMPARISON_PRESETS)}."


def preset(name: str = DEFAULT_PRESET, **changes: Any) -> Method:
    """Return a named method.

    Args:
        name: A key of `PRESETS`.
        **changes: Fields or flat settings to change. A value of None keeps the preset's value.

    Raises:
        InvalidArgumentError: The preset or a setting is unknown, or a value is invalid.
    """
    if name not in PRESETS:
        raise UnknownChoiceError.from_choices("preset", name, PRESETS)
    return PRESETS[name].but(**drop_none_values(changes))
