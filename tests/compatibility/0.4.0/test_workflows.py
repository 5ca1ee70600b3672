"""Workflows stored by release 0.4.0."""

from haa_engine import preset

from support import node_scenarios
from support.graphs import Graph, get_stored_workflow_path
from support.methods import STANDARD_0_3_0_SETTINGS

RELEASE = "0.4.0"


def test_workflow_values_fit_widgets(host):
    node_scenarios.assert_values_fit_widgets(host, get_stored_workflow_path(RELEASE, "protect_advanced"))


def test_protect_advanced_keeps_its_terms(host, host_album_directory, models):
    method = preset(terms=preset("frozen", **STANDARD_0_3_0_SETTINGS).terms)
    graph = Graph.from_stored_workflow(host, RELEASE, "protect_advanced")
    node_scenarios.assert_saves_engine_output(graph, host_album_directory, method, models)
