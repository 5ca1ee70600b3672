"""The presets' first gradients, as release 0.3.0 computed them."""

import json
from pathlib import Path

import pytest

from support.fingerprints import compute_first_step_fingerprint, compute_relative_error
from support.methods import STANDARD_0_3_0_SETTINGS

EXPECTED_FINGERPRINTS = json.loads(Path(__file__).with_name("gradients.json").read_bytes())


@pytest.mark.parametrize("preset_name", EXPECTED_FINGERPRINTS)
def test_preset_first_gradient_matches_recording(models, preset_name):
    if preset_name == "standard":  # The name now refers to another method.
        fingerprint = compute_first_step_fingerprint("frozen", models, **STANDARD_0_3_0_SETTINGS)
    else:
        fingerprint = compute_first_step_fingerprint(preset_name, models)
    assert compute_relative_error(fingerprint, EXPECTED_FINGERPRINTS[preset_name]) < 0.02
