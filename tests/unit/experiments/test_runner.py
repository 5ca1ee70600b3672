import pytest

from haa_engine import read_photo
from haa_engine.experiments.config import read_experiment
from haa_engine.experiments.dataset import find_people
from haa_engine.experiments.runner import ExperimentRunner
from haa_engine.runtime.errors import FileFormatError
from haa_engine.runtime.progress import ignore_progress
from haa_engine.storage.errors import AlreadyProtectedError
from haa_engine.storage.lineage import record_lineage

from support.experiments import write_people, write_yaml
from support.loops import CPU

BASE_ROW = {"method": "standard", "settings": {"budget_levels": 8}}


@pytest.fixture
def create_cells(models, tmp_path):
    def create_runner_and_cells(*rows):
        experiment = read_experiment(str(write_yaml(tmp_path / "own.yaml", {"rows": list(rows)})))
        runner = ExperimentRunner(experiment, models, None, tmp_path / "out", CPU, ignore_progress)
        return runner, runner.list_cells(find_people(write_people(tmp_path / "people", 1)))

    return create_runner_and_cells


@pytest.mark.parametrize(
    ("overrides", "shares_protection", "shares_record"),
    [
        ({"name": "other", "x": 3}, True, True),
        ({"settings": {}}, True, True),  # The preset's own budget is the integer 8.
        ({"edits": ["jpeg"]}, True, False),
        ({"attack": "lora"}, True, False),
        ({"recipe": {"steps": 2}}, True, False),
        ({"prompts": ["sks person"]}, True, False),
        ({"before": ["blur"]}, False, False),
        ({"settings": {"budget_levels": 9}}, False, False),
        ({"settings": {"identity_weight": 1}}, False, False),
    ],
    ids=str,
)
def test_cache_keys_depend_on_exactly_their_inputs(create_cells, overrides, shares_protection, shares_record):
    runner, (base, other, *_) = create_cells(BASE_ROW, BASE_ROW | overrides)
    assert (runner.get_protected_directory(base) == runner.get_protected_directory(other)) is shares_protection
    assert (runner.get_record_path(base) == runner.get_record_path(other)) is shares_record


def test_cache_keys_depend_on_seed(create_cells):
    runner, cells = create_cells(BASE_ROW)
    assert len({runner.get_protected_directory(cell) for cell in cells}) == 3
    assert len({runner.get_record_path(cell) for cell in cells}) == 3


def test_run_cell_names_damaged_record(create_cells):
    runner, (cell, *_) = create_cells(BASE_ROW)
    path = runner.get_record_path(cell)
    path.parent.mkdir(parents=True)
    path.write_text('{"prompts": 3}')
    with pytest.raises(FileFormatError, match=path.name):
        runner.run_cell(cell)


def test_run_cell_rejects_already_protected_photo(create_cells, isolated_storage):
    runner, (cell, *_) = create_cells(BASE_ROW)
    record_lineage(read_photo(cell.person.photos[0]).digest, "original.png")
    with pytest.raises(AlreadyProtectedError):
        runner.run_cell(cell)
