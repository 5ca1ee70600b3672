"""HAA's anti-aesthetic loss terms, on the one-step decodes of Eq. 2."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ...models.needs import Needs
from ...models.prompts import FACE_PROMPT
from ...runtime.settings import setting_field
from .base import Score, Term, sample_seed

if TYPE_CHECKING:
    from torch import Generator, Tensor

    from ..target_faces import TargetFace
    from .context import Batch

MIN_REWARD_DECREASE = 0.25  # Rewards have a standard deviation of about 1.


@dataclass(frozen=True)
class ImageReward(Term):
    """Minimizes the reward of the diffusion model's one-step decode: L_rg, Eqs. 3 to 5."""

    name = "image_reward"
    score = Score("image score", min_change=MIN_REWARD_DECREASE)

    @property
    def needs(self) -> Needs:
        return Needs(denoiser=True, image_reward=True)

    def __call__(self, batch: Batch) -> Tensor:
        rewards = batch.loaded_models.image_reward.score_images(list(batch.decoded), batch.prompt)
        batch.record(rewards)
        return batch.compute_anti_aesthetic_loss(rewards)


@dataclass(frozen=True)
class FaceReward(Term):
    """Minimizes the reward of each face in the diffusion model's one-step decode: L_rl, Eqs. 7 to 10."""

    name = "face_reward"
    requires_face = True
    score = Score("face score", min_change=MIN_REWARD_DECREASE)

    face_prompt: str = setting_field(FACE_PROMPT, "The text that faces are scored against.")
    redetect_faces: bool = setting_field(True, "Detect faces in each decode, instead of using those of the photo.")
    face_availability: float = setting_field(1.0, "The probability that this term receives a view's faces.", 0, 1)

    @property
    def needs(self) -> Needs:
        return Needs(denoiser=True, face_reward=True)

    def draw(self, generator: Generator, faces: Sequence[TargetFace]) -> bool:
        """Return whether the view's faces are withheld."""
        import torch

        return self.face_availability < 1 and float(torch.rand((), generator=generator)) >= self.face_availability

    def __call__(self, batch: Batch) -> Tensor:
        from ...images.tensors import crop_face

        images = batch.decoded
        detected_boxes = batch.boxes(images if self.redetect_faces else None)
        view_boxes = [[] if withheld else boxes for boxes, withheld in zip(detected_boxes, batch.drawn, strict=True)]
        crops = [crop_face(image, box) for image, boxes in zip(images, view_boxes, strict=True) for box in boxes]
        if not crops:
            return batch.create_zeros()
        rewards = batch.loaded_models.face_reward.score_images(crops, self.face_prompt)
        batch.record(rewards)
        return batch.average_per_view(batch.compute_anti_aesthetic_loss(rewards), view_boxes)


@dataclass(frozen=True)
class RandomDirection(Term):
    """The paper's random reward, a control. It is a random projection, because a random scalar has no gradient."""

    name = "random_direction"
    is_control = True

    @property
    def needs(self) -> Needs:
        return Needs(denoiser=True)

    def draw(self, generator: Generator, faces: Sequence[TargetFace]) -> int:
        return sample_seed(generator)

    def __call__(self, batch: Batch) -> Tensor:
        images = batch.decoded
        return (images * batch.generate_noise(images)).sum((1, 2, 3)) / images[0].numel() ** 0.5
