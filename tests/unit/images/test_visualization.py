import numpy as np
import pytest

from haa_engine import Photo
from haa_engine.images.errors import ImageError, ImageErrorCode
from haa_engine.images.visualization import LINE_HEIGHT, MARGIN, PANEL_SIZE, render_comparison


def create_uniform_photo(width, height):
    return Photo(np.full((height, width, 3), 100, np.uint8))


def crop_panel(sheet, column, top=MARGIN + LINE_HEIGHT):
    left = MARGIN + column * (PANEL_SIZE + MARGIN)
    return np.asarray(sheet)[top : top + PANEL_SIZE, left : left + PANEL_SIZE]


def test_render_comparison_amplifies_change_around_gray():
    clean = create_uniform_photo(64, 64)
    perturbed_pixels = clean.pixels.copy()
    perturbed_pixels[:16] = 103
    perturbed_pixels[16:32] = 98
    sheet = render_comparison(clean, Photo(perturbed_pixels), 10)
    before, after, change = (crop_panel(sheet, column)[(0, 200, 400), 0, 0].tolist() for column in range(3))
    assert before == [100, 100, 100]
    assert after == [103, 98, 100]
    assert change == [158, 108, 128]


def test_render_comparison_shows_most_changed_region_at_full_resolution():
    clean = create_uniform_photo(3001, 2000)
    perturbed_pixels = clean.pixels.copy()
    perturbed_pixels[1800::2, 2800:] += 4
    sheet = render_comparison(clean, Photo(perturbed_pixels))
    detail = crop_panel(sheet, 2, sheet.height - MARGIN - PANEL_SIZE)
    assert (detail == 128 + 4 * 8).sum() == (perturbed_pixels != clean.pixels).sum()


def test_render_comparison_rejects_different_sizes():
    with pytest.raises(ImageError) as raised:
        render_comparison(create_uniform_photo(64, 64), create_uniform_photo(128, 128))
    assert raised.value.code is ImageErrorCode.SIZE_MISMATCH
