"""Enumeration of the pages and frames that a file holds besides its main image."""

import itertools

from PIL import ExifTags, Image, MpoImagePlugin, TiffImagePlugin

from .containers import read_png_frame_count

# The bits of a TIFF page's NewSubfileType that mark a thumbnail and a transparency mask.
TIFF_AUXILIARY_PAGE_BITS = 0b101
MPO_ENTRIES_TAG = 0xB002


def list_omitted_pages(image: Image.Image, content: bytes) -> tuple[int, ...]:
    """Return the 1-based numbers of the pages or frames other than the current one, without auxiliary images.

    Args:
        image: The open file at its main image. Its position is undefined afterwards.
        content: The bytes of the file.
    """
    main_index = image.tell()
    indices: list[int] = []
    try:
        if image.format == "PNG":  # `strip_malformed_metadata` removes the animation chunks.
            indices += range(read_png_frame_count(content))
        elif isinstance(image, TiffImagePlugin.TiffImageFile | MpoImagePlugin.MpoImageFile):
            main_layout = image.size, image.mode
            for index in itertools.count(main_index + 1):
                image.seek(index)
                if not _is_auxiliary_image(image, main_layout):
                    indices.append(index)
        else:
            indices += range(getattr(image, "n_frames", 1))
    except EOFError:
        pass
    except Exception:  # Pillow's parsers raise too many types to list. A damaged page is omitted like any other.
        indices.append(max([main_index, *indices]) + 1)
    return tuple(index + 1 for index in indices if index != main_index)


def _is_auxiliary_image(
    image: TiffImagePlugin.TiffImageFile | MpoImagePlugin.MpoImageFile, main_layout: tuple[tuple[int, int], str]
) -> bool:
    """Whether the current frame is a thumbnail, mask, gain map or depth map. `main_layout` is (size, mode)."""
    if isinstance(image, TiffImagePlugin.TiffImageFile):
        return bool(image.tag_v2.get(ExifTags.Base.NewSubfileType, 0) & TIFF_AUXILIARY_PAGE_BITS)
    # Phones give their maps the type "Undefined", and so do some programs for further photos.
    frame_type = (image.mpinfo or {})[MPO_ENTRIES_TAG][image.tell()]["Attribute"]["MPType"]
    return not frame_type.startswith("Multi-Frame") and (image.size, image.mode) != main_layout
