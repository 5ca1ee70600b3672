"""The templates of release 0.5.0, as workflows that a user has stored."""

from pathlib import Path

import pytest

from support.graphs import FAST_SETTINGS, Graph
from support.node_scenarios import assert_values_fit_widgets, prepare_stress_test

RELEASE = "0.5.0"
WORKFLOW_PATHS = sorted(Path(__file__).parent.glob("workflows/*.json"))

pytestmark = pytest.mark.parametrize("path", WORKFLOW_PATHS, ids=lambda path: path.stem)


def test_workflow_values_fit_widgets(host, path):
    assert_values_fit_widgets(host, path)


def test_workflow_runs(host, host_album_directory, path):
    (host_album_directory / "wall.jpg").unlink()  # The preset "quick" rejects a photo with no face.
    graph = Graph.from_stored_workflow(host, RELEASE, path.stem)
    if path.stem == "stress_test":
        prepare_stress_test(graph, host_album_directory)
    else:
        graph.set_widgets(folder=host_album_directory.name, output_folder=host_album_directory.name, **FAST_SETTINGS)
    result = graph.run()
    assert result.error is None
    assert result.summaries
