import numpy as np
import pytest

from haa_engine import Photo, preset
from haa_engine.images.io.icc import build_profile_from_primaries
from haa_engine.images.rotation import rotate_photo
from haa_engine.images.site_fitting import fit_to_site
from haa_engine.images.sites import SITES
from haa_engine.protection.pipeline import compute_protection

from support import tiny
from support.image_files import COLUMN_INDICES, P3_PIXELS, P3_PRIMARIES, PIXELS, measure_mean_error


def test_fit_to_site_converts_to_srgb_on_white():
    alpha = np.where(COLUMN_INDICES < 8, 0, 255).astype(np.uint8)
    photo = Photo(P3_PIXELS, alpha=alpha, icc_profile=build_profile_from_primaries(P3_PRIMARIES))
    fitted_photo = fit_to_site(photo, SITES["x"])
    assert fitted_photo.alpha is None
    assert fitted_photo.icc_profile is None
    assert measure_mean_error(fitted_photo, np.where(alpha[..., None], PIXELS, 255)) < 1


@pytest.mark.parametrize(
    ("site_name", "size", "expected_size"),
    [("instagram", (1512, 2016), (1080, 1440)), ("instagram-story", (1350, 2400), (1080, 1920))],
)
def test_phone_aspect_ratios_get_no_padding(site_name, size, expected_size):
    fitted_photo = fit_to_site(Photo(np.zeros((*size[::-1], 3), np.uint8)), SITES[site_name])
    assert (fitted_photo.width, fitted_photo.height) == expected_size
    assert not any(fitted_photo.padding)


@pytest.mark.parametrize("size", [(41, 160), (200, 40)])
@pytest.mark.parametrize("quarter_turns", range(4))
def test_padding_never_changes(size, quarter_turns):
    fitted_photo = fit_to_site(Photo(np.zeros((*size[::-1], 3), np.uint8)), SITES["instagram"])
    photo = rotate_photo(fitted_photo, quarter_turns)
    is_padding = photo.pixels[..., 0] == 255
    changed_photo = photo.with_pixels(np.full_like(photo.pixels, 9))
    assert is_padding.any()
    assert (changed_photo.pixels[..., 0] == np.where(is_padding, 255, 9)).all()
    assert ((photo.compute_opacity() == 0) == is_padding).all()


def test_protection_leaves_padding_white(models):
    photo = fit_to_site(tiny.create_photo(80, 160), SITES["instagram"])
    (result,) = compute_protection([photo], preset("noise"), models)
    is_changed = (result.photo.pixels != photo.pixels).any(axis=(0, 2))
    assert np.flatnonzero(is_changed).tolist() == list(range(photo.padding.left, photo.width - photo.padding.right))
    assert photo.padding.left > 0
