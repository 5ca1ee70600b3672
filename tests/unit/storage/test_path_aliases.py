from haa_engine.storage.path_aliases import load_path_alias, save_path_alias

TOKEN = "0" * 32


def test_path_alias_round_trips(tmp_path):
    assert load_path_alias(tmp_path, TOKEN) is None
    save_path_alias(tmp_path, TOKEN, "/photos/мои фото")
    assert load_path_alias(tmp_path, TOKEN) == "/photos/мои фото"


def test_load_path_alias_reads_unversioned_file(tmp_path):
    (tmp_path / ".paths").mkdir()
    (tmp_path / ".paths" / TOKEN).write_bytes("/photos/мои фото".encode())
    assert load_path_alias(tmp_path, TOKEN) == "/photos/мои фото"
