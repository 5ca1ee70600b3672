import sys

import pytest

from haa_engine import term
from haa_engine.experiments.errors import TermImportError, TermImportErrorCode
from haa_engine.experiments.term_files import import_term_files

from support.experiments import isolate_term_imports, write_term_file


@pytest.fixture(autouse=True)
def isolated_terms():
    with isolate_term_imports():
        yield


def capture_import_error(*paths):
    with pytest.raises(TermImportError) as raised:
        import_term_files(paths)
    return raised.value


def test_file_can_import_its_sibling_and_shadows_no_module(tmp_path):
    standard_module = sys.modules["random"]
    sibling_path = write_term_file(tmp_path / "sibling_terms.py", "Sibling")
    main_path = write_term_file(tmp_path / "random.py", header="import random, sibling_terms; random.seed")
    import_term_files([main_path, sibling_path, main_path])
    assert (term("shift", weight=2).weight, term("sibling").weight) == (2, 1)
    assert sys.modules["random"] is standard_module


@pytest.mark.parametrize(
    ("source", "expected_code", "line_number"),
    [
        (None, TermImportErrorCode.NOT_FOUND, None),
        (b"value = 1", TermImportErrorCode.NO_TERMS, None),
        (b"\ndef broken(", TermImportErrorCode.EXECUTION_FAILED, 2),
        (b"\xef\xbb\xbf\r\n\r\nimport absent_module", TermImportErrorCode.EXECUTION_FAILED, 3),
        (b"from haa_engine import Term\nclass Denoising(Term): ...", TermImportErrorCode.EXECUTION_FAILED, 2),
    ],
    ids=["missing", "no-term", "syntax", "import", "built-in-name"],
)
def test_invalid_file_is_named(tmp_path, source, expected_code, line_number):
    if source is not None:
        (tmp_path / "terms.py").write_bytes(source)
    error = capture_import_error(tmp_path / "terms.py")
    assert (error.code, error.details.get("line_number")) == (expected_code, line_number)
    assert "terms.py" in str(error)


def test_second_import_reloads_edited_sibling(tmp_path):
    path = write_term_file(tmp_path / "terms.py", header="from edited_sibling import FACTOR")
    for factor in (1, 22):
        (tmp_path / "edited_sibling.py").write_text(f"FACTOR = {factor}")
        import_term_files([path])
        assert factor == sys.modules[type(term("shift")).__module__].FACTOR


def test_two_files_cannot_define_one_name(tmp_path):
    error = capture_import_error(write_term_file(tmp_path / "a.py"), write_term_file(tmp_path / "b.py"))
    assert (error.code, error.details["term"]) == (TermImportErrorCode.DUPLICATE_NAME, "shift")
