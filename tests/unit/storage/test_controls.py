import os

import pytest

from haa_engine.storage.controls import (
    MAX_CONTROL_COUNT,
    get_control_path,
    load_control,
    mark_control_used,
    save_control,
)
from haa_engine.storage.registry import CONTROLS

pytestmark = pytest.mark.usefixtures("isolated_storage")


def test_save_control_evicts_least_recently_used():
    for index in range(MAX_CONTROL_COUNT):
        save_control(str(index), b"old")
        os.utime(get_control_path(str(index)), (1_000_000_000 + index,) * 2)
    mark_control_used("0")

    save_control("new", b"new")

    assert len(list(CONTROLS.get_directory().iterdir())) == MAX_CONTROL_COUNT
    assert [load_control(key) for key in ("0", "1", "new")] == [b"old", None, b"new"]


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")
def test_control_is_readable_by_owner_only():
    save_control("key", b"content")
    assert {path.stat().st_mode & 0o077 for path in (CONTROLS.get_directory(), get_control_path("key"))} == {0}
