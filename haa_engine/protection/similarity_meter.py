"""The final check against face swaps: what a recognizer reads from the saved pixels, and from a posted copy."""

from collections.abc import Sequence
from dataclasses import dataclass

from ..images.photo import Photo, Pixels
from ..images.transforms import simulate_upload
from ..models.face.detector import FaceDetector
from ..models.face.recognizer import FaceRecognizer
from .posting import CHECK_SITE
from .target_faces import TargetFace

# For each face, its cosine similarity to its identity, by recognizer name.
FaceSimilarities = list[dict[str, float]]


@dataclass(frozen=True, eq=False)
class SimilarityMeter:
    """Measures faces as a face swapper would, and reports the highest of several readings.

    Each face is aligned by its landmarks in the clean photo, and by those that the detector finds in the measured
    pixels once the face is straightened. The first covers a forger who marks a face that the detector misses. Both
    alignments are read with the aliased and the antialiased warp.

    Attributes:
        recognizers: The recognizers to read with.
        faces: The faces of the clean photo.
        detector: Finds the faces again; None reads only at their known landmarks.
    """

    recognizers: Sequence[FaceRecognizer]
    faces: Sequence[TargetFace]
    detector: FaceDetector | None = None

    def measure(self, photo: Photo) -> FaceSimilarities:
        """Measure a version of the clean photo that has the same size."""
        return [self._measure_face(photo.pixels, face, 1) for face in self.faces]

    def measure_posted(self, photo: Photo) -> FaceSimilarities:
        """Measure such a version after a site's downscale and JPEG compression."""
        if not (self.recognizers and self.faces):
            return [{} for _ in self.faces]
        pixels = simulate_upload(photo.pixels, CHECK_SITE.max_width)
        return [self._measure_face(pixels, face, pixels.shape[1] / photo.width) for face in self.faces]

    def _measure_face(self, pixels: Pixels, face: TargetFace, scale: float) -> dict[str, float]:
        if not self.recognizers:
            return {}
        detections = [face.detection.scale(scale)]
        if self.detector and (relocated := self.detector.relocate(pixels, detections[0])) and relocated.landmarks:
            detections.append(relocated)
        similarities = {}
        for recognizer in self.recognizers:
            identity = face.identity_embeddings[recognizer.digest].numpy()
            similarities[recognizer.name] = max(
                float(recognizer.embed_face(pixels, detection, aliased) @ identity)
                for detection in detections
                for aliased in (False, True)
            )
        return similarities


def get_max_similarity(similarities: FaceSimilarities) -> float | None:
    """Return the maximum over all faces and recognizers, or None if there is none."""
    return max((value for face_similarities in similarities for value in face_similarities.values()), default=None)
