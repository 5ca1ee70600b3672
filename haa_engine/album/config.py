"""The options for an album's saved files. `haa --help` imports this module, so it imports no image library."""

from dataclasses import dataclass
from typing import Self

from ..images.io.formats import DEFAULT_FORMAT, QUALITY, FileFormat, get_file_format
from ..images.sites import Site, get_site
from .errors import SaveOptionsError

PREVIEW_HELP = "Only try one photo at each strength, and tell how long the album will take."
RIGHTS_HELP = (
    "Carry over each photo's author, copyright, credit, usage terms, licence address, data-mining tag and resolution, "
    "and no other metadata."
)
KEEP_WEAK_HELP = "Save a photo that stays too weak with the others. By default it is held back."
COPY_UNTOUCHED_HELP = "Also deliver the photos that need no protection, unchanged but without their metadata."
REMOVE_OUTDATED_HELP = "Move out-of-date results, such as those of deleted originals, to beside the review page."
ONLY_HELP = "Protect only the people in this reference photo or directory of photos, and any face that may be theirs."
EXCEPT_HELP = "Protect everyone except the people in this reference photo or directory of photos."
RETENTION_NOTICE = (
    "Crops and numeric descriptions of the faces are kept on this computer, for the review page and to resume. "
    "`haa forget` erases them, also for one album."
)

SITE_FORMAT = "jpeg"
# For protected photos, whose perturbation compresses poorly.
LOSSLESS_BYTES_PER_PIXEL = 1.5
LOSSY_BYTES_PER_PIXEL = 0.6


@dataclass(frozen=True)
class SaveOptions:
    """How an album's photos are saved.

    Attributes:
        file_format: The format of the saved files.
        quality: The quality of a lossy format.
        site: The site whose size limits the photos are fitted to before protection, if any.
        keep_rights: Whether the rights fields and the resolution are copied from the original.
        keep_weak: Whether a photo that is too weak is saved in the output instead of being held back.
        copy_untouched: Whether a photo that gets no protection is saved unchanged instead of being omitted.
        remove_outdated: Whether out-of-date results are moved out of the output instead of only being named.
    """

    file_format: FileFormat
    quality: int
    site: Site | None
    keep_rights: bool
    keep_weak: bool = False
    copy_untouched: bool = False
    remove_outdated: bool = False

    @classmethod
    def create(
        cls,
        file_format: str | None = None,
        quality: int = QUALITY.default,
        site: str | None = None,
        keep_rights: bool = False,
        *,
        keep_weak: bool = False,
        copy_untouched: bool = False,
        remove_outdated: bool = False,
    ) -> Self:
        """Validate the user's options. `file_format` defaults to JPEG for a site, and otherwise to PNG.

        Raises:
            InvalidArgumentError: The format or the site is unknown, or `quality` is out of range.
            SaveOptionsError: `site` is combined with a format other than JPEG.
        """
        resolved_format = get_file_format(file_format or (SITE_FORMAT if site else DEFAULT_FORMAT))
        QUALITY.validate("quality", quality)
        resolved_site = get_site(site) if site else None
        if resolved_site and resolved_format != get_file_format(SITE_FORMAT):
            raise SaveOptionsError(
                f"The site '{resolved_site.name}' requires the format {SITE_FORMAT}, got {file_format}.",
                parameter="file_format",
                value=file_format,
            )
        return cls(resolved_format, quality, resolved_site, keep_rights, keep_weak, copy_untouched, remove_outdated)

    def estimate_file_bytes(self, width: int, height: int) -> float:
        """Return the expected size of the saved file for an original of this size in pixels."""
        if self.site:
            _, (width, height) = self.site.compute_sizes(width, height)
        return width * height * (LOSSY_BYTES_PER_PIXEL if self.file_format.lossy else LOSSLESS_BYTES_PER_PIXEL)
