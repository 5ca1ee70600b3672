"""A small deterministic verification, whose report is compared with one that an earlier release wrote."""

import json

import numpy as np

from haa_engine import Edit, Sampling, recipe, verify_photos, write_report

from . import tiny


def write_and_read_report(attack, tiny_models, output_directory):
    """Verify three tiny photos against copies with uniform noise, and return the parsed report.json."""
    clean = [tiny.create_photo(seed=seed, name=f"{seed}.png") for seed in (1, 2, 3)]
    noise_levels = np.random.default_rng(0).integers(-8, 9, clean[0].pixels.shape)
    protected = [photo.with_pixels((photo.pixels + noise_levels).clip(0, 255).astype(np.uint8)) for photo in clean]
    verification = verify_photos(
        clean,
        protected,
        recipe(attack, steps=2),
        Sampling(("a photo of sks person",), samples=2, sampling_steps=2),
        tiny_models,
        edits=[Edit("blur", 1)],
        seed=2,
        device="cpu",
    )
    json_path, _ = write_report(verification, output_directory)
    return json.loads(json_path.read_bytes())
