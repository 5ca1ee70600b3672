import numpy as np
import pytest

from haa_engine.images.io.reader import decode_photo

from support.image_files import JPEG_APP1_MARKER, PIXELS, build_exif, build_jpeg, measure_mean_error

MISTYPED_FIELDS = {
    "ascii-resolution": [(274, 3, 1, b"\6"), (282, 2, 3, b"72")],
    "ascii-orientation": [(274, 2, 2, b"6")],
    "long-orientation": [(274, 4, 1, b"\6")],
    "undefined-orientation": [(274, 7, 1, b"\6")],
    "invalid-ifd-pointers": [(274, 3, 1, b"\6"), (34665, 2, 3, b"no"), (34853, 4, 1, b"\xff\xff")],
}


@pytest.mark.parametrize("case", MISTYPED_FIELDS)
def test_orientation_is_applied_despite_mistyped_fields(tmp_path, case):
    content = build_jpeg(JPEG_APP1_MARKER, build_exif(*MISTYPED_FIELDS[case]), np.rot90(PIXELS))
    assert measure_mean_error(decode_photo(tmp_path / "a", content)) < 1
