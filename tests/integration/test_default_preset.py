"""Every term and encoder of the default preset affects the output."""

from dataclasses import replace

import pytest

from haa_engine import preset, protect_photos

from support import tiny

TERM_NAMES = ["denoising", "image_reward", "face_reward", "latent_distance", "pixel_identity"]


def compute_pixels(models, **changes):
    return protect_photos([tiny.create_photo()], preset(steps=4, **changes), models)[0].photo.pixels


@pytest.fixture(scope="module")
def two_encoder_models(models):
    return replace(models, encoders=[models.checkpoint])


@pytest.fixture(scope="module")
def default_pixels(two_encoder_models):
    return compute_pixels(two_encoder_models)


def test_default_preset_has_expected_terms():
    assert [term.name for term in preset().active_terms] == TERM_NAMES


@pytest.mark.parametrize("term_name", TERM_NAMES)
def test_output_depends_on_term(two_encoder_models, default_pixels, term_name):
    """A negligible weight keeps the random samples, so only the term's gradient can cause a difference."""
    pixels = compute_pixels(two_encoder_models, **{f"{term_name}_weight": 1e-9})
    assert (pixels != default_pixels).mean() > 0.01


def test_output_depends_on_second_encoder(two_encoder_models, default_pixels):
    assert (compute_pixels(replace(two_encoder_models, encoders=[])) != default_pixels).mean() > 0.01
