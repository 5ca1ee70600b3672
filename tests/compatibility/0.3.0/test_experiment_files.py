"""The experiment files that release 0.3.0 shipped. `methods_as_read.json` holds the settings that it read from them."""

import json
from pathlib import Path

import pytest

from haa_engine import preset
from haa_engine.experiments.config import read_experiment

from support.methods import STANDARD_0_3_0_SETTINGS

DIRECTORY = Path(__file__).with_name("experiments")
# Per experiment and row: the settings that differ from "defaults", or None for a row with no method.
RECORDED_METHODS = json.loads((DIRECTORY / "methods_as_read.json").read_bytes())


@pytest.mark.parametrize("path", sorted(DIRECTORY.glob("*.yaml")), ids=lambda path: path.stem)
def test_read_experiment_keeps_every_setting(path):
    old_standard = preset("frozen", **STANDARD_0_3_0_SETTINGS)
    for row, overrides in zip(read_experiment(str(path)).rows, RECORDED_METHODS[path.stem], strict=True):
        if overrides is None:
            assert row.method is None
            continue
        expected = RECORDED_METHODS["defaults"] | overrides
        if overrides.get("identity_weight"):  # The row names `standard`, which has changed since.
            row_settings = {name: value for name, value in expected.items() if value != getattr(old_standard, name)}
            assert row.method == preset("standard", **row_settings)
        else:
            assert {name: getattr(row.method, name) for name in expected} == expected
