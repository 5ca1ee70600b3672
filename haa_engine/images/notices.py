"""Messages about the differences between a file and the `Photo` that was prepared from it."""

from collections.abc import Sequence
from itertools import groupby

from .photo import Padding, Photo


def list_notices(photo: Photo) -> list[str]:
    """Return one message for the photo's omitted pages and one for its padding, where it has them."""
    notices = []
    if photo.omitted_pages:
        notices.append(format_omitted_pages(photo.omitted_pages))
    if any(photo.padding):
        notices.append(format_padding(photo.padding))
    return notices


def format_omitted_pages(page_numbers: Sequence[int]) -> str:
    """Name the pages in `page_numbers`, which is ascending and not empty. Consecutive numbers form a range."""
    ranges = []
    for _, run in groupby(enumerate(page_numbers), lambda entry: entry[1] - entry[0]):
        first, *others = (number for _, number in run)
        ranges.append(f"{first}-{others[-1]}" if others else str(first))
    subject = "page or frame {} of the file was" if len(page_numbers) == 1 else "pages or frames {} of the file were"
    return f"{subject.format(', '.join(ranges))} left out; export each as its own file to protect it"


def format_padding(padding: Padding) -> str:
    """State where the borders of `padding` are, and how to avoid them."""
    position = "left and right" if padding.left or padding.right else "top and bottom"
    return (
        f"white borders of {max(padding)} pixels were added at the {position}, because the site does not accept "
        "this aspect ratio; crop the original to avoid them"
    )
