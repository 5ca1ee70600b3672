"""Protecting one batch of an album and encoding its photos."""

import hashlib
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from ..images.io.reader import decode_photo
from ..images.photo import Photo
from ..models.facade import Models
from ..protection.method import Method
from ..protection.pipeline import protect_photos
from ..protection.result import Protected
from ..protection.target_faces import IdentityEmbeddings
from ..runtime.device import Runtime
from ..runtime.errors import PhotoError, attribute_errors_to_photo, translate_out_of_ram
from ..runtime.hardware import get_available_ram_bytes
from ..runtime.progress import ProgressCallback
from ..storage.album_records import AlbumRecord, RecordWarning, RecordWarningCode
from ..storage.lineage import format_original_location
from .config import SaveOptions
from .delivery import Delivery
from .errors import AlbumErrorCode
from .outcome import Outcome
from .photo_io import encode_output_photo
from .references import SelectionMode
from .scanning import PhotoScan

RAM_BYTES_PER_PIXEL = 20
# The stage that `protect_photos` reports during its main optimisation loop.
PROTECTING_STAGE = "Protecting"


class EncodedResult(NamedTuple):
    """The content of a protected photo's file, and its record."""

    content: bytes
    record: AlbumRecord


@dataclass(frozen=True)
class BatchWorker:
    """The settings that all batches of a job share."""

    method: Method
    models: Models
    seed: int
    runtime: Runtime
    identities: IdentityEmbeddings
    delivery: Delivery

    @property
    def save_options(self) -> SaveOptions:
        return self.delivery.album.save_options

    @property
    def caveat(self) -> str:
        """The `Protected.caveat` of every photo of the job, which is also needed if all of them are skipped."""
        method = self.method.without_denoiser() if self.models.checkpoint is None else self.method
        return method.caveat

    def needs_protection(self, scan: PhotoScan) -> bool:
        """A photo in which no face was found gets whole-frame protection, unless only some people are to be changed."""
        if scan.faces or scan.untouched_faces:
            return bool(scan.faces)
        references = self.delivery.album.references
        return not self.method.needs_face and not (references and references.mode is SelectionMode.ONLY)

    def fits_in_ram(self, batch: Sequence[PhotoScan]) -> bool:
        required_bytes = sum(scan.pixel_count for scan in batch) * RAM_BYTES_PER_PIXEL
        return required_bytes <= get_available_ram_bytes(include_swap=True)

    def protect_batch(
        self, batch: Sequence[PhotoScan], on_progress: ProgressCallback, load_photo: Callable[[PhotoScan], Photo]
    ) -> list[Protected]:
        """Load and protect a batch without saving it.

        Raises:
            PhotoError: One of its photos cannot be protected, or the batch does not fit in RAM.
        """
        with translate_out_of_ram(PhotoError):
            # Fail before the operating system kills the whole process, which would leave no message.
            if not self.fits_in_ram(batch):
                raise MemoryError
            return protect_photos(
                [load_photo(scan) for scan in batch],
                self.method,
                self.models,
                seed=self.seed,
                device=self.runtime,
                faces=[scan.faces for scan in batch],
                untouched_faces=[scan.untouched_faces for scan in batch],
                faces_are_complete=True,
                people=self.identities,
                on_progress=on_progress,
            )

    def copy_photo(self, scan: PhotoScan) -> Outcome:
        """Save a photo's pixels unchanged, with no more metadata than a protected photo has."""

        def save_copy() -> Outcome:
            content, saved_photo = self.encode_photo(scan, scan.load_photo(self.save_options))
            record = self._create_record(
                scan, content, saved_photo, summary="", warnings=(), face_boxes=(), is_copy=True
            )
            return self.delivery.deliver_file(scan, content, record)

        return catch_photo_error(scan, save_copy)

    def encode_result(self, scan: PhotoScan, result: Protected) -> EncodedResult:
        """Encode a result and measure the encoded pixels. It writes nothing, so any thread may call it.

        Raises:
            PhotoError: The file exceeds the site's limit, or compression removed the perturbation.
        """
        content, saved_photo = self.encode_photo(scan, result.photo)
        if self.save_options.file_format.lossy:
            result = result.as_saved(saved_photo)
            if not result.largest_change_levels:
                raise PhotoError(
                    f"Compression removed the perturbation from {scan.source.name}. Use a larger budget, or png.",
                    code=AlbumErrorCode.PERTURBATION_LOST,
                )
        record = self._create_record(
            scan,
            content,
            saved_photo,
            summary=result.format_details(),
            warnings=[
                RecordWarning(code=RecordWarningCode(warning.kind), message=str(warning), advice=warning.advice)
                for warning in result.warnings
            ],
            face_count=len(result.faces),
            face_boxes=[face.box for face in result.faces],
            scores=_serialize_scores(result),
        )
        return EncodedResult(content, record)

    def encode_photo(self, scan: PhotoScan, photo: Photo) -> tuple[bytes, Photo]:
        """Return the file's content, and the photo that it decodes to."""
        content = encode_output_photo(photo, scan.source, self.save_options)
        if self.save_options.file_format.lossy:
            return content, decode_photo(self.delivery.targets[scan].path, content)
        return content, photo

    def _create_record(self, scan: PhotoScan, content: bytes, saved_photo: Photo, **fields: Any) -> AlbumRecord:
        return AlbumRecord(
            saved_sha256=hashlib.sha256(content).hexdigest(),
            saved_pixel_digest=saved_photo.digest,
            original_sha256=scan.original_sha256,
            original_pixel_digest=scan.pixel_digest,
            original_location=format_original_location(scan.source.path, scan.source.name),
            resume_key=self.delivery.resume_key.value,
            site=self.save_options.site.name if self.save_options.site else None,
            untouched_boxes=tuple(face.box for face in scan.untouched_faces),
            **fields,
        )


def estimate_cost(scan: PhotoScan, method: Method) -> int:
    """A face-only method processes every face in every step; the others process one view per step."""
    return len(scan.faces) if method.needs_face else 1


def catch_photo_error[R](scan: PhotoScan, action: Callable[[], R]) -> R | Outcome:
    """Return a failed outcome for any error that need not stop the job."""
    try:
        with attribute_errors_to_photo(), translate_out_of_ram():
            return action()
    except PhotoError as error:
        return Outcome.from_error(scan.source, error)


def _serialize_scores(result: Protected) -> dict[str, Any]:
    terms = [
        {"label": change.label, "face": change.face_index + 1, "before": change.before, "after": change.after}
        for change in result.score_changes
    ]
    return {
        "largest_change_levels": result.largest_change_levels,
        "psnr_db": result.psnr_db if math.isfinite(result.psnr_db) else None,
        "terms": terms,
        "clean_similarities": result.clean_likenesses,
        "similarities": result.likenesses,
        "posted_similarities": result.posted_likenesses,
    }
