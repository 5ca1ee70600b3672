"""Workflows stored by release 0.3.0."""

import json
from pathlib import Path

import pytest

from haa_engine import preset

from support import node_scenarios
from support.graphs import Graph
from support.methods import STANDARD_0_3_0_SETTINGS

RELEASE = "0.3.0"
FIXTURE_DIRECTORY = Path(__file__).parent
ATTACK_WIDGET_DEFAULTS = json.loads((FIXTURE_DIRECTORY / "attack_widget_defaults.json").read_bytes())


def choose_other_value(name, default):
    """Return a valid value of the setting `name` that differs from `default`."""
    if isinstance(default, bool):
        return not default
    if isinstance(default, str):
        return default * 2
    if isinstance(default, float) and name != "budget_levels":
        return 0.004
    return 3 if default == 2 else 2


@pytest.mark.parametrize("path", sorted(FIXTURE_DIRECTORY.glob("workflows/*.json")), ids=lambda path: path.stem)
def test_workflow_values_fit_widgets(host, path):
    node_scenarios.assert_values_fit_widgets(host, path)


@pytest.mark.parametrize(
    ("name", "method"),
    [
        pytest.param("protect_advanced", preset("frozen", **STANDARD_0_3_0_SETTINGS), id="protect_advanced"),
        pytest.param("protect_subtle", preset("subtle"), id="protect_subtle"),
    ],
)
def test_workflow_saves_engine_output(host, host_album_directory, models, name, method):
    graph = Graph.from_stored_workflow(host, RELEASE, name)
    node_scenarios.assert_saves_engine_output(graph, host_album_directory, method, models)


def test_stress_test_reports_verdict_and_visibility(host, host_album_directory):
    graph = Graph.from_stored_workflow(host, RELEASE, "stress_test")
    node_scenarios.assert_stress_test_reports(node_scenarios.prepare_stress_test(graph, host_album_directory))


@pytest.mark.parametrize("host", ["stand-in"], indirect=True)
def test_legacy_attack_passes_every_widget_to_method(host):
    values = Graph.from_stored_workflow(host, RELEASE, "protect_advanced").get_inputs("HAAAttack")
    assert [name for name in values if name in ATTACK_WIDGET_DEFAULTS] == list(ATTACK_WIDGET_DEFAULTS)
    for name, default in ATTACK_WIDGET_DEFAULTS.items():
        value = choose_other_value(name, default)
        assert host.node_classes["HAAAttack"].build_method(values | {name: value}).get_setting(name) == value
