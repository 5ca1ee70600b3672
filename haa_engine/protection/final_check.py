"""Turns the current perturbations of a job into measured results."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from ..images.difference import PixelDifference, measure_difference
from ..images.photo import Photo, Provenance
from ..images.rotation import rotate_photo
from ..runtime.parallel import map_in_threads
from ..runtime.progress import ProgressCallback
from .errors import UnchangedPhotoError
from .face_selection import FaceSelection
from .objective import Objective
from .photo_state import PhotoState
from .result import Protected, build_score_changes
from .scoring import PhotoScores, score_photo
from .similarity_meter import FaceSimilarities, SimilarityMeter


@dataclass(frozen=True, eq=False)
class PhotoJob:
    """One photo of a job, with its clean measurements.

    Attributes:
        original: The clean photo, in the caller's orientation.
        selection: Its faces.
        state: The perturbation of the upright photo.
        meter: Reads `selection.checked`.
        clean_scores: The terms' scores of the clean photo.
    """

    original: Photo
    selection: FaceSelection
    state: PhotoState
    meter: SimilarityMeter
    clean_scores: PhotoScores

    @cached_property
    def clean_similarities(self) -> FaceSimilarities:
        return self.meter.measure(self.original)


class _PhotoOutput(NamedTuple):
    """A perturbed photo, with the measurements that need no compute device."""

    photo: Photo
    upright_photo: Photo
    change: PixelDifference
    clean_similarities: FaceSimilarities
    similarities: FaceSimilarities
    posted_similarities: FaceSimilarities


def check_results(
    jobs: Sequence[PhotoJob], objective: Objective, seed: int, on_progress: ProgressCallback
) -> list[Protected]:
    """Quantize each photo's perturbation, and measure the pixels that would be saved.

    Raises:
        UnchangedPhotoError: A perturbation rounds to zero.
    """
    loaded_models = objective.loaded_models
    provenance = Provenance(
        target_recognizers=frozenset(network.recognizer.digest for network in loaded_models.recognizers.values()),
        target_threats=frozenset(objective.method.threats),
    )
    outputs = map_in_threads("Checking results", _create_output, [(job,) for job in jobs], on_progress)
    results = []
    for job, output in zip(jobs, outputs, strict=True):
        scores = score_photo(output.upright_photo, job.state, objective, seed)
        faces = [*job.selection.targets, *job.selection.omitted]
        result = Protected(
            photo=replace(output.photo, provenance=provenance),
            original=job.original,
            faces=faces,
            method=objective.method,
            change=output.change,
            score_changes=build_score_changes(objective.method, job.clean_scores, scores),
            clean_likenesses=output.clean_similarities,
            likenesses=output.similarities,
            posted_likenesses=output.posted_similarities,
            _similarity_meter=job.meter,
            is_demo=any(encoder.demo_photo_digests for encoder in loaded_models.encoders.values()),
            untouched_faces=job.selection.untouched,
            omitted_face_indices=range(len(job.selection.targets), len(faces)),
        )
        results.append(result)
    return results


def _create_output(job: PhotoJob) -> _PhotoOutput:
    upright_photo = job.state.create_perturbed_photo()
    photo = rotate_photo(upright_photo, -job.selection.quarter_turns)
    change = measure_difference(job.state.perturbation.photo, upright_photo)
    if change.largest_change_levels == 0:
        raise UnchangedPhotoError(
            f"{photo.name} is unchanged, so it is not protected. Use more steps or a larger budget.", photo=photo.name
        )
    similarities = job.meter.measure(photo)
    return _PhotoOutput(
        photo, upright_photo, change, job.clean_similarities, similarities, job.meter.measure_posted(photo)
    )
