"""The protection job: load models, detect faces, optimize, check the results, and strengthen weak ones."""

from collections.abc import Sequence
from dataclasses import replace

import torch

from ..images.photo import Photo
from ..images.rotation import rotate_box, rotate_photo
from ..models.facade import Models
from ..models.face.detection import Face
from ..models.loading import load_detector
from ..runtime.device import Runtime, enable_autograd
from ..runtime.errors import InvalidArgumentError
from ..runtime.memory import translate_out_of_memory
from ..runtime.parallel import map_in_threads
from ..runtime.progress import Progress, ProgressCallback, ignore_progress, track_progress
from ..runtime.settings import MICRO_BATCH, SEED
from ..storage.history import record_protection
from ..storage.lineage import ProtectionStrength, check_unprotected, format_original_location, record_lineage
from .errors import NoFaceFoundError
from .face_selection import FaceSelection, select_faces
from .final_check import PhotoJob, check_results
from .loaded_models import LoadedModels
from .method import Method
from .objective import Objective, RecordedScores, concatenate_scores
from .optimization import optimize_perturbations
from .photo_state import PhotoState
from .presets import preset
from .result import Protected
from .scoring import PhotoScores, check_checkpoint_denoises, score_photo
from .similarity_meter import SimilarityMeter
from .strengthening import RoundKind, strengthen_results
from .target_faces import IdentityEmbeddings, TargetFace, build_target_faces

GENERATOR_SEED_COUNT = 2**64
MEMORY_ADVICE = "Choose a preset that trains no surrogate, such as 'standard', or close other GPU programs."


def protect_photos(
    photos: Sequence[Photo],
    method: Method | None = None,
    models: Models | None = None,
    *,
    seed: int = SEED.default,
    device: str | torch.device | Runtime | None = None,
    micro_batch: int = MICRO_BATCH.default,
    faces: Sequence[Sequence[Face]] | None = None,
    untouched_faces: Sequence[Sequence[Face]] | None = None,
    faces_are_complete: bool = False,
    people: IdentityEmbeddings | None = None,
    on_progress: ProgressCallback = ignore_progress,
) -> list[Protected]:
    """Protect one person's photos, and record that in this computer's history and lineage.

    The records let a later job refuse to protect a photo twice, and let a verification detect that its judge was a
    target. A photo that is too weak gets more steps while they help. There is no partial result.

    Args:
        photos: The clean photos.
        method: The method; by default the preset `standard`.
        models: The model files; by default `Models()`.
        seed: Seeds every random sample. The same seed gives the same result on a CPU.
        device: The compute device; by default the best available.
        micro_batch: The number of views per pass; 0 selects it from the free memory.
        faces: The faces to protect instead of the detected ones, with one list for each photo, largest face first. The
            final check still uses the detector, and a face that is in neither list makes its photo too weak.
        untouched_faces: One list for each photo of the faces in whose boxes no pixel may change.
        faces_are_complete: Whether `faces` and `untouched_faces` are what `models.detector` found in these pixels,
            which saves searching the whole photo again.
        people: The identities of a whole album that contains the photos: by recognizer digest, unit vectors of shape
            `[person, dimension]`.
        on_progress: Receives progress, and may raise to cancel.

    Returns:
        One result for each photo, in order.

    Raises:
        InvalidArgumentError: An argument is invalid.
        PhotoError: A photo is already protected, lacks a required face, has an unusable gradient, or is unchanged.
        HaaError: A model is missing or unusable, a term is invalid, or the device is out of memory.
    """
    for photo in photos:
        check_unprotected(photo.digest, photo.name)
    results = compute_protection(
        photos,
        method,
        models,
        seed=seed,
        device=device,
        micro_batch=micro_batch,
        faces=faces,
        untouched_faces=untouched_faces,
        faces_are_complete=faces_are_complete,
        people=people,
        on_progress=on_progress,
    )
    _record_results(results)
    return results


@enable_autograd()
@translate_out_of_memory(MEMORY_ADVICE)
def compute_protection(
    photos: Sequence[Photo],
    method: Method | None = None,
    models: Models | None = None,
    *,
    seed: int = SEED.default,
    device: str | torch.device | Runtime | None = None,
    micro_batch: int = MICRO_BATCH.default,
    faces: Sequence[Sequence[Face]] | None = None,
    untouched_faces: Sequence[Sequence[Face]] | None = None,
    faces_are_complete: bool = False,
    people: IdentityEmbeddings | None = None,
    on_progress: ProgressCallback = ignore_progress,
) -> list[Protected]:
    """Compute what `protect_photos` returns, without reading or writing any record of the photos.

    Experiments and benchmarks use it. The arguments and errors are those of `protect_photos`, except that an already
    protected photo is accepted. With `surrogate_class_images`, generated class images are still cached; they do not
    depend on the photos.
    """
    method = method or preset()
    models = models or Models()
    if models.checkpoint is None:
        method = method.without_denoiser()
    _validate_arguments(photos, {"faces": faces, "untouched_faces": untouched_faces}, seed, micro_batch)
    runtime = Runtime.select(device)

    on_progress(Progress("Loading models", 0, 1))
    loaded_models = LoadedModels(method, models, runtime)
    for encoder in loaded_models.encoders.values():
        encoder.validate_photos(photos)
    on_progress(Progress("Loading models", 1, 1))

    selections = _select_faces(photos, faces, untouched_faces, faces_are_complete, loaded_models, on_progress)
    if method.needs_face:
        _require_faces(photos, selections)
    objective = Objective(method, loaded_models)
    jobs = _prepare_jobs(photos, selections, people, objective, seed, on_progress)
    objective.update_statistics(_collect_main_scores([job.clean_scores for job in jobs], runtime.device))
    optimize_perturbations([job.state for job in jobs], method, objective, seed, micro_batch, on_progress)

    def run_round(kind: RoundKind, round_method: Method, indices: list[int], round_index: int) -> list[Protected]:
        def report_progress(progress: Progress) -> None:
            on_progress(replace(progress, stage=kind.value))

        round_jobs = [jobs[index] for index in indices]
        round_objective = objective if kind is RoundKind.ALL_TERMS else Objective(round_method, loaded_models)
        round_seed = (seed + round_index + 1) % GENERATOR_SEED_COUNT
        states = [job.state for job in round_jobs]
        optimize_perturbations(states, round_method, round_objective, round_seed, micro_batch, report_progress)
        return check_results(round_jobs, objective, seed, on_progress)

    return strengthen_results(check_results(jobs, objective, seed, on_progress), method, run_round)


def _record_results(results: Sequence[Protected]) -> None:
    record_protection(
        [result.photo.digest for result in results],
        [result.original.digest for result in results],
        sorted(results[0].photo.provenance.target_recognizers or ()),
        results[0].photo.provenance.target_threats,
    )
    for result in results:
        if result.disclaimer is None:
            location = format_original_location(result.original.path, result.original.name)
            strength = ProtectionStrength.WEAK if result.is_too_weak else ProtectionStrength.SOUND
            record_lineage(result.photo.digest, location, strength)


def _validate_arguments(
    photos: Sequence[Photo], face_lists: dict[str, Sequence[Sequence[Face]] | None], seed: int, micro_batch: int
) -> None:
    SEED.validate("seed", seed)
    MICRO_BATCH.validate("micro_batch", micro_batch)
    if not photos:
        raise InvalidArgumentError("photos is empty; there is nothing to protect.", parameter="photos")
    for parameter, faces in face_lists.items():
        if faces is not None and len(faces) != len(photos):
            raise InvalidArgumentError(
                f"{parameter} must have one list for each of the {len(photos)} photos, got {len(faces)}.",
                parameter=parameter,
            )


def _select_faces(
    photos: Sequence[Photo],
    faces: Sequence[Sequence[Face]] | None,
    untouched_faces: Sequence[Sequence[Face]] | None,
    faces_are_complete: bool,
    loaded_models: LoadedModels,
    on_progress: ProgressCallback,
) -> list[FaceSelection]:
    # The detector is local to this function, so that its GPU memory is free during the optimization.
    detector = None
    if faces is None or not (faces_are_complete or loaded_models.models.detector is None):
        detector = load_detector(loaded_models.models, loaded_models.runtime.device)
    return [
        select_faces(
            detector.detect(photo.pixels) if detector else [],
            None if faces is None else faces[index],
            untouched_faces[index] if untouched_faces else [],
        )
        for index, photo in enumerate(track_progress("Finding faces", photos, on_progress))
    ]


def _require_faces(photos: Sequence[Photo], selections: Sequence[FaceSelection]) -> None:
    names = [photo.name for photo, selection in zip(photos, selections, strict=True) if not selection.targets]
    if names:
        raise NoFaceFoundError(
            f"No face was found in {', '.join(names)}, and this method protects only faces.", photos=names
        )


def _prepare_jobs(
    photos: Sequence[Photo],
    selections: Sequence[FaceSelection],
    people: IdentityEmbeddings | None,
    objective: Objective,
    seed: int,
    on_progress: ProgressCallback,
) -> list[PhotoJob]:
    loaded_models = objective.loaded_models
    recognizers = [network.recognizer for network in loaded_models.recognizers.values()]
    target_faces = build_target_faces(photos, [selection.targets for selection in selections], recognizers, people)
    checked_faces = target_faces
    if any(selection.checked != selection.targets for selection in selections):
        checked_faces = build_target_faces(photos, [selection.checked for selection in selections], recognizers, people)
    # The check detects in small crops only, and results keep its detector, so it runs on the CPU.
    detector = None
    if recognizers and loaded_models.models.detector is not None:
        detector = load_detector(loaded_models.models, torch.device("cpu"))

    preparations = [(*arguments, objective) for arguments in zip(photos, selections, target_faces, strict=True)]
    states = list(map_in_threads("Preparing", _create_upright_state, preparations, on_progress))
    if loaded_models.needs.denoiser:
        check_checkpoint_denoises(loaded_models, states[0], objective.method.noising.prompt)
    return [
        PhotoJob(
            original=photos[index],
            selection=selections[index],
            state=state,
            meter=SimilarityMeter(recognizers, checked_faces[index], detector),
            clean_scores=score_photo(state.perturbation.photo, state, objective, seed),
        )
        for index, state in enumerate(track_progress("Scoring", states, on_progress))
    ]


def _create_upright_state(
    photo: Photo, selection: FaceSelection, faces: Sequence[TargetFace], objective: Objective
) -> PhotoState:
    rotation = selection.quarter_turns, photo.width, photo.height
    return PhotoState.create(
        rotate_photo(photo, selection.quarter_turns),
        [face.rotate(*rotation) for face in faces],
        objective.loaded_models.view_size,
        objective.method,
        objective.loaded_models.runtime.device,
        [rotate_box(face.box, *rotation) for face in selection.untouched],
    )


def _collect_main_scores(photo_scores: Sequence[PhotoScores], device: torch.device) -> RecordedScores:
    """Return the scores of each photo's first view, which initialize the running statistics."""
    return concatenate_scores(
        {key: torch.tensor([value], device=device) for key, value in view_scores[0].items()}
        for view_scores in photo_scores
        if view_scores
    )
