import errno
import pickle

import pytest

from haa_engine.runtime.errors import (
    DiskFullError,
    FileFormatError,
    InsufficientMemoryError,
    MemoryKind,
    PhotoError,
    UnknownChoiceError,
    attribute_errors_to_photo,
    translate_out_of_ram,
    wrap_errors,
)


def test_error_survives_pickling():
    error = UnknownChoiceError.from_choices("site", "y", ["x"])
    restored = pickle.loads(pickle.dumps(error))
    assert (type(restored), str(restored), restored.details) == (UnknownChoiceError, str(error), error.details)


def test_wrap_errors_keeps_first_line_of_cause():
    with pytest.raises(FileFormatError) as raised, wrap_errors("context", FileFormatError):
        raise ValueError("first\nsecond")
    assert str(raised.value) == "context: first"


def test_wrap_errors_leaves_out_of_ram_to_translate_out_of_ram():
    with pytest.raises(InsufficientMemoryError) as raised, translate_out_of_ram(), wrap_errors("context"):
        raise MemoryError
    assert raised.value.code is MemoryKind.RAM


def test_attribute_errors_to_photo_keeps_details():
    with pytest.raises(PhotoError) as raised, attribute_errors_to_photo():
        raise FileFormatError("message", path="a.png")
    assert raised.value.details == {"path": "a.png"}


@pytest.mark.parametrize("error_number", [errno.ENOSPC, errno.EDQUOT])
def test_attribute_errors_to_photo_propagates_full_disk(error_number):
    with pytest.raises(DiskFullError), attribute_errors_to_photo(), wrap_errors("context", FileFormatError):
        raise OSError(error_number, "full")
