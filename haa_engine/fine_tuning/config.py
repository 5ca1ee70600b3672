"""Training and sampling settings of the attacks, with every default, range and help text."""

from dataclasses import dataclass, replace
from typing import Any

from ..models.prompts import INSTANCE_PROMPT, split_at_word
from ..runtime.errors import UnknownChoiceError
from ..runtime.settings import drop_none_values, setting_field, validate_settings
from .errors import InvalidPromptError, UnsupportedAttackError

PAPER_PROMPTS = (
    INSTANCE_PROMPT,
    "a dslr portrait of sks person",
    "a close-up photo of sks person, high details",
    "a photo of sks person looking at the mirror",
)
REALISTIC_ATTACK = "realistic"
SWAP_ATTACK = "swap"
DEFAULT_ATTACK = REALISTIC_ATTACK
ATTACK_TITLES = {
    REALISTIC_ATTACK: "A realistic LoRA",
    "lora": "LoRA",
    "dreambooth": "DreamBooth",
    "textual-inversion": "Textual Inversion",
    "custom-diffusion": "Custom Diffusion",
    "svdiff": "SVDiff",
    SWAP_ATTACK: "A face swap",
}
ATTACK_HELP = (
    f"{REALISTIC_ATTACK}: a strong LoRA, by default on posted and reframed photos. "
    f"{SWAP_ATTACK}: a face swapper's reading, which trains nothing. "
    "lora, dreambooth (for a card of about 24 GB), textual-inversion, custom-diffusion and svdiff are as in the paper."
)


@dataclass(frozen=True)
class Recipe:
    """Hyperparameters of an attack. The field defaults are those of `lora`; `recipe` gives each attack's own.

    Raises:
        UnknownChoiceError: `attack` is not a key of `ATTACK_TITLES`.
        InvalidArgumentError: A setting has the wrong type or is out of range.
        InvalidPromptError: `prompt` does not contain `word`.
    """

    attack: str = "lora"
    steps: int = setting_field(500, "Training steps.", 1, 100_000)
    learning_rate: float = setting_field(1e-4, "The learning rate.", 1e-8, 0.99)
    class_images: int = setting_field(
        0, "Generated pictures of other people to train on too; 0 turns this prior off.", 0, 5000
    )
    batch: int = setting_field(2, "Pictures in each training step; with the prior on, half are class images.", 1, 64)
    rank: int = setting_field(4, "The rank of a LoRA.", 1, 256)
    prompt: str = setting_field(INSTANCE_PROMPT, "The caption of the photos.")
    class_prompt: str = setting_field("a photo of person", "The caption of the class images.")
    word: str = setting_field("sks", "The word in the caption that stands for the person.")

    def __post_init__(self) -> None:
        validate_settings(self)
        if self.attack not in ATTACK_TITLES:
            raise UnknownChoiceError.from_choices("attack", self.attack, ATTACK_TITLES)
        self.validate_prompts(self.prompt)

    @property
    def title(self) -> str:
        return ATTACK_TITLES[self.attack]

    @property
    def requires_training(self) -> bool:
        return self.attack != SWAP_ATTACK

    @property
    def produces_lora(self) -> bool:
        return self.attack in ("lora", REALISTIC_ATTACK)

    def validate_prompts(self, *prompts: str) -> None:
        """Raise InvalidPromptError unless every prompt contains `word`.

        A prompt without it generates other people, whose low similarity would be mistaken for protection.
        """
        for prompt in prompts:
            if not self.word.strip() or len(split_at_word(prompt, self.word)) < 2:
                raise InvalidPromptError(
                    f"The prompt '{prompt}' must contain the word '{self.word}', which identifies the person.",
                    parameter="prompt",
                    value=prompt,
                )

    def validate_produces_lora(self) -> None:
        """Raise UnsupportedAttackError unless the attack's result can be saved as a LoRA file."""
        if not self.produces_lora:
            raise UnsupportedAttackError(
                f"Only the attacks '{REALISTIC_ATTACK}' and 'lora' produce a LoRA, got '{self.attack}'.",
                parameter="attack",
                value=self.attack,
            )


@dataclass(frozen=True)
class Sampling:
    """Settings for generating images from a model.

    Raises:
        InvalidArgumentError: A setting has the wrong type or is out of range.
        InvalidPromptError: `prompts` is empty or a single string.
    """

    prompts: tuple[str, ...] = PAPER_PROMPTS
    samples: int = setting_field(8, "Pictures for each prompt.", 1, 1000)
    guidance: float = setting_field(7.5, "How strongly pictures follow the prompt.", 1, 30)
    sampling_steps: int = setting_field(30, "Denoising steps for each picture.", 1, 500)

    def __post_init__(self) -> None:
        validate_settings(self)
        if isinstance(self.prompts, str) or not self.prompts:
            raise InvalidPromptError(
                f"prompts must be a list of at least one prompt, got {self.prompts!r}.",
                parameter="prompts",
                value=self.prompts,
            )
        object.__setattr__(self, "prompts", tuple(self.prompts))


# The default recipe of every attack that trains.
RECIPES = {
    default.attack: default
    for default in (
        # ai-toolkit's rank, learning rate and batch size with kohya's step count. Both train feed-forward layers too.
        Recipe(REALISTIC_ATTACK, steps=1600, batch=1, rank=32),
        Recipe("lora"),
        Recipe("dreambooth", steps=1000, learning_rate=5e-7, class_images=200, batch=4),
        Recipe("textual-inversion", steps=3000, learning_rate=2e-3, batch=4),
        Recipe("custom-diffusion", steps=1000, learning_rate=2e-5, class_images=200, batch=4),
        Recipe("svdiff", learning_rate=1e-3),
    )
}


def recipe(attack: str = DEFAULT_ATTACK, **changes: Any) -> Recipe:
    """Return the default recipe of `attack` with some settings overridden.

    Args:
        attack: A key of `ATTACK_TITLES`.
        **changes: Fields of `Recipe`. A value of None keeps the attack's default.

    Raises:
        InvalidArgumentError: The attack is unknown, or a value is invalid.
    """
    default = RECIPES[attack] if attack in RECIPES else Recipe(attack)
    return replace(default, **drop_none_values(changes))
