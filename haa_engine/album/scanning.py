"""The first pass over an album: each photo's size, faces and face embeddings. No pixels are retained."""

import hashlib
import threading
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from functools import cache, cached_property
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from ..images.geometry import Box
from ..images.photo import Padding, Photo
from ..models.facade import Models
from ..models.face.detection import Face
from ..models.face.detector import DETECTION_VERSION, FaceDetector
from ..models.loading import load_detector, load_recognizer
from ..models.resolver import list_detector_files, require_files
from ..runtime.engine_digest import compute_engine_digest
from ..runtime.errors import PhotoError, attribute_errors_to_photo, translate_out_of_ram, wrap_errors
from ..runtime.filesystem import compute_file_sha256
from ..storage.album_cache import (
    DetectionEntry,
    EmbeddingEntry,
    StoredFace,
    load_or_compute,
    load_or_compute_file_sha256,
)
from .config import SaveOptions
from .discovery import SourceFile
from .errors import AlbumErrorCode
from .outcome import FaceChoice, Outcome
from .photo_io import load_source_photo
from .resume_key import compute_model_digests

# The cache key covers this code, so that a release which detects more faces scans again.
FACE_MODEL_SOURCES = ("models/face/*.py",)


@dataclass(frozen=True, eq=False)
class PhotoScan:
    """What the first pass found in one photo.

    Attributes:
        source: The original file.
        original_sha256: The SHA-256 of that file.
        pixel_count: Width times height, at the size at which it is protected.
        faces: The faces to protect, largest first.
        embeddings: For each recogniser's digest, unit vectors of shape (face, dimension). Empty without faces.
        pixel_digest: The digest of the pixels that are protected.
        omitted_pages: As for `Photo`.
        padding: As for `Photo`.
        untouched_faces: The faces that a selection of people leaves unchanged.
        choices: The selection's decision on each of `faces + untouched_faces`; empty if there is no selection.
    """

    source: SourceFile
    original_sha256: str
    pixel_count: int
    faces: list[Face]
    embeddings: dict[str, NDArray[np.float32]]
    pixel_digest: str = ""
    omitted_pages: tuple[int, ...] = ()
    padding: Padding = field(default_factory=Padding)
    untouched_faces: list[Face] = field(default_factory=list)
    choices: list[FaceChoice] = field(default_factory=list)

    def load_photo(self, options: SaveOptions) -> Photo:
        """Decode the photo, or raise PhotoError if its file cannot be read or was modified since the scan."""
        return _load_unmodified_photo(self.source, self.original_sha256, options)


class PhotoScanner:
    """Detects and embeds faces through an on-disk cache, so that a rerun decodes no photo and loads no model.

    Several threads may scan at once. They decode in parallel and take turns at the models, which bounds their memory.
    """

    def __init__(self, models: Models, recognizer_paths: list[Path], device: torch.device) -> None:
        self._models = models
        self._device = device
        self._model_lock = threading.Lock()
        self._recognizer_paths = {load_or_compute_file_sha256(path): path for path in recognizer_paths}
        self._detector_digests = compute_model_digests(require_files(models, list_detector_files(models)))

    def scan_photo(self, source: SourceFile, options: SaveOptions) -> PhotoScan | Outcome:
        """Return a photo's scan, or a failed outcome if the photo cannot be used."""
        try:
            with attribute_errors_to_photo(), wrap_errors(f"{source.path} cannot be read"):
                original_sha256 = compute_file_sha256(source.path)
            with translate_out_of_ram(PhotoError):
                return self._load_or_compute_scan(source, original_sha256, options)
        except PhotoError as error:
            return Outcome.from_error(source, error)

    @cached_property
    def _detector(self) -> FaceDetector:
        return load_detector(self._models, self._device)

    def _load_or_compute_scan(self, source: SourceFile, original_sha256: str, options: SaveOptions) -> PhotoScan:
        load_photo = cache(lambda: _load_unmodified_photo(source, original_sha256, options))
        key_inputs = {
            "site": asdict(options.site) if options.site else None,
            "detector": self._detector_digests,
            "detection_version": DETECTION_VERSION,
            "engine": compute_engine_digest(FACE_MODEL_SOURCES),
        }
        detection = load_or_compute(
            DetectionEntry, lambda: self._detect_faces(load_photo()), original_sha256, **key_inputs
        )
        faces = [Face(Box(*face.box), face.confidence, face.landmarks) for face in detection.faces]
        embeddings = {}
        if faces and faces[0].landmarks:
            for digest in self._recognizer_paths:
                embeddings[digest] = self._load_or_compute_embeddings(
                    digest, original_sha256, load_photo, faces, key_inputs
                )
        return PhotoScan(
            source,
            original_sha256,
            detection.pixel_count,
            faces,
            embeddings,
            detection.pixel_digest,
            detection.omitted_pages,
            Padding(*detection.padding),
        )

    def _detect_faces(self, photo: Photo) -> DetectionEntry:
        with self._model_lock:
            detections = self._detector.detect(photo.pixels)
        faces = [StoredFace(box=face.box, confidence=face.confidence, landmarks=face.landmarks) for face in detections]
        return DetectionEntry(
            pixel_count=photo.width * photo.height,
            pixel_digest=photo.digest,
            omitted_pages=photo.omitted_pages,
            padding=photo.padding,
            faces=faces,
        )

    def _load_or_compute_embeddings(
        self,
        recognizer_digest: str,
        original_sha256: str,
        load_photo: Callable[[], Photo],
        faces: list[Face],
        key_inputs: object,
    ) -> NDArray[np.float32]:
        def embed_faces() -> EmbeddingEntry:
            with self._model_lock:
                recognizer = load_recognizer(self._models, self._recognizer_paths[recognizer_digest])
            pixels = load_photo().pixels
            return EmbeddingEntry(embeddings=[recognizer.embed_face(pixels, face).tolist() for face in faces])

        entry = load_or_compute(
            EmbeddingEntry, embed_faces, original_sha256, detection=key_inputs, recognizer=recognizer_digest
        )
        return np.array(entry.embeddings, np.float32)


def _load_unmodified_photo(source: SourceFile, expected_sha256: str, options: SaveOptions) -> Photo:
    with attribute_errors_to_photo(), wrap_errors(f"{source.path} cannot be read"):
        content = source.path.read_bytes()
        if hashlib.sha256(content).hexdigest() != expected_sha256:
            raise PhotoError(
                f"{source.path} was modified during the job. Run the job again.", code=AlbumErrorCode.SOURCE_MODIFIED
            )
        return load_source_photo(source, options, content)
