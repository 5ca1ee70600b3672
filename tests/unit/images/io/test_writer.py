import struct

import numpy as np
import pytest
from PIL import ExifTags, Image, PngImagePlugin

from haa_engine import Photo, Provenance, read_photo, save_photo, save_photos
from haa_engine.images.errors import ImageError, ImageErrorCode
from haa_engine.images.io.icc import anonymize_profile
from haa_engine.storage.lineage import ProtectionStrength, record_lineage

from support.image_files import COLUMN_INDICES, FULL_RANGE_PIXELS, PIXELS, ROW_INDICES, SRGB_PROFILE


def list_png_chunk_types(path):
    content = path.read_bytes()
    offset = 8
    chunk_types = set()
    while offset < len(content):
        length, chunk_type = struct.unpack_from(">I4s", content, offset)
        chunk_types.add(chunk_type.decode())
        offset += 12 + length
    return chunk_types


def test_save_photo_writes_grayscale_unless_profile_is_rgb(tmp_path):
    gray_pixels = FULL_RANGE_PIXELS[..., :1].repeat(3, 2)
    assert Image.open(save_photo(Photo(gray_pixels), tmp_path)).mode == "L"
    profile = anonymize_profile(SRGB_PROFILE)
    image = Image.open(save_photo(Photo(gray_pixels, icc_profile=profile), tmp_path))
    assert (image.mode, image.info["icc_profile"]) == ("RGB", profile)


def test_save_photo_writes_only_pixels_alpha_and_profile(tmp_path):
    alpha = np.where(ROW_INDICES > 10, COLUMN_INDICES * 4, 0).astype(np.uint8)
    exif = Image.Exif()
    exif[ExifTags.Base.Make] = "secret camera"
    png_info = PngImagePlugin.PngInfo()
    png_info.add_text("workflow", "secret graph")
    first_frame = Image.fromarray(np.dstack([FULL_RANGE_PIXELS, alpha]))
    second_frame = Image.fromarray(np.dstack([255 - FULL_RANGE_PIXELS, alpha]))
    metadata = {"exif": exif, "pnginfo": png_info, "icc_profile": SRGB_PROFILE}
    first_frame.save(tmp_path / "a.png", save_all=True, append_images=[second_frame], **metadata)

    path = save_photo(read_photo(tmp_path / "a.png"), tmp_path / "out")

    saved_pixels = np.asarray(Image.open(path))
    assert list_png_chunk_types(path) == {"IHDR", "iCCP", "IDAT", "IEND"}
    assert (saved_pixels[..., 3] == alpha).all()
    assert (saved_pixels[alpha > 0][:, :3] == FULL_RANGE_PIXELS[alpha > 0]).all()
    assert not saved_pixels[alpha == 0].any()


def test_save_photo_never_overwrites(tmp_path):
    (tmp_path / "a.png").write_bytes(b"earlier")
    paths = [save_photo(Photo(PIXELS, name), tmp_path) for name in ("a.jpg", "a.png")]
    assert [path.name for path in paths] == ["a-2.png", "a-3.png"]
    assert (tmp_path / "a.png").read_bytes() == b"earlier"


@pytest.mark.parametrize("name", ["../../up.jpg", "/etc/up.jpg", "..\\up.jpg", "写真 ü.v2.JPG", "é" * 127, ""])
def test_save_photo_stays_in_output_directory(tmp_path, name):
    assert [save_photo(Photo(PIXELS, name), tmp_path)] == list(tmp_path.iterdir())


def test_save_photo_leaves_no_file_when_encoding_fails(tmp_path, monkeypatch):
    cause = OSError("No space left on device")

    def fail_midway(self, file, *arguments, **options):
        file.write(b"half")
        raise cause

    monkeypatch.setattr(Image.Image, "save", fail_midway)
    with pytest.raises(ImageError) as raised:
        save_photo(Photo(PIXELS), tmp_path)
    assert raised.value.code is ImageErrorCode.ENCODING_FAILED
    assert str(cause) in str(raised.value)
    assert not list(tmp_path.iterdir())


def test_save_photo_rejects_transparency_in_jpeg(tmp_path):
    photo = Photo(PIXELS, alpha=np.full(PIXELS.shape[:2], 254, np.uint8))
    with pytest.raises(ImageError) as raised:
        save_photo(photo, tmp_path, "jpeg")
    assert raised.value.code is ImageErrorCode.ALPHA_UNSUPPORTED


def test_save_photos_writes_nothing_if_one_photo_is_weak(tmp_path):
    weak_photo = Photo(PIXELS, "weak", provenance=Provenance(weakness="face 2 is still recognised"))
    photos = [Photo(FULL_RANGE_PIXELS, "sound"), weak_photo]
    with pytest.raises(ImageError) as raised:
        save_photos(photos, tmp_path)
    assert (raised.value.code, raised.value.details["photos"]) == (ImageErrorCode.TOO_WEAK, ["weak"])
    assert weak_photo.provenance.weakness in str(raised.value)
    assert not list(tmp_path.iterdir())
    assert len(save_photos(photos, tmp_path, keep_weak=True)) == 2


@pytest.mark.parametrize("file_format", ["png", "jpeg"])
def test_weak_photo_stays_weak_when_read_back(tmp_path, isolated_storage, file_format):
    photo = Photo(PIXELS)
    record_lineage(photo.digest, "original.png", ProtectionStrength.WEAK)
    saved_photo = read_photo(save_photo(photo, tmp_path / "private", file_format, keep_weak=True))
    with pytest.raises(ImageError) as raised:
        save_photo(saved_photo, tmp_path / "out")
    assert raised.value.code is ImageErrorCode.TOO_WEAK
