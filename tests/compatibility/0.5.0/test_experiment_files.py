"""An experiment and a setup file of release 0.5.0. `as_read.json` holds what that release made of them."""

import json
from pathlib import Path

from haa_engine import preset
from haa_engine.experiments.config import read_experiment
from haa_engine.protection.presets import PRESETS

from support.methods import STANDARD_0_5_0_SETTINGS

DIRECTORY = Path(__file__).with_name("experiments")
LATER_SETTINGS = [
    ("posting", False),
    ("target_similarity", -1),
    ("concentration", 0),
    ("smooth_gradient", False),
    ("overshoot", 0),
    ("antithetic", False),
]


def drop_later_settings(value):
    """Remove the settings that later releases added, if they have the value that disables them."""
    if isinstance(value, list):
        return [drop_later_settings(element) for element in value]
    if isinstance(value, dict):
        return {key: drop_later_settings(item) for key, item in value.items() if (key, item) not in LATER_SETTINGS}
    return value


def test_read_experiment_keeps_every_value(monkeypatch):
    monkeypatch.setitem(PRESETS, "standard", preset("frozen", **STANDARD_0_5_0_SETTINGS))
    experiment = read_experiment(str(DIRECTORY / "every_key.yaml"), DIRECTORY / "setup.yaml")
    expected = json.loads((DIRECTORY / "as_read.json").read_bytes())
    actual = {name: getattr(experiment, name) for name in expected}
    actual["rows"] = [row.serialize() for row in experiment.rows]
    assert drop_later_settings(json.loads(json.dumps(actual))) == expected
