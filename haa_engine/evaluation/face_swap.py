"""The face swap attack: embedding the photos as a face swapper or an identity adapter does. Nothing is trained."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from ..images.geometry import compute_face_window, crop_and_resize
from ..images.photo import Photo, Pixels
from ..models.face.detection import Face
from ..models.face.detector import FaceDetector
from ..runtime.progress import ProgressCallback, track_progress
from .identity_clusters import IdentityClusters
from .judges import Embedding, Judge
from .measurement import FaceReading, SwapCondition, SwapReading

# Of shape (face, 2): each face's own similarity, and that of its identity's mean embedding.
type FaceScores = NDArray[np.float64]

FACE_IMAGE_SIZE = 160
FACE_IMAGE_SCALE = 1.5
# The largest landmark displacement, as a fraction of the face's height, at which a detection is the expected face.
MAX_LANDMARK_ERROR = 0.1


def measure_face_swaps(
    identities: IdentityClusters,
    photos_by_condition: Mapping[SwapCondition, tuple[Sequence[Photo], Sequence[Photo]]],
    judges: Sequence[Judge],
    detector: FaceDetector,
    on_progress: ProgressCallback,
) -> list[SwapReading]:
    """Compare every face with the faces of the same identity in the unedited clean photos.

    Args:
        identities: The faces of the unedited clean photos.
        photos_by_condition: The (clean, protected) photos under each condition. They are in the order of
            `identities.photos` and show the same regions, at any scale.
        judges: The networks that a swapper might use.
        detector: Locates the faces again under each condition.
        on_progress: Called for each condition.

    Returns:
        A reading for each judge, with `aimed_at` left False; no readings if there is no face.
    """
    if not identities.observations:
        return []
    reference_faces = [observation.face for observation in identities.observations]
    references = [_embed_faces(judge, identities, identities.photos, reference_faces) for judge in judges]

    def score_photos(photos: Sequence[Photo]) -> list[FaceScores]:
        faces = _locate_faces(identities, photos, detector)
        return [
            _score_embeddings(judge, identities, _embed_faces(judge, identities, photos, faces), reference)
            for judge, reference in zip(judges, references, strict=True)
        ]

    clean_scores, protected_scores = {}, {}
    conditions = list(photos_by_condition.items())
    for condition, (clean, protected) in track_progress("Reading as a swapper", conditions, on_progress):
        clean_scores[condition] = score_photos(clean)
        protected_scores[condition] = score_photos(protected)

    _, (_, protected_photos) = conditions[0]
    readings = []
    for index, judge in enumerate(judges):
        worst_scores = np.max([scores[index] for scores in protected_scores.values()], axis=0)
        faces = _create_face_readings(identities, protected_photos, worst_scores)
        readings.append(
            SwapReading(
                judge.name, _reduce_scores(clean_scores, index), _reduce_scores(protected_scores, index), faces=faces
            )
        )
    return readings


def crop_face_images(identities: IdentityClusters, photos: Sequence[Photo]) -> list[Pixels]:
    """Return a square image of each face of `SwapReading.faces`. `photos` show what `identities.photos` do."""
    images = []
    for (photo_index, _, _), face in zip(identities.observations, _scale_faces(identities, photos), strict=True):
        photo = photos[photo_index]
        window = compute_face_window(face.box, photo.width, photo.height, FACE_IMAGE_SCALE)
        images.append(crop_and_resize(photo.pixels, window, FACE_IMAGE_SIZE))
    return images


def _scale_faces(identities: IdentityClusters, photos: Sequence[Photo]) -> list[Face]:
    return [
        face.scale(photos[photo_index].width / identities.photos[photo_index].width)
        for photo_index, face, _ in identities.observations
    ]


def _locate_faces(identities: IdentityClusters, photos: Sequence[Photo], detector: FaceDetector) -> list[Face]:
    """Return the face in `photos` that corresponds to each of `identities.observations`."""
    detections = [detector.detect_upright(photo.pixels) for photo in photos]
    faces = []
    for (photo_index, _, _), expected in zip(identities.observations, _scale_faces(identities, photos), strict=True):
        # If the protection hides the face or displaces its landmarks, the similarity would be low, but an attacker
        # can mark the landmarks manually. The clean photo's are used then.
        faces.append(next((face for face in detections[photo_index] if _has_same_landmarks(face, expected)), expected))
    return faces


def _embed_faces(
    judge: Judge, identities: IdentityClusters, photos: Sequence[Photo], faces: Sequence[Face]
) -> list[Embedding]:
    return [
        judge.describe(photos[observation.photo_index].pixels, face)
        for observation, face in zip(identities.observations, faces, strict=True)
    ]


def _score_embeddings(
    judge: Judge, identities: IdentityClusters, embeddings: list[Embedding], references: list[Embedding]
) -> FaceScores:
    indices_by_identity = defaultdict(list)
    for index, observation in enumerate(identities.observations):
        indices_by_identity[observation.identity].append(index)
    scores = np.empty((len(embeddings), 2))
    for indices in indices_by_identity.values():
        group = [embeddings[index] for index in indices]
        group_references = [references[index] for index in indices]
        scores[indices, 0] = [judge.likeness(embedding, group_references) for embedding in group]
        scores[indices, 1] = judge.likeness(np.mean(group, axis=0), group_references)
    return scores


def _reduce_scores(scores_by_condition: Mapping[SwapCondition, list[FaceScores]], judge_index: int) -> dict[str, float]:
    """Return one judge's highest similarities over all faces, under the keys of `SwapReading.protected`."""
    similarities = {}
    for condition, scores in scores_by_condition.items():
        similarities[condition.value], similarities[condition.averaged_key] = scores[judge_index].max(axis=0).tolist()
    return similarities


def _create_face_readings(
    identities: IdentityClusters, photos: Sequence[Photo], scores: FaceScores
) -> list[FaceReading]:
    indices_by_photo = defaultdict(list)
    for index, observation in sorted(enumerate(identities.observations), key=lambda item: item[1].face.box.center):
        indices_by_photo[observation.photo_index].append(index)
    readings = []
    for index, (photo_index, _, _) in enumerate(identities.observations):
        left_to_right = indices_by_photo[photo_index]
        number = left_to_right.index(index) + 1
        readings.append(FaceReading(photos[photo_index].name, number, len(left_to_right), *scores[index].tolist()))
    return readings


def _has_same_landmarks(face: Face, expected: Face) -> bool:
    displacement = np.abs(np.subtract(face.landmarks, expected.landmarks)).max()
    return bool(displacement < MAX_LANDMARK_ERROR * expected.box.height)
