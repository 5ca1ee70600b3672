"""What is kept about one album, for `haa forget --album`, and the index through which it is found."""

import mimetypes
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from . import album_cache, album_records, history
from .album_records import AlbumRecord, compute_sha256_if_readable
from .cache_key import compute_cache_key
from .lineage import LineageRecord
from .personal_data import PersonalData, UnreachableData, describe_private_path
from .private_files import PathState, PrivatePathRecord, load_registrations
from .records import Record, list_record_paths, read_record, write_record
from .registry import ALBUMS, CONTROLS, HISTORY, LINEAGE

INDEX_DIRECTORY_NAME = "jobs"


class AlbumIndex(Record):
    """The photos that the jobs from one album into one output have read.

    Attributes:
        roots: The album's absolute paths.
        output_directory: The absolute path of the output.
        output_key: Its identifier, which is in the paths of its review pages, previews and held-back photos.
        pixel_digests: The pixel digest of each original and reference photo, by the SHA-256 of its file.
    """

    roots: tuple[str, ...]
    output_directory: str
    output_key: str
    pixel_digests: dict[str, str]


def update_album_index(roots: Sequence[Path], output_directory: Path, pixel_digests: Mapping[str, str]) -> None:
    """Add photos to the index of an album and its output. See `AlbumIndex` for the arguments.

    Raises:
        FileAccessError: The index cannot be written.
    """
    root_names = tuple(str(root.resolve()) for root in roots)
    output_key = album_cache.compute_output_key(output_directory)
    key = compute_cache_key("album_index", 1, roots=root_names, output_key=output_key)
    path = ALBUMS.create_directory() / INDEX_DIRECTORY_NAME / key
    earlier_index = read_record(path, AlbumIndex)
    index = AlbumIndex(
        roots=root_names,
        output_directory=str(output_directory.resolve()),
        output_key=output_key,
        pixel_digests={**(earlier_index.pixel_digests if earlier_index else {}), **pixel_digests},
    )
    write_record(path, index)


def list_album_data(path: Path) -> list[PersonalData]:
    """Return what is kept about the photos under `path`, which is an album or its output and need not exist.

    Caches that do not say which album they are from are included, since they can be recomputed. ComfyUI's uploads
    are not, nor are the verification reports of release 0.5.0, which do not name their photos.
    The result is empty if nothing is known about `path`.
    """
    path = path.expanduser().resolve()
    root = ALBUMS.get_directory()
    indexes = _load_records(list_record_paths(root / INDEX_DIRECTORY_NAME), AlbumIndex)
    album_indexes = {
        key: index
        for key, index in indexes.items()
        if _is_below(index.output_directory, path) or all(_is_below(name, path) for name in index.roots)
    }
    file_digests = {digest for file in _list_images(path) if (digest := compute_sha256_if_readable(file))}
    file_digests |= {digest for index in album_indexes.values() for digest in index.pixel_digests}
    all_records = _load_records((root / album_records.DIRECTORY_NAME).glob("*/[!.]*"), AlbumRecord)
    file_digests |= {
        record.original_sha256
        for record in all_records.values()
        if record.saved_sha256 in file_digests or _is_below(record.original_location, path)
    }
    records = {key: record for key, record in all_records.items() if record.original_sha256 in file_digests}
    file_digests |= {record.saved_sha256 for record in records.values()}

    # Another album's review page shows a photo that both albums contain.
    related_indexes = [index for index in indexes.values() if not file_digests.isdisjoint(index.pixel_digests)]
    output_keys = {index.output_key for index in [*related_indexes, *album_indexes.values()]}
    output_keys.add(album_cache.compute_output_key(path))

    cache_directories = [root / album_cache.FACES_DIRECTORY_NAME, root / album_cache.PICTURES_DIRECTORY_NAME]
    album_paths = [*album_indexes, *records]
    album_paths += [directory / digest for directory in cache_directories for digest in file_digests]
    album_paths += [root / album_cache.REVIEWS_DIRECTORY_NAME / key for key in output_keys]

    protected_digests = {record.saved_pixel_digest for record in records.values()}
    original_locations = {record.original_location for record in records.values()}
    protected_digests |= _find_protected_digests(path, original_locations)
    original_digests = {
        pixel_digest
        for index in related_indexes
        for file_digest, pixel_digest in index.pixel_digests.items()
        if file_digest in file_digests
    }
    history_paths = [HISTORY.get_directory() / history.PROTECTED_DIRECTORY / digest for digest in protected_digests]
    history_paths += [HISTORY.get_directory() / history.ORIGINALS_DIRECTORY / digest for digest in original_digests]
    lineage_paths = [LINEAGE.get_directory() / digest for digest in protected_digests]

    items = _list_private_files(output_keys, path, original_locations) + _select_existing(
        PersonalData(HISTORY.get_directory(), HISTORY.description, tuple(history_paths)),
        PersonalData(LINEAGE.get_directory(), LINEAGE.description, tuple(lineage_paths)),
        PersonalData(root, ALBUMS.description, tuple(album_paths)),
    )
    if not items:
        return []
    known_output_keys = output_keys | {index.output_key for index in indexes.values()}
    return items + _list_unattributed_caches(cache_directories, known_output_keys)


def _load_records[R: Record](paths: Iterable[Path], record_type: type[R]) -> dict[Path, R]:
    return {path: record for path in paths if (record := read_record(path, record_type))}


def _is_below(location: str, directory: Path) -> bool:
    """A location that is not absolute is the name of a photo that was not read from a file."""
    return Path(location).is_absolute() and Path(location).resolve().is_relative_to(directory)


def _list_images(path: Path) -> Iterator[Path]:
    for candidate in path.rglob("*") if path.is_dir() else [path]:
        media_type, _ = mimetypes.guess_type(f"file{candidate.suffix}", strict=False)
        if media_type and media_type.startswith("image/") and candidate.is_file():
            yield candidate


def _find_protected_digests(path: Path, original_locations: set[str]) -> set[str]:
    """Also find the digest that a result had before lossy encoding, which no album record holds."""
    lineages = _load_records(list_record_paths(LINEAGE.get_directory()), LineageRecord)
    return {
        key.name
        for key, lineage in lineages.items()
        if lineage.original_location in original_locations or _is_below(lineage.original_location, path)
    }


def _list_private_files(output_keys: set[str], album_path: Path, original_locations: set[str]) -> list[PersonalData]:
    def belongs_to_album(record: PrivatePathRecord) -> bool:
        path = Path(record.path)
        if any(key in path.name or key in path.parent.name for key in output_keys):
            return True
        return any(name in original_locations or _is_below(name, album_path) for name in record.photo_locations)

    item_types = {PathState.PRESENT: PersonalData, PathState.UNREACHABLE: UnreachableData}
    states = {
        Path(record.path): record.get_state() for record in filter(belongs_to_album, load_registrations().values())
    }
    return [
        item_types[state](path, describe_private_path(path))
        for path, state in sorted(states.items())
        if state in item_types
    ]


def _list_unattributed_caches(cache_directories: list[Path], known_output_keys: set[str]) -> list[PersonalData]:
    """Release 0.5.0 wrote no index, and put its cache entries directly in the cache directories."""
    root = ALBUMS.get_directory()
    paths = [path for directory in cache_directories for path in directory.glob("*") if path.is_file()]
    review_directories = (root / album_cache.REVIEWS_DIRECTORY_NAME).glob("*")
    paths += [directory for directory in review_directories if directory.name not in known_output_keys]
    return _select_existing(
        PersonalData(root, "cached faces and review pages that do not name their album", tuple(paths)),
        PersonalData(CONTROLS.get_directory(), f"{CONTROLS.description}, of any album"),
    )


def _select_existing(*items: PersonalData) -> list[PersonalData]:
    return [item for item in items if item.list_files()]
