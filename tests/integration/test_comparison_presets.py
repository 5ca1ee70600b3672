"""The published baselines, and the paper's ablations and controls."""

import numpy as np
import pytest

from haa_engine import preset, protect_photos
from haa_engine.protection.marks import ProtectionWarning, WarningKind
from haa_engine.protection.presets import COMPARISON_PRESETS

from support import tiny

CONTROL_PRESETS = ("noise", "random-reward")


@pytest.mark.parametrize("name", COMPARISON_PRESETS)
def test_preset_reaches_budget_and_only_controls_have_disclaimer(models, name):
    method = preset(
        name, steps=7, surrogate_class_images=0, min_timestep=0, max_timestep=150, budget_levels=9, step_fraction=0.5
    )
    (result,) = protect_photos([tiny.create_photo()], method, models)
    assert result.largest_change_levels == 9
    if name in CONTROL_PRESETS:
        assert result.warnings == [ProtectionWarning(WarningKind.CONTROL)]
        assert result.disclaimer in result.summary()
    else:
        assert result.disclaimer is None


def test_noise_control_is_random_signs(models):
    photo = tiny.create_photo().with_pixels(np.full((64, 64, 3), (100, 110, 120), np.uint8))
    (result,) = protect_photos([photo], preset("noise", budget_levels=5), models)
    change = result.photo.pixels.astype(int) - photo.pixels
    assert (np.abs(change) == 5).mean() > 0.99
    assert abs(change.mean()) < 0.2
