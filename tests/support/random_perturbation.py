"""A substitute for a protection, in tests that need only a bounded change of the pixels."""

import numpy as np

from haa_engine import find_photos, read_photos, save_photos


def perturb_randomly(photo, levels=8):
    """Return `photo` with each value moved by +-`levels`. The signs depend only on the photo's shape."""
    perturbation = np.random.default_rng(0).choice([-levels, levels], photo.pixels.shape)
    return photo.with_pixels((photo.pixels + perturbation).clip(0, 255).astype(np.uint8))


def write_noisy_copies(source_directory, output_directory):
    """Save every image of `source_directory` with +-1 level of noise, which protects nothing. Returns the directory."""
    photos = read_photos(find_photos([source_directory]).files)
    save_photos([perturb_randomly(photo, 1) for photo in photos], output_directory)
    return output_directory
