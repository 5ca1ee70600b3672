"""Clustering the faces of a set of clean photos by identity."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..images.photo import Photo, Pixels
from ..models.face.clustering import cluster_embeddings
from ..models.face.detection import Face
from ..models.face.detector import FaceDetector
from ..models.face.recognizer import FaceRecognizer
from ..runtime.progress import ProgressCallback, track_progress
from .errors import MultipleIdentitiesError


class FaceObservation(NamedTuple):
    """One detected face, with the label of its cluster."""

    photo_index: int
    face: Face
    identity: int


class IdentityClusters:
    """Detects and clusters every face in `photos`.

    The main identity is the one in the most photos; a tie goes to the largest faces.

    Attributes:
        photos: The photos that `FaceObservation.photo_index` refers to.
        observations: Every face in photo order, the largest first within a photo.
    """

    def __init__(
        self, photos: Sequence[Photo], detector: FaceDetector, recognizer: FaceRecognizer, on_progress: ProgressCallback
    ) -> None:
        self.photos = photos
        self._recognizer = recognizer
        detections = [
            (index, face)
            for index, photo in enumerate(track_progress("Reading faces", photos, on_progress))
            for face in detector.detect(photo.pixels)
        ]
        self._embeddings = [recognizer.embed_face(photos[index].pixels, face) for index, face in detections]
        self.observations = [
            FaceObservation(index, face, identity)
            for (index, face), identity in zip(detections, cluster_embeddings(self._embeddings), strict=True)
        ]
        self._main_identity = _select_main_identity(self.observations, photos)

    @property
    def main_observations(self) -> list[FaceObservation]:
        return [observation for observation in self.observations if observation.identity == self._main_identity]

    @property
    def has_other_identities(self) -> bool:
        return len(self.observations) > len(self.main_observations)

    def list_photos_without_face(self) -> list[str]:
        """Return the names of the photos in which no face was detected."""
        indices = {observation.photo_index for observation in self.observations}
        return [photo.name for index, photo in enumerate(self.photos) if index not in indices]

    def list_photos_of_others(self) -> list[str]:
        """Return the names of the photos that show faces, but not the main identity."""
        indices = {observation.photo_index for observation in self.observations}
        indices -= {observation.photo_index for observation in self.main_observations}
        return [self.photos[index].name for index in sorted(indices)]

    def validate_single_identity(self) -> None:
        """Raise MultipleIdentitiesError unless the main identity is in every photo that has a face."""
        if other_names := self.list_photos_of_others():
            main_name = self.photos[self.main_observations[0].photo_index].name
            raise MultipleIdentitiesError(
                f"The photos show more than one person: the one in {main_name} is not in {', '.join(other_names)}. "
                "Fine-tuning learns one person, so verify each person's photos separately.",
                main_photo=main_name,
                photos=other_names,
            )

    def select_main_face(self, pixels: Pixels, faces: Sequence[Face]) -> Face:
        """Return the face that is most similar to the main identity, of at least one in the image `pixels`."""
        if len(faces) == 1 or self._main_identity is None:
            return faces[0]
        main_embeddings = [
            embedding
            for embedding, observation in zip(self._embeddings, self.observations, strict=True)
            if observation.identity == self._main_identity
        ]
        centroid = np.mean(main_embeddings, axis=0)
        return max(faces, key=lambda face: float(self._recognizer.embed_face(pixels, face) @ centroid))


def _select_main_identity(observations: Sequence[FaceObservation], photos: Sequence[Photo]) -> int | None:
    occurrences = {(observation.identity, observation.photo_index) for observation in observations}
    photo_counts = Counter(identity for identity, _ in occurrences)
    relative_heights = dict.fromkeys(photo_counts, 0.0)
    for photo_index, face, identity in observations:
        relative_heights[identity] += face.box.height / photos[photo_index].height
    return max(photo_counts, key=lambda identity: (photo_counts[identity], relative_heights[identity]), default=None)
