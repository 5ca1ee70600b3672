"""The image limits of social networks. No site publishes them, so the values are those that users report.

The CLI's help imports this module, so the pixel operations are in `site_fitting`.
"""

import math
from dataclasses import dataclass

from ..runtime.errors import UnknownChoiceError

Size = tuple[int, int]  # Width and height in pixels.


@dataclass(frozen=True)
class Site:
    """The largest image that a site displays without resizing or cropping it.

    Attributes:
        name: The value of the `--for` option.
        max_width: In pixels.
        max_height: In pixels.
        max_bytes: The maximum file size.
        aspect_ratio_range: The minimum and maximum of width / height.
    """

    name: str
    max_width: int
    max_height: int
    max_bytes: int
    aspect_ratio_range: tuple[float, float] = (0, math.inf)

    def compute_sizes(self, width: int, height: int) -> tuple[Size, Size]:
        """Return the photo's size on this site (never enlarged), and that size padded to an accepted aspect ratio."""
        min_ratio, max_ratio = self.aspect_ratio_range
        padded_width = max(width, height * min_ratio)
        padded_height = max(height, width / max_ratio)
        scale = min(1, self.max_width / padded_width, self.max_height / padded_height)
        scaled_width = max(1, round(width * scale))
        scaled_height = max(1, round(height * scale))
        canvas_width = max(scaled_width, math.ceil(scaled_height * min_ratio))
        canvas_height = max(scaled_height, math.ceil(scaled_width / max_ratio))
        return (scaled_width, scaled_height), (canvas_width, canvas_height)


SITES = {
    site.name: site
    for site in (
        Site("instagram", 1080, 1440, 8 * 10**6, (3 / 4, 1.91)),
        Site("whatsapp", 1600, 1600, 5 * 10**6),
        Site("facebook", 2048, 2048, 8 * 10**6),
        Site("x", 4096, 4096, 5 * 10**6),
        Site("instagram-story", 1080, 1920, 8 * 10**6),
    )
}
SITE_HELP = (
    f"Downscale to the size at which a site shows photos, protect at that size, and save a JPEG: {', '.join(SITES)}."
)


def get_site(name: str) -> Site:
    """Look up a site case-insensitively, raising `UnknownChoiceError` if `name` is not in `SITES`."""
    if name.lower() not in SITES:
        raise UnknownChoiceError.from_choices("site", name, SITES)
    return SITES[name.lower()]
