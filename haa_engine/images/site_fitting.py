"""Preprocessing of a photo so that a site has no reason to resize, crop, flatten or color-convert it."""

from dataclasses import replace

import numpy as np
from PIL import Image, ImageOps

from .io.color import convert_photo_to_srgb
from .photo import Padding, Photo
from .sites import Site


def fit_to_site(photo: Photo, site: Site) -> Photo:
    """Return `photo` composited on white, downscaled and padded to the limits of `site`, and converted to sRGB.

    The result's `padding` describes the white borders, so that they are reported and never perturbed.
    """
    scaled_size, canvas_size = site.compute_sizes(photo.width, photo.height)
    image = photo.to_pil()
    if photo.alpha is not None:
        image = Image.composite(image, Image.new("RGB", image.size, "white"), Image.fromarray(photo.alpha))
    image = image.resize(scaled_size, Image.Resampling.LANCZOS)
    extra_width = canvas_size[0] - image.width
    extra_height = canvas_size[1] - image.height
    left, top = extra_width // 2, extra_height // 2
    padding = Padding(left, top, extra_width - left, extra_height - top)
    canvas = ImageOps.expand(image, padding, "white")
    return convert_photo_to_srgb(replace(photo, pixels=np.asarray(canvas), alpha=None, padding=padding))
