"""The private review pages: each photo with numbered frames, and each face before and after at 100%."""

import base64
import io
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from importlib.resources import files
from pathlib import Path

import jinja2
from PIL import Image, ImageOps

from ..images.geometry import Box, compute_face_window
from ..images.io.icc import anonymize_profile
from ..images.io.reader import read_photo
from ..images.photo import Photo
from ..runtime.errors import HaaError, translate_out_of_ram
from ..runtime.progress import ProgressCallback, track_progress
from ..storage.album_cache import ReviewImagesEntry, load_or_compute
from ..storage.private_files import delete_private_file, list_private_paths, replace_private_file
from ..storage.registry import ALBUMS
from .album import Album
from .outcome import FaceMatch, Outcome
from .photo_io import load_source_photo
from .result import AlbumResult
from .selection import ReferencePerson

# The longer side of the whole photo, in pixels. A portrait is the least likely to hide a face that was missed.
PORTRAIT_OVERVIEW_SIDE = 640
GROUP_OVERVIEW_SIDE = 1600
REFERENCE_SIZE = (112, 112)
OVERVIEW_QUALITY = 80
FACE_CROP_QUALITY = 95
FACE_CROP_SCALE = 1.1
# A page embeds its images, so a large album is split into pages that a browser can open.
MAX_PAGE_BYTES = 30_000_000


@dataclass(frozen=True)
class _Row:
    outcome: Outcome
    images: ReviewImagesEntry | None = None
    error_message: str = ""

    @property
    def image_bytes(self) -> int:
        if self.images is None:
            return 0
        return len(self.images.overview) + sum(len(before) + len(after) for before, after in self.images.face_crops)


@dataclass(frozen=True)
class _PersonRow:
    name: str
    image: str | None
    matched_count: int
    doubtful_count: int


def write_review_pages(result: AlbumResult, album: Album, on_progress: ProgressCallback) -> list[Path]:
    """Write the pages to the album's review directory, in place of those of an earlier run into the same output.

    Returns:
        The paths of the pages, in order.

    Raises:
        FileAccessError: A page cannot be written.
    """
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    template = environment.from_string((files(__package__) / "review.html.jinja").read_text("utf-8"))
    prefix = album.get_private_name("album")
    _remove_earlier_pages(album.review_directory, prefix)

    date = datetime.now()
    stem = f"{prefix}-{date:%Y%m%d-%H%M%S}"
    people = [_build_person_row(person, result) for person in result.people]
    paths = []
    for page_number, (rows, is_last_page) in enumerate(_paginate_rows(result, album, on_progress), 1):
        page = template.render(
            result=result,
            people=people,
            rows=rows,
            page_number=page_number,
            is_last_page=is_last_page,
            stem=stem,
            date=date,
        )
        path = album.review_directory / f"{stem}-{page_number}.html"
        paths.append(replace_private_file(path, page.encode(errors="replace")))
    return paths


def _remove_earlier_pages(directory: Path, prefix: str) -> None:
    private_paths = set(list_private_paths())
    for path in directory.glob(f"{prefix}-*.html"):
        if path.absolute() in private_paths or path.is_relative_to(ALBUMS.get_directory()):
            delete_private_file(path)


def _paginate_rows(
    result: AlbumResult, album: Album, on_progress: ProgressCallback
) -> Iterator[tuple[list[_Row], bool]]:
    """Yield the rows of each page and whether it is the last, holding one page in memory at a time."""
    rows: list[_Row] = []
    page_bytes = 0
    for outcome in track_progress("Writing the review page", result.sort_by_severity(), on_progress):
        if page_bytes > MAX_PAGE_BYTES:
            yield rows, False
            rows = []
            page_bytes = 0
        row = _build_row(outcome, album)
        rows.append(row)
        page_bytes += row.image_bytes
    yield rows, True


def _build_person_row(person: ReferencePerson, result: AlbumResult) -> _PersonRow:
    matches = [face.match for outcome in result.outcomes for face in outcome.faces if face.person == person.name]
    try:
        with translate_out_of_ram():
            photo = read_photo(person.source.path)
            crop = ImageOps.contain(_crop_face(photo, person.box), REFERENCE_SIZE)
            image = _encode_data_uri(crop, photo.icc_profile, OVERVIEW_QUALITY)
    except HaaError:  # The reference photo has disappeared during the job.
        image = None
    return _PersonRow(person.name, image, matches.count(FaceMatch.MATCHED), matches.count(FaceMatch.DOUBTFUL))


def _build_row(outcome: Outcome, album: Album) -> _Row:
    if outcome.original_sha256 is None:
        return _Row(outcome)
    site = album.save_options.site
    is_portrait = len(outcome.faces) == len(outcome.face_boxes) == 1
    overview_side = PORTRAIT_OVERVIEW_SIDE if is_portrait else GROUP_OVERVIEW_SIDE
    try:
        with translate_out_of_ram():
            images = load_or_compute(
                ReviewImagesEntry,
                lambda: _render_images(outcome, album, overview_side),
                outcome.original_sha256,
                saved=outcome.record and outcome.record.saved_sha256,
                site=site and site.name,
                face_boxes=[face.box for face in outcome.faces],
                overview_side=overview_side,
            )
            return _Row(outcome, images)
    except HaaError as error:  # The photos are already saved, so a file that has since disappeared is not fatal.
        return _Row(outcome, error_message=str(error))


def _render_images(outcome: Outcome, album: Album, overview_side: int) -> ReviewImagesEntry:
    """Render from the files on disk, so that the page shows what will be shared."""
    before = load_source_photo(outcome.source, album.save_options)
    path = outcome.saved or outcome.held_back
    after = read_photo(path) if path else before
    overview = after.to_pil()
    overview.thumbnail((overview_side, overview_side), Image.Resampling.BOX)

    def encode_face(photo: Photo, box: Box) -> str:
        return _encode_data_uri(_crop_face(photo, box), photo.icc_profile, FACE_CROP_QUALITY)

    return ReviewImagesEntry(
        overview=_encode_data_uri(overview, after.icc_profile, OVERVIEW_QUALITY),
        photo_size=(after.width, after.height),
        face_crops=[(encode_face(before, face.box), encode_face(after, face.box)) for face in outcome.faces],
    )


def _crop_face(photo: Photo, box: Box) -> Image.Image:
    left, top, right, bottom = map(round, compute_face_window(box, photo.width, photo.height, FACE_CROP_SCALE))
    return Image.fromarray(photo.pixels[top:bottom, left:right])


def _encode_data_uri(image: Image.Image, icc_profile: bytes | None, quality: int) -> str:
    profile = anonymize_profile(icc_profile, as_rgb=True) if icc_profile else None
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=quality, subsampling=0, icc_profile=profile)
    return "data:image/jpeg;base64," + base64.b64encode(buffer.getvalue()).decode()
