"""Workflows stored by release 0.1.0."""

import pytest

from haa_engine import preset

from support import node_scenarios
from support.graphs import Graph, get_stored_workflow_path

RELEASE = "0.1.0"


@pytest.mark.parametrize("name", ["protect_advanced", "protect_then_verify"])
def test_workflow_values_fit_widgets(host, name):
    node_scenarios.assert_values_fit_widgets(host, get_stored_workflow_path(RELEASE, name))


def test_protect_advanced_runs_paper_method(host, host_album_directory, models):
    graph = Graph.from_stored_workflow(host, RELEASE, "protect_advanced")
    node_scenarios.assert_saves_engine_output(graph, host_album_directory, preset("paper"), models)


def test_protect_then_verify_keeps_its_edits(host, host_album_directory):
    graph = Graph.from_stored_workflow(host, RELEASE, "protect_then_verify")
    node_scenarios.assert_verification_reports(graph, host_album_directory, ["face-crop:1.4"])
