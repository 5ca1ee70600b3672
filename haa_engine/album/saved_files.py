"""The files that an output directory contains before a job, and their records."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from ..runtime.distributed import DistributedContext
from ..runtime.progress import ProgressCallback
from ..storage.album_records import AlbumRecord, compute_sha256_if_readable, load_album_records
from .album import Album


def list_existing_outputs(album: Album) -> list[Path]:
    """Return every entry of the directories that the album is written to."""
    paths = []
    for directory in album.list_output_directories():
        with suppress(OSError):  # If the directory is unusable, its photos fail individually when they are saved.
            paths += sorted(directory.iterdir())
    return paths


def gather_output_records(
    paths: Sequence[Path], distributed: DistributedContext, on_progress: ProgressCallback
) -> dict[Path, list[AlbumRecord]]:
    """Return the records that any of the job's machines has of each file; an empty list if the file is not ours."""
    digests = distributed.map_items("Checking saved photos", compute_sha256_if_readable, paths, on_progress)
    local_records = [record for digest in set(digests) if digest for record in load_album_records(digest)]
    records_by_digest: dict[str | None, list[AlbumRecord]] = defaultdict(list)
    for record in distributed.gather_items(local_records):
        records_by_digest[record.saved_sha256].append(record)
    return {path: records_by_digest[digest] for path, digest in zip(paths, digests, strict=True)}
