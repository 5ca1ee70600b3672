"""Non-differentiable transforms that model uploading a photo, or an attacker's attempt to remove its perturbation.

Each function takes uint8 `pixels` of shape (height, width, 3), leaves them unmodified, and returns the same kind of
array. Lengths are in pixels.
"""

import io

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageFilter
from PIL.JpegImagePlugin import JpegImageFile

from .geometry import Box
from .photo import MIN_SIDE, Pixels, validate_size

MAX_RESIZE_FACTOR = 4
UPLOAD_JPEG_QUALITY = 75
BILATERAL_DIAMETER = 9
BILATERAL_SPATIAL_SIGMA = 3
OCCLUSION_LEVEL = 128


def compress_jpeg(pixels: Pixels, quality: float) -> Pixels:
    """Encode and decode as JPEG, with `quality` in [1, 100]."""
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, "JPEG", quality=round(quality))
    buffer.seek(0)
    return np.asarray(JpegImageFile(buffer))  # Image.open would apply Pillow's lower size limit.


def simulate_upload(pixels: Pixels, max_width: float) -> Pixels:
    """Downscale to at most `max_width` and compress as JPEG, as a social network does."""
    height, width, _ = pixels.shape
    if width > max_width:
        size = round(max_width), max(MIN_SIDE, round(height * max_width / width))
        pixels = np.asarray(Image.fromarray(pixels).resize(size, Image.Resampling.LANCZOS))
    return compress_jpeg(pixels, UPLOAD_JPEG_QUALITY)


def resize_pixels(pixels: Pixels, amount: float) -> Pixels:
    """Resize bicubically. `amount` is a scale factor up to `MAX_RESIZE_FACTOR`, and above that the new short side.

    Raises:
        ImageError: If the new size is out of range.
    """
    image = Image.fromarray(pixels)
    factor = amount if amount <= MAX_RESIZE_FACTOR else amount / min(image.size)
    size = round(image.width * factor), round(image.height * factor)
    validate_size("The resized photo", *size)
    return np.asarray(image.resize(size, Image.Resampling.BICUBIC))


def crop_off_center(pixels: Pixels, kept_fraction: float) -> Pixels:
    """Keep `kept_fraction` of each side. The crop is off center, so the latent grid is shifted as well as scaled."""
    height, width, _ = pixels.shape
    left = 0.5 * (1 - kept_fraction) * width
    top = 0.3 * (1 - kept_fraction) * height
    return crop_to_box(pixels, Box(left, top, left + kept_fraction * width, top + kept_fraction * height))


def crop_to_box(pixels: Pixels, box: Box) -> Pixels:
    """Crop to `box`, rounded to whole pixels and enlarged to at least `MIN_SIDE` per side."""
    height, width, _ = pixels.shape
    crop_width = max(round(box.width), MIN_SIDE)
    crop_height = max(round(box.height), MIN_SIDE)
    left = min(round(box.left), width - crop_width)
    top = min(round(box.top), height - crop_height)
    return pixels[top : top + crop_height, left : left + crop_width]


def flip_horizontally(pixels: Pixels) -> Pixels:
    """Mirror left and right."""
    return np.ascontiguousarray(pixels[:, ::-1])


def rotate_pixels(pixels: Pixels, degrees: float) -> Pixels:
    """Rotate counterclockwise about the center. The size is unchanged, and uncovered corners are black."""
    return np.asarray(Image.fromarray(pixels).rotate(degrees, Image.Resampling.BICUBIC))


def add_gaussian_noise(pixels: Pixels, sigma_fraction: float, generator: np.random.Generator) -> Pixels:
    """Add noise with a standard deviation of 255 * `sigma_fraction` levels."""
    noisy = generator.standard_normal(pixels.shape, np.float32) * (255 * sigma_fraction) + pixels
    return noisy.round().clip(0, 255).astype(np.uint8)


def add_salt_and_pepper_noise(pixels: Pixels, probability: float, generator: np.random.Generator) -> Pixels:
    """Replace each pixel with `probability`, by black or white with equal odds."""
    samples = generator.random((*pixels.shape[:2], 1), np.float32)
    replacements = np.where(samples < probability / 2, np.uint8(255), np.uint8(0))
    return np.where(samples < probability, replacements, pixels)


def blur_gaussian(pixels: Pixels, sigma: float) -> Pixels:
    """Apply a Gaussian blur with the standard deviation `sigma`."""
    return np.asarray(Image.fromarray(pixels).filter(ImageFilter.GaussianBlur(sigma)))


def blur_defocus(pixels: Pixels, radius: float) -> Pixels:
    """Average over a disk of `radius`."""
    offsets = np.arange(-round(radius), round(radius) + 1)
    return _apply_mean_filter(pixels, np.hypot(offsets[:, None], offsets) <= radius)


def blur_motion(pixels: Pixels, length: float) -> Pixels:
    """Average over a horizontal line of `length`."""
    return _apply_mean_filter(pixels, np.ones((1, round(length)), bool))


def apply_bilateral_filter(pixels: Pixels, range_sigma_levels: float) -> Pixels:
    """Smooth differences of up to about `range_sigma_levels`, and preserve stronger edges."""
    import cv2

    filtered = cv2.bilateralFilter(
        np.ascontiguousarray(pixels), BILATERAL_DIAMETER, range_sigma_levels, BILATERAL_SPATIAL_SIGMA
    )
    return np.asarray(filtered, np.uint8)


def occlude_face(pixels: Pixels, face_box: Box, height_fraction: float) -> Pixels:
    """Fill the bottom `height_fraction` of `face_box` with gray."""
    rows = slice(round(face_box.bottom - height_fraction * face_box.height), round(face_box.bottom))
    columns = slice(round(face_box.left), round(face_box.right))
    occluded = pixels.copy()
    occluded[rows, columns] = OCCLUSION_LEVEL
    return occluded


def _apply_mean_filter(pixels: Pixels, footprint: NDArray[np.bool_]) -> Pixels:
    import cv2

    return np.asarray(cv2.filter2D(np.ascontiguousarray(pixels), -1, footprint / footprint.sum()), np.uint8)
