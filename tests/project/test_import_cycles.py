"""import-linter orders the engine's packages. These tests cover the files within them, and the nodes."""

from graphlib import CycleError, TopologicalSorter

import pytest

from support.paths import PROJECT_ROOT
from support.source_index import list_relative_imports


def find_import_cycle(paths):
    graph = {path: {file for _, file, _ in list_relative_imports(path)} for path in paths}
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        return error.args[1]
    return None


def test_engine_and_nodes_have_no_import_cycle():
    paths = [
        PROJECT_ROOT / "__init__.py",
        *PROJECT_ROOT.glob("haa_engine/**/*.py"),
        *PROJECT_ROOT.glob("nodes/**/*.py"),
    ]
    assert find_import_cycle(paths) is None


@pytest.mark.parametrize(
    "source",
    ["from . import first", "if TYPE_CHECKING:\n    from .first import A", "def load():\n    from .first import A"],
    ids=["module", "type-checking", "function"],
)
def test_find_import_cycle_detects_cycle(tmp_path, source):
    (tmp_path / "first.py").write_text("from .second import B")
    (tmp_path / "second.py").write_text(source)
    assert set(find_import_cycle(tmp_path.glob("*.py"))) == {tmp_path / "first.py", tmp_path / "second.py"}
