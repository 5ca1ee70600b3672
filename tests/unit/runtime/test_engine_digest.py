import pytest

from haa_engine.runtime.engine_digest import ALL_SOURCES, ENGINE_DIRECTORY, compute_engine_digest


def test_engine_digest_depends_on_code_but_not_on_comments(tmp_path):
    def compute_digest(source):
        (tmp_path / "term.py").write_text(source)
        return compute_engine_digest.__wrapped__(("*.py",), tmp_path)

    assert compute_digest("x = 1") == compute_digest('"""Docstring."""\nx = (1)  # Comment.')
    assert compute_digest("x = 1") != compute_digest("x = -1")


@pytest.mark.parametrize("pattern", ALL_SOURCES)
def test_source_pattern_matches_files(pattern):
    assert list(ENGINE_DIRECTORY.glob(pattern))
