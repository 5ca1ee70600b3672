import sys

from haa_engine import Method, term
from haa_engine.experiments.term_files import import_term_files

from support.experiments import isolate_term_imports, write_term_file


@isolate_term_imports()
def test_key_is_that_of_loaded_code_after_file_changes(tmp_path):
    import_term_files([write_term_file(tmp_path / "terms.py")])
    key = Method(terms=[term("shift")]).serialize()
    write_term_file(tmp_path / "terms.py", factor=2)
    assert Method(terms=[term("shift")]).serialize() == key


@isolate_term_imports()
def test_key_changes_with_imported_helper(tmp_path):
    def serialize_term(helper_source):
        (tmp_path / "term_helper.py").write_text(helper_source)
        import_term_files([write_term_file(tmp_path / "terms.py", header="from term_helper import scale")])
        del sys.modules["term_helper"]
        return Method(terms=[term("shift")]).serialize()

    assert serialize_term("def scale(): 1") == serialize_term("def scale(): 1") != serialize_term("def scale(): 22")
