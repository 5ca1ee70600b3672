from pathlib import Path

import pytest

from haa_engine.models.catalog.entries import get_entry
from haa_engine.models.catalog.summary import summarize_downloads


def test_summarize_downloads_counts_each_missing_file_once():
    sd, sdxl, dino = map(get_entry, ("sd", "sdxl", "dino"))
    summary = summarize_downloads([sd, Path("on_disk.onnx"), dino, sd, sdxl])
    assert summary.total_bytes == sd.size + sdxl.size + dino.size
    assert summary.files_by_licence == {"MIT": [sd.file, sdxl.file], "Apache-2.0": [dino.file]}
    assert len(summary.format_lines()) == 3


@pytest.mark.parametrize(
    ("names", "expected"),
    [(["dino"], "88.2 MB"), (["sd15", "clip-merges"], "at least 2.1 GB"), (["facescore"], "size unknown")],
)
def test_format_total(names, expected):
    assert summarize_downloads(map(get_entry, names)).format_total() == expected


def test_format_lines_is_empty_without_missing_files():
    assert summarize_downloads([Path("on_disk.onnx")]).format_lines() == []
