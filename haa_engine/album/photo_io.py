"""Loading an album's photos and encoding its results according to the save options."""

from dataclasses import replace

from ..images.io.formats import QUALITY
from ..images.io.reader import decode_photo
from ..images.io.rights import read_rights
from ..images.io.writer import encode_photo, validate_savable
from ..images.photo import Photo
from ..images.site_fitting import fit_to_site
from ..runtime.errors import PhotoError
from ..storage.lineage import check_unprotected
from .config import SaveOptions
from .discovery import SourceFile
from .errors import AlbumErrorCode

QUALITY_STEP = 5


def load_source_photo(source: SourceFile, options: SaveOptions, content: bytes | None = None) -> Photo:
    """Return a photo as it is to be protected: named by its relative path, and fitted to the site if there is one.

    Args:
        source: The file.
        options: The save options, which are checked now so that no photo fails after its protection.
        content: The file's bytes, if the caller has read them.

    Raises:
        ImageError: The file cannot be decoded, or the photo cannot be saved in the chosen format.
        AlreadyProtectedError: The photo is the output of an earlier protection.
    """
    photo = replace(decode_photo(source.path, content), name=source.name)
    check_unprotected(photo.digest, photo.name)
    if options.site:
        photo = fit_to_site(photo, options.site)
    validate_savable(photo, options.file_format.name.lower(), options.quality)
    return photo


def encode_output_photo(photo: Photo, source: SourceFile, options: SaveOptions) -> bytes:
    """Return the content of a protected photo's file, lowering the quality until it is within the site's size limit.

    Raises:
        PhotoError: The file exceeds the limit even at the minimum quality.
    """
    rights = read_rights(source.path) if options.keep_rights else None
    if options.site is None:
        return encode_photo(photo, options.file_format, options.quality, rights)
    min_quality = int(QUALITY.minimum or 0)
    for quality in (*range(options.quality, min_quality, -QUALITY_STEP), min_quality):
        content = encode_photo(photo, options.file_format, quality, rights)
        if len(content) <= options.site.max_bytes:
            return content
    raise PhotoError(
        f"{photo.name} exceeds the limit of {options.site.max_bytes / 1e6:g} MB for '{options.site.name}' even at "
        f"quality {min_quality}. Downscale it first.",
        code=AlbumErrorCode.TOO_LARGE_FOR_SITE,
    )
