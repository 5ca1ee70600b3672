import pytest

from haa_engine.experiments.dataset import find_people
from haa_engine.experiments.errors import DatasetError

from support.experiments import write_people


@pytest.mark.parametrize(
    ("layout", "reference_count"),
    [(("set_B", "set_A", "set_C"), 2), (("", ""), 1), (("photos",), 4)],
    ids=["anti-dreambooth", "flat", "no reference"],
)
def test_find_people_splits_layout(tmp_path, layout, reference_count):
    (tmp_path / "__MACOSX").mkdir()
    (person,) = find_people(write_people(tmp_path, 1, layout))
    assert len(person.photos) == 4
    assert len(person.reference) == reference_count


def test_find_people_rejects_directory_without_subdirectories(tmp_path):
    with pytest.raises(DatasetError):
        find_people(tmp_path)
