"""Samples views for the expectation over transformation (EOT): window, augmentation and diffusion noise."""

from collections.abc import Sequence
from dataclasses import replace

import torch

from ..models.diffusion.noise import NoiseSample
from ..models.needs import CHECKPOINT
from .augmentation import EotTransform
from .editor_scales import EditorScale, ScaleSampler, sample_editor_window
from .loaded_models import LoadedModels
from .loss_schedule import LossGroup, ScheduledGroup
from .method import Method
from .objective import RecordedScores
from .photo_state import PhotoState
from .posting import MIN_POSTED_SIZE, MIN_RECOGNIZED_POSTED_SIZE, Posting
from .target_faces import select_faces_in_view
from .view_sample import GradientBatch, ViewSample


class ViewSampler:
    """Draws every random value of the PGD steps from one CPU generator. The order of draws determines the result."""

    def __init__(self, method: Method, loaded_models: LoadedModels, generator: torch.Generator) -> None:
        self._terms = method.active_terms
        self._augmentation_probability = method.viewing.edit_chance
        self._simulates_posting = method.viewing.posting
        reads_only_faces = all(term.reads_face_pixels for term in self._terms)
        self._min_posted_size = MIN_RECOGNIZED_POSTED_SIZE if reads_only_faces else MIN_POSTED_SIZE
        self._loaded_models = loaded_models
        self._generator = generator
        self.scale_sampler = ScaleSampler()

    def sample_views(
        self, photos: Sequence[PhotoState], step_groups: Sequence[ScheduledGroup]
    ) -> dict[LossGroup, list[ViewSample]]:
        """Sample the views of one step for each of its loss groups."""
        samples: dict[LossGroup, list[ViewSample]] = {}
        for group, run_index in step_groups:
            samples[group] = []
            for photo in _select_view_cycles(photos, group):
                first_index = run_index * photo.views_per_step
                for cycle_index in range(first_index, first_index + photo.views_per_step):
                    scale = None
                    if group.uses_editor_scales:
                        scale = self.scale_sampler.sample_scale((photo.perturbation, group), self._generator)
                    samples[group].append(self.sample_view(photo, cycle_index, scale))
        return samples

    def record_scale_scores(self, batches: Sequence[GradientBatch], scores: Sequence[RecordedScores]) -> None:
        """Pass the scores of the views at editors' scales to the scale sampler. Both arguments are by micro-batch."""
        for batch, batch_scores in zip(batches, scores, strict=True):
            for view_index, sample in enumerate(batch.samples):
                if sample.editor_scale is not None:
                    for values in batch_scores.values():
                        self.scale_sampler.record_score(sample.editor_scale, values[view_index])

    def sample_view(
        self, photo: PhotoState, cycle_index: int = 0, editor_scale: EditorScale | None = None
    ) -> ViewSample:
        """Sample the view at `cycle_index` of the photo's view cycle, which repeats."""
        generator = self._generator
        noise = sample_noise(self._loaded_models, photo.timesteps, generator)
        transform = EotTransform.sample(self._augmentation_probability, generator)
        if editor_scale is None:
            window = photo.sample_window(cycle_index, generator)
        else:
            window = sample_editor_window(
                photo.perturbation.photo, photo.get_view(cycle_index), editor_scale, generator
            )
        window = transform.crop_window(window)
        view_size = self._loaded_models.view_size
        posting = None
        if self._simulates_posting:
            posting = Posting.sample(photo.perturbation.photo, window, view_size, generator, self._min_posted_size)
        faces = select_faces_in_view(window, photo.faces, view_size, transform.flip)
        if self._simulates_posting and faces and photo.get_view(cycle_index).face_box is not None:
            # A forger straightens the crop of a face. Mirroring reverses the direction of the rotation.
            quarter_turns = faces[0].detection.quarter_turns * (-1 if transform.flip else 1)
            transform = replace(transform, quarter_turns=quarter_turns)
            faces = [face.rotate_in_view(quarter_turns, view_size) for face in faces]
        term_draws = [term.draw(generator, faces) for term in self._terms]
        is_recurring = posting is None and transform == EotTransform() and window == photo.get_view(cycle_index).window
        return ViewSample(
            photo.perturbation, window, noise, transform, faces, term_draws, posting, editor_scale, is_recurring
        )


def count_views(photos: Sequence[PhotoState], step_groups: Sequence[ScheduledGroup]) -> int:
    """Return the number of views that `ViewSampler.sample_views` samples."""
    return sum(photo.views_per_step for group, _ in step_groups for photo in _select_view_cycles(photos, group))


def sample_noise(
    loaded_models: LoadedModels, timesteps: Sequence[int], generator: torch.Generator
) -> NoiseSample | None:
    """Sample a timestep and noise for one view; None if the job has no checkpoint encoder."""
    encoder = loaded_models.encoders.get(CHECKPOINT)
    return NoiseSample.sample(encoder.latent_shape, timesteps, generator) if encoder else None


def _select_view_cycles(photos: Sequence[PhotoState], group: LossGroup) -> Sequence[PhotoState]:
    return [photo.with_face_views() for photo in photos] if group.uses_face_views else photos
