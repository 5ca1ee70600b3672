import shutil
from pathlib import Path

import pytest

from haa_engine.storage import registry
from haa_engine.storage.album_records import save_album_record
from haa_engine.storage.class_images import save_class_image
from haa_engine.storage.controls import save_control
from haa_engine.storage.history import record_protection
from haa_engine.storage.personal_data import delete_personal_data, list_personal_data
from haa_engine.storage.private_files import register_private_path, write_private_file

from support.albums import create_album_record, list_files

pytestmark = pytest.mark.usefixtures("isolated_storage")


def test_every_store_is_registered():
    assert {value for value in vars(registry).values() if isinstance(value, registry.Store)} == set(registry.STORES)


def test_personal_data_covers_every_store_and_deletes_it(tmp_path, isolated_storage):
    save_album_record(create_album_record())
    record_protection(["photo"], ["original"], [])
    save_control("key", b"images")
    save_class_image("key", 0, b"png")
    report_path = write_private_file(tmp_path, "report", ".html", b"faces")

    items = list_personal_data()

    assert {item.path for item in items} == {report_path, *(store.get_directory() for store in registry.STORES)}
    assert items[-1].path == registry.PRIVATE_PATHS.get_directory()
    for item in items:
        item.delete()
    assert list_files(isolated_storage) == list_files(tmp_path) == []


def test_user_directory_cannot_be_registered_for_deletion(tmp_path):
    with pytest.raises(ValueError, match="haa_uploads"):
        register_private_path(tmp_path)
    assert list_personal_data() == []


def test_list_personal_data_logs_unreadable_registration(caplog):
    path = registry.PRIVATE_PATHS.create_directory() / "corrupt"
    path.write_bytes(b"no path")
    assert [item.path for item in list_personal_data()] == [path.parent]
    assert str(path) in caplog.text


@pytest.mark.parametrize("leaves_mount_point", [False, True], ids=["directory_missing", "empty_mount_point"])
def test_file_on_unplugged_disk_is_named_and_deleted_later(tmp_path, leaves_mount_point):
    disk = tmp_path / "disk"
    report_path = write_private_file(disk, "report", ".html", b"faces")
    unplugged_disk = disk.rename(tmp_path / "unplugged")
    if leaves_mount_point:
        disk.mkdir()

    (message,) = delete_personal_data(list_personal_data()).remaining

    assert str(report_path) in message
    assert [item.path for item in list_personal_data()] == [report_path]
    if leaves_mount_point:
        disk.rmdir()
    unplugged_disk.rename(disk)
    assert delete_personal_data(list_personal_data()).remaining == []
    assert (list_files(tmp_path), list_personal_data()) == ([], [])


def test_unreachable_file_can_be_abandoned(tmp_path):
    write_private_file(tmp_path / "deleted", "report", ".html", b"faces")
    shutil.rmtree(tmp_path / "deleted")
    assert delete_personal_data(list_personal_data(), abandon_unreachable=True).remaining == []
    assert list_personal_data() == []


def test_failed_deletion_stays_registered_and_others_continue(tmp_path, monkeypatch):
    locked_path, _ = (write_private_file(tmp_path, stem, ".html", b"faces") for stem in ("a", "b"))
    unlink = Path.unlink

    def unlink_unless_locked(path, **options):
        if path == locked_path:
            raise PermissionError
        unlink(path, **options)

    monkeypatch.setattr(Path, "unlink", unlink_unless_locked)
    assert len(delete_personal_data(list_personal_data()).remaining) == 1
    assert list_files(tmp_path) == ["a.html"]
    assert locked_path in [item.path for item in list_personal_data()]
