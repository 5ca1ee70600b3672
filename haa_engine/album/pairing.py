"""Pairing each saved file with its original, to verify an album."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

from ..evaluation.input_validation import validate_roles
from ..images.io.reader import decode_photo
from ..images.photo import Photo
from ..runtime.errors import HaaError
from ..runtime.filesystem import truncate_stem
from ..storage.album_records import AlbumRecord, compute_sha256_if_readable, load_album_records
from .discovery import SourceFile, discover_photos


@dataclass(frozen=True)
class AlbumPair:
    """An original and its saved copy. `record` is None if they match by name only, as after a job elsewhere."""

    original: SourceFile
    copy: SourceFile
    record: AlbumRecord | None

    @property
    def is_doubtful(self) -> bool:
        """Whether the copy has a warning, or no record that could hold one."""
        return self.record is None or bool(self.record.warnings)


@dataclass(frozen=True)
class AlbumPairs:
    """The pairs in the album's order, and one message for each file that is unpaired or unreadable."""

    pairs: list[AlbumPair]
    exclusions: list[str]


def find_album_pairs(clean_path: Path, protected_path: Path) -> AlbumPairs | None:
    """Pair the files under two paths by their records, and the remaining ones by relative path without the suffix.

    Returns:
        None for two flat directories that no record connects. The caller compares those by their pixels alone.

    Raises:
        AlbumPathError: A path does not exist.
        NoUsablePhotosError: A path contains no photo.
    """
    originals = discover_photos([clean_path], excluded_directory=protected_path)
    copies = discover_photos([protected_path], excluded_directory=clean_path)
    pairs = _pair_by_record(originals.sources, copies.sources)
    is_flat = all(len(source.relative_path.parts) == 1 for source in originals.sources + copies.sources)
    if is_flat and not pairs:
        return None
    pairs |= _pair_by_name(
        [original for original in originals.sources if original not in pairs], _list_unpaired(copies.sources, pairs)
    )

    exclusions = [f"{original.name} has no protected copy." for original in originals.sources if original not in pairs]
    for copy in _list_unpaired(copies.sources, pairs):
        exclusions.append(f"{copy.path} has no original, and may not be protected.")
    exclusions += [str(error) for _, error in originals.unreadable + copies.unreadable]
    return AlbumPairs([pairs[original] for original in originals.sources if original in pairs], exclusions)


def validate_album_roles(album_pairs: AlbumPairs) -> None:
    """Apply `validate_roles` to every pair without a record, since a sample could miss an unprotected photo.

    Raises:
        UnchangedPhotosError: A copy has the pixels of an original.
        ReversedSetsError: By this computer's record, a photo belongs to the other set.
    """
    pairs = [pair for pair in album_pairs.pairs if pair.record is None]
    validate_roles(_decode_photos(pair.original for pair in pairs), _decode_photos(pair.copy for pair in pairs))


def _decode_photos(sources: Iterable[SourceFile]) -> Iterator[Photo]:
    for source in sources:
        with suppress(HaaError):  # The verification reports an unreadable file when it scans or loads it.
            yield replace(decode_photo(source.path), name=source.name)


def _pair_by_record(originals: list[SourceFile], copies: list[SourceFile]) -> dict[SourceFile, AlbumPair]:
    records_by_copy = {
        copy: load_album_records(digest) for copy in copies if (digest := compute_sha256_if_readable(copy.path))
    }
    if not any(records_by_copy.values()):
        return {}  # This saves hashing the originals.
    originals_by_digest = defaultdict(list)
    for original in originals:
        originals_by_digest[compute_sha256_if_readable(original.path)].append(original)

    pairs: dict[SourceFile, AlbumPair] = {}
    for copy, records in records_by_copy.items():
        candidates = (
            AlbumPair(original, copy, record)
            for record in records
            for original in originals_by_digest[record.original_sha256]
            if original not in pairs
        )
        if pair := next(candidates, None):
            pairs[pair.original] = pair
    return pairs


def _pair_by_name(originals: list[SourceFile], copies: list[SourceFile]) -> dict[SourceFile, AlbumPair]:
    originals_by_name = defaultdict(list)
    for original in originals:
        originals_by_name[_remove_suffix(original)].append(original)
    pairs = {}
    for copy in copies:
        if candidates := originals_by_name[_remove_suffix(copy)]:
            original = candidates.pop(0)
            pairs[original] = AlbumPair(original, copy, None)
    return pairs


def _list_unpaired(copies: list[SourceFile], pairs: dict[SourceFile, AlbumPair]) -> list[SourceFile]:
    paired_copies = {pair.copy for pair in pairs.values()}
    return [copy for copy in copies if copy not in paired_copies]


def _remove_suffix(source: SourceFile) -> PurePosixPath:
    return source.relative_path.with_name(truncate_stem(source.relative_path.stem))
