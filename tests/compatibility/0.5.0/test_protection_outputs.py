"""The gradients and output pixels of every preset, as release 0.5.0 computed them.

The jobs have 3 or 4 steps, and together cover EOT, several encoders, surrogate training and the finishing steps.
The tolerances are for other CPUs: without AVX, the largest errors were 0.3% (gradients) and 2.2% (pixels).
"""

import json
from pathlib import Path

import pytest

from haa_engine.protection import pipeline
from haa_engine.protection.losses.base import TargetThreat
from haa_engine.protection.strengthening import RoundKind

from support.fingerprints import compute_job_fingerprint, compute_relative_error
from support.methods import resolve_0_5_0_preset

RECORDINGS = json.loads(Path(__file__).with_name("protection_outputs.json").read_bytes())
GRADIENT_TOLERANCE = 0.02
PIXEL_TOLERANCE = 0.1  # A rounding error in a gradient near 0 reverses that pixel's sign step.


def finish_faces_as_in_0_5_0(results, method, run_round):
    """Replace the adaptive rounds with that release's single one, which had the job's own seed."""
    terms = [term for term in method.active_terms if term.threat is TargetThreat.FACE_SWAP]
    if not 0 < len(terms) < len(method.active_terms):
        return results
    method = method.but(terms=terms, steps=method.steps // 4, step_fraction=0.75 * method.step_fraction)
    return run_round(RoundKind.FACE_SWAP_TERMS, method, [0], -1)


@pytest.mark.parametrize("preset_name", RECORDINGS)
def test_preset_gradients_and_pixels_match_recording(models, isolated_storage, monkeypatch, preset_name):
    if preset_name in ("subtle", "standard", "strong", "quick"):
        monkeypatch.setattr(pipeline, "strengthen_results", finish_faces_as_in_0_5_0)
    recording = RECORDINGS[preset_name]
    current_name, changes = resolve_0_5_0_preset(preset_name, recording["changes"])
    fingerprint = compute_job_fingerprint(current_name, models, **changes)
    assert len(fingerprint["gradients"]) == len(recording["gradients"])
    for actual, expected in zip(fingerprint["gradients"], recording["gradients"], strict=True):
        assert compute_relative_error(actual, expected) < GRADIENT_TOLERANCE
    assert compute_relative_error(fingerprint["pixels"], recording["pixels"]) < PIXEL_TOLERANCE
