"""Working out what an album job has to do. Every process of a distributed job computes the same plan."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

from ..models.facade import Models
from ..models.resolver import require_files
from ..protection.method import Method
from ..runtime.distributed import DistributedContext
from ..runtime.progress import Progress, ProgressCallback
from ..runtime.settings import SEED
from ..storage.album_data import update_album_index
from ..storage.cache_key import compute_cache_key
from .album import Album
from .config import SaveOptions
from .delivery import Delivery, create_outcome, get_unprotected_status
from .discovery import is_image_file
from .errors import DistributedMismatchError
from .grouping import compute_identity_embeddings, create_batches
from .outcome import Outcome
from .output_paths import assign_output_targets
from .references import list_grouping_recognizers
from .resume_key import ResumeKey, compute_resume_key
from .saved_files import gather_output_records, list_existing_outputs
from .scanning import PhotoScan, PhotoScanner
from .selection import ReferencePerson, select_faces, validate_reference
from .worker import BatchWorker


@dataclass(frozen=True)
class AlbumPlan:
    """The remaining work of a job.

    Attributes:
        worker: Protects and saves a batch.
        scans: Every usable photo.
        people: The people of the reference photos.
        resolved_outcomes: The outcomes of the photos that need no work: failed, skipped, or not to be saved.
        batches: The photos that remain to be protected.
        copies: The photos that remain to be copied unchanged.
    """

    worker: BatchWorker
    scans: list[PhotoScan]
    people: list[ReferencePerson]
    resolved_outcomes: list[Outcome]
    batches: list[list[PhotoScan]]
    copies: list[PhotoScan]


def plan_album_job(
    album: Album,
    method: Method,
    models: Models,
    seed: int,
    distributed: DistributedContext,
    on_progress: ProgressCallback,
) -> AlbumPlan:
    """Scan the album and its output, and decide what to do with each photo. Nothing is written to the output.

    Raises:
        InvalidArgumentError: `seed` is out of range.
        MissingModelError: A model that the method needs is not on disk.
        SelectionError: A reference photo is unusable, or its person is not in the album.
        DistributedMismatchError: The processes have different photos, models or settings.
    """
    SEED.validate("seed", seed)
    on_progress(Progress("Loading models", 0, 1))
    require_files(models, album.list_model_files(method, models))
    model_paths = require_files(models, models.protection_files(method))
    resume_key = compute_resume_key(method, model_paths, seed, album.save_options)
    _check_processes_agree(album, resume_key, distributed)

    existing_paths = list_existing_outputs(album)
    output_records = gather_output_records(list(filter(is_image_file, existing_paths)), distributed, on_progress)
    scans, people, resolved_outcomes = _scan_album(album, method, models, distributed, on_progress)
    targets = assign_output_targets(album, scans, resume_key, existing_paths, output_records)
    delivery = Delivery(album, targets, resume_key)
    worker = BatchWorker(method, models, seed, distributed.runtime, compute_identity_embeddings(scans), delivery)

    pending_scans = set()
    copies = []
    for scan in scans:
        needs_protection = worker.needs_protection(scan)
        if skipped := delivery.find_saved_outcome(scan, needs_protection):
            resolved_outcomes.append(skipped)
        elif needs_protection:
            pending_scans.add(scan)
        elif album.save_options.copy_untouched:
            copies.append(scan)
        else:
            resolved_outcomes.append(create_outcome(scan, get_unprotected_status(scan)))

    # Batches are formed from the whole album and then filtered, so that an interruption between two changes no result.
    filtered_batches = ([scan for scan in batch if scan in pending_scans] for batch in create_batches(scans))
    batches = [batch for batch in filtered_batches if batch]
    return AlbumPlan(worker, scans, people, resolved_outcomes, batches, copies)


def _check_processes_agree(album: Album, resume_key: ResumeKey, distributed: DistributedContext) -> None:
    options = album.save_options
    references = album.references
    local_key = compute_cache_key(
        "album_inputs",
        1,
        resume_key=resume_key.value,
        photos=[source.name for source in album.inventory.sources],
        options=[options.keep_weak, options.copy_untouched],
        references=references and [references.mode, *(source.name for source in references.sources)],
    )
    if len(set(distributed.gather_items([local_key]))) > 1:
        raise DistributedMismatchError(
            "The processes have different photos, models or settings. Give every machine the same ones."
        )


def _scan_album(
    album: Album, method: Method, models: Models, distributed: DistributedContext, on_progress: ProgressCallback
) -> tuple[list[PhotoScan], list[ReferencePerson], list[Outcome]]:
    """Return the scans of the usable photos, the selected people, and a failed outcome for everything else."""
    # If no recogniser is on disk, photos are grouped by directory.
    recognizer_paths = [file for file in list_grouping_recognizers(method, models) if isinstance(file, Path)]
    scanner = PhotoScanner(models, recognizer_paths, distributed.runtime.device)

    reference_results = []
    if album.references:
        scan_reference = partial(scanner.scan_photo, options=SaveOptions.create())
        sources = album.references.sources
        reference_results = distributed.map_items("Reading reference photos", scan_reference, sources, on_progress)
        _index_scans(album, reference_results)
    references = [validate_reference(result) for result in reference_results]

    scan_photo = partial(scanner.scan_photo, options=album.save_options)
    results = distributed.map_items("Finding faces", scan_photo, album.inventory.sources, on_progress)
    _index_scans(album, results)
    failures = [Outcome.from_error(source, error) for source, error in album.inventory.unreadable]
    failures += [result for result in results if isinstance(result, Outcome)]
    scans = [result for result in results if isinstance(result, PhotoScan)]
    if album.references is None:
        return scans, [], failures
    return *select_faces(scans, references, album.references.mode), failures


def _index_scans(album: Album, results: list[PhotoScan | Outcome]) -> None:
    pixel_digests = {scan.original_sha256: scan.pixel_digest for scan in results if isinstance(scan, PhotoScan)}
    update_album_index(album.roots, album.output_directory, pixel_digests)
