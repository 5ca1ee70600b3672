"""Fingerprints of protection jobs: a few random projections of their gradients and of their pixel changes.

The jobs run on the demo's trained networks, so that the gradients are not dominated by rounding errors.
"""

from dataclasses import replace

import numpy as np

from haa_engine import preset, protect_photos
from haa_engine.demo.config import get_demo_models, load_sample_photos

from .loops import record_gradients


def project_randomly(arrays, dimension_count):
    """Return `[len(arrays), dimension_count]`: each flattened array times one fixed Gaussian matrix."""
    rows = np.stack([np.asarray(array).ravel() for array in arrays])
    return rows @ np.random.RandomState(0).standard_normal((rows.shape[1], dimension_count))


def compute_relative_error(actual, expected):
    return np.linalg.norm(np.ravel(actual) - np.ravel(expected)) / np.linalg.norm(expected)


def compute_first_step_fingerprint(preset_name, tiny_models, **changes):
    """Return the projections of the first step's gradients, one row for each sample photo."""
    changes |= {"steps": 1, "step_fraction": 1, "surrogate_class_images": 0, "redetect_faces": False}
    if preset_name == "simac":
        # Without these, rounding errors decide the timestep search and the feature term's gradient.
        changes |= {"max_timestep": 90, "random_start": 1}
    photos, faces = load_sample_photos()
    models = replace(get_demo_models(), protecting_recognizer=tiny_models.protecting_recognizer)
    with record_gradients() as gradients:
        protect_photos(photos, preset(preset_name, **changes), models, faces=faces, device="cpu")
    return project_randomly(gradients, 4)


def compute_job_fingerprint(preset_name, tiny_models, **changes):
    """Protect one sample photo, and return the projections of each view gradient and of the pixel change.

    A method with several encoders gets the tiny random autoencoder as its second.
    """
    method = preset(preset_name, **changes)
    photos, faces = load_sample_photos()
    models = replace(get_demo_models(), protecting_recognizer=tiny_models.protecting_recognizer)
    if len(method.needs.encoders) > 1:
        models = replace(models, encoders=[tiny_models.checkpoint])
    with record_gradients() as gradients:
        (result,) = protect_photos(photos[:1], method, models, faces=faces[:1], seed=1, device="cpu")
    change_levels = result.photo.pixels.astype(int) - photos[0].pixels
    return {
        "gradients": project_randomly(gradients, 4) if gradients else np.empty((0, 4)),
        "pixels": project_randomly([change_levels], 16)[0],
    }
