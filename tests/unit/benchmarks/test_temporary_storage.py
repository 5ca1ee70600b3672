from temporary_storage import redirect_storage

from haa_engine.storage.registry import STORES


def test_redirect_storage_moves_every_store_and_restores_it(tmp_path):
    original_directories = [store.get_directory() for store in STORES]
    with redirect_storage(tmp_path):
        assert all(store.get_directory().is_relative_to(tmp_path) for store in STORES)
    assert [store.get_directory() for store in STORES] == original_directories
