import hashlib

import pytest

from haa_engine.storage.album_cache import EmbeddingEntry, load_or_compute, load_or_compute_file_sha256
from haa_engine.storage.registry import ALBUMS

pytestmark = pytest.mark.usefixtures("isolated_storage")


def load_value(value_on_miss, photo):
    entry = load_or_compute(EmbeddingEntry, lambda: EmbeddingEntry(embeddings=[[value_on_miss]]), photo=photo)
    return entry.embeddings[0][0]


def test_load_or_compute_computes_once_for_each_key():
    assert [load_value(0.1, "a"), load_value(0.2, "a"), load_value(0.3, "b")] == [0.1, 0.1, 0.3]


def test_load_or_compute_logs_and_replaces_corrupt_entry(caplog):
    load_value(0.1, "a")
    (path,) = ALBUMS.get_directory().glob("*/*")
    path.write_bytes(path.read_bytes()[:-3])
    assert [load_value(0.2, "a"), load_value(0.3, "a")] == [0.2, 0.2]
    assert str(path) in caplog.text


def test_file_sha256_follows_modification(tmp_path):
    for content in (b"first", b"second version"):
        (tmp_path / "model").write_bytes(content)
        assert load_or_compute_file_sha256(tmp_path / "model") == hashlib.sha256(content).hexdigest()
