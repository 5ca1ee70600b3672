"""Scores a photo's 8-bit pixels with a method's own terms, before and after the optimization."""

from collections.abc import Sequence

import torch

from ..images.geometry import Box, compute_face_window, crop_and_resize, fit_square
from ..images.photo import Photo
from ..images.tensors import pixels_to_tensor
from ..runtime.memory import MemoryPlan
from .augmentation import EotTransform
from .errors import UnusableCheckpointError
from .loaded_models import LoadedModels
from .loss_schedule import LossGroup
from .losses.base import TargetThreat, Term
from .objective import Objective, ScoreKey, concatenate_scores
from .photo_state import PhotoState
from .posting import post_and_crop
from .target_faces import TargetFace
from .view_sample import ViewSample
from .view_sampler import sample_noise
from .views import MAX_SHIFT, plan_view_cycle

SCORING_TIMESTEPS = (100, 400)
CHECKPOINT_TEST_TIMESTEPS = (250, 750)
# Relative to the loss of predicting zero. Trained models stay below 0.5.
MAX_RELATIVE_DENOISING_LOSS = 0.85

# The framing that checks a method with `posting`. Its upward shift exceeds that of every window that a job samples.
HELD_OUT_FACE_SCALE = 1.65
HELD_OUT_SHIFT = 1.5 * MAX_SHIFT

# A smaller face crop is too small to train on, so its score is not decisive unless the face is the largest.
MIN_DECISIVE_CROP_PIXELS = 128

ViewScores = dict[ScoreKey, float]
# By face index; the index is 0 for a photo with no face.
PhotoScores = dict[int, ViewScores]


def find_decisive_term(terms: Sequence[Term]) -> int | None:
    """Return the index of the heaviest term that has a score and does not target face swaps, or None."""
    indices = [index for index, term in enumerate(terms) if term.score and term.threat is not TargetThreat.FACE_SWAP]
    return max(indices, key=lambda index: terms[index].weight, default=None)


@torch.no_grad()
def score_photo(photo: Photo, state: PhotoState, objective: Objective, seed: int) -> PhotoScores:
    """Score the crops around the faces, or the center crop if there is no face.

    Args:
        photo: The upright photo, clean or perturbed.
        state: Provides the faces.
        objective: Provides the terms.
        seed: Fixes the noise, so that the scores of a photo and its protected version are comparable.

    Returns:
        The mean scores of the largest face and, if a term is decisive, of every face whose crop has at least
        `MIN_DECISIVE_CROP_PIXELS`. Empty if no term has a score.
    """
    if not any(term.score for term in objective.terms):
        return {}
    scores = {0: _score_view(photo, state.faces[:1], state, objective, seed)}
    if find_decisive_term(objective.terms) is not None:
        for index, face in enumerate(state.faces[1:], 1):
            if compute_face_window(face.box, photo.width, photo.height).width >= MIN_DECISIVE_CROP_PIXELS:
                scores[index] = _score_view(photo, [face], state, objective, seed)
    return scores


@torch.no_grad()
def check_checkpoint_denoises(loaded_models: LoadedModels, state: PhotoState, prompt: str) -> None:
    """Reject a broken checkpoint. The scores would still improve against it, but nothing would be protected.

    Raises:
        UnusableCheckpointError: The denoiser is hardly better than predicting zero.
    """
    model = loaded_models.diffusion
    photo = state.perturbation.photo
    generator = torch.Generator().manual_seed(0)
    view = crop_and_resize(photo.pixels, _select_window(photo, state.faces, model.image_size), model.image_size)
    posterior = model.autoencoder.encode(pixels_to_tensor(view)[None])
    conditioning = model.text_encoder.encode_prompt(prompt)
    for timestep in CHECKPOINT_TEST_TIMESTEPS:
        output = model.denoiser.denoise(posterior, model.sample_noise(generator, [timestep]), conditioning)
        if output.loss < MAX_RELATIVE_DENOISING_LOSS * output.target.square().mean():
            return
    checkpoint = loaded_models.models.checkpoint
    raise UnusableCheckpointError(
        f"The checkpoint {checkpoint} cannot denoise, so it is damaged or untrained: its loss is not below "
        f"{MAX_RELATIVE_DENOISING_LOSS:.0%} of the loss of predicting zero.",
        checkpoint=checkpoint,
    )


def _score_view(
    photo: Photo, faces: Sequence[TargetFace], state: PhotoState, objective: Objective, seed: int
) -> ViewScores:
    loaded_models = objective.loaded_models
    view_size = loaded_models.view_size
    generator = torch.Generator().manual_seed(seed)
    window = _select_window(photo, faces, view_size)
    quarter_turns = 0
    if objective.method.viewing.posting:
        quarter_turns = faces[0].detection.quarter_turns if faces else 0
        window = _select_held_out_window(photo, faces, window)
        pixels = post_and_crop(photo, window, view_size)
    else:
        pixels = crop_and_resize(photo.pixels, window, view_size)
    transform = EotTransform(quarter_turns=quarter_turns)
    view = transform.apply(pixels_to_tensor(pixels))[None].to(loaded_models.runtime.device)
    view_faces = [
        face.to_view_coordinates(window, view_size, flip=False).rotate_in_view(quarter_turns, view_size)
        for face in faces
    ]
    group = LossGroup(tuple(index for index, term in enumerate(objective.terms) if term.score), loaded_models.needs)
    recordings = []
    for timestep in SCORING_TIMESTEPS if loaded_models.needs.denoiser else SCORING_TIMESTEPS[:1]:
        noise = sample_noise(loaded_models, [timestep], generator)
        sample = ViewSample(state.perturbation, window, noise, transform, view_faces)
        _, scores = objective.evaluate(view, [sample], group, MemoryPlan())
        recordings.append(scores)
    return {key: float(values.mean()) for key, values in concatenate_scores(recordings).items()}


def _select_held_out_window(photo: Photo, faces: Sequence[TargetFace], frame_window: Box) -> Box:
    if faces:
        window = compute_face_window(faces[0].box, photo.width, photo.height, HELD_OUT_FACE_SCALE)
    else:
        window = frame_window
    x, y = window.center
    side = (1 - HELD_OUT_SHIFT) * window.width  # Leaves room for the shift in a window that fills the photo.
    return fit_square(x, y - HELD_OUT_SHIFT * side, side, photo.width, photo.height)


def _select_window(photo: Photo, faces: Sequence[TargetFace], view_size: int) -> Box:
    return plan_view_cycle(photo.width, photo.height, [face.box for face in faces[:1]], view_size)[0].window
