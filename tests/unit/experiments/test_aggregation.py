import pytest

from haa_engine import read_photos
from haa_engine.evaluation.judges import DlibJudge
from haa_engine.evaluation.measurement import Measurement
from haa_engine.evaluation.metrics import MetricSuite
from haa_engine.experiments.aggregation import EXTRA_COLUMNS, STANDARD_COLUMNS, TableRow
from haa_engine.experiments.records import CellRecord, CellResult
from haa_engine.runtime.progress import ignore_progress

from support import tiny
from support.loops import CPU


def create_table_row(measurement):
    return TableRow(None, "prompt", [CellResult("person", 0, CellRecord(prompts={"prompt": measurement}))])


def test_estimate_metric_is_none_for_every_unmeasured_column():
    table_row = create_table_row(Measurement([]))
    for columns in (STANDARD_COLUMNS, *EXTRA_COLUMNS.values()):
        assert [table_row.estimate_metric(metric) for metric in columns] == [None] * len(columns)


def test_dlib_match_rate_counts_image_without_face_as_unmatched():
    table_row = create_table_row(Measurement([0.5] * 4, by_judge={"dlib": [0.6, 0.5, 0.1, None]}))
    assert table_row.estimate_metric("dlib_matched").value == 0.5
    assert table_row.estimate_metric("dlib_distance").value == pytest.approx(0.6)


def test_dlib_judge_matches_only_same_person(miniature_models, miniature_directory):
    pytest.importorskip("dlib", reason="requires the extra benchmarks")
    photos = read_photos(sorted(miniature_directory.glob("people/P001/*/*.png")))
    other_person = read_photos([miniature_directory / "people/P005/photos/studio_portrait.png"])
    metric_suite = MetricSuite(miniature_models, photos[4:], CPU, ignore_progress, [DlibJudge()])
    measurement = metric_suite.measure_images([*photos[:2], *other_person, tiny.create_photo(face=False)], ["prompt"])
    assert create_table_row(measurement).estimate_metric("dlib_matched").value == 0.5
