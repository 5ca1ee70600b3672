import numpy as np
import pytest
from PIL import Image

from haa_engine import read_photo
from haa_engine.album.errors import NoUsablePhotosError
from haa_engine.models.errors import ModelPathError
from haa_engine.runtime.errors import (
    DeviceError,
    FileAccessError,
    HaaError,
    InvalidArgumentError,
    UnknownChoiceError,
)

from support import tiny
from support.command import build_protect_options


@pytest.fixture
def album_directory(tmp_path):
    directory = tmp_path / "мои фото"
    directory.mkdir()
    tiny.create_photo(150, 100).to_pil().save(directory / "a.JPG")
    tiny.create_photo().to_pil().save(directory / "a.png")
    tiny.create_photo(70, 301, face=False).to_pil().convert("L").save(directory / "[bold]wall.tif")
    (directory / "notes.txt").write_text("stray")
    return directory


def test_protect_mixed_directory_keeps_size_and_budget(run_cli, models, album_directory, tmp_path):
    options = ["--steps=5", "--budget=4.9", "--keep-weak", "--verbose", *build_protect_options(models)]
    result = run_cli("protect", album_directory, "--out", tmp_path / "out", *options)
    assert result.exit_code == 0
    assert "Passed over notes.txt" in result.stdout
    assert "[bold]wall.tif -> [bold]wall.png: no face" in result.stdout
    assert result.stdout.count("NO FACE") == 1
    for input_name, output_name in {"a.JPG": "a.png", "a.png": "a-2.png", "[bold]wall.tif": "[bold]wall.png"}.items():
        clean_pixels = read_photo(album_directory / input_name).pixels
        change_levels = read_photo(tmp_path / "out" / output_name).pixels.astype(int) - clean_pixels
        psnr_db = 10 * np.log10(255**2 / np.mean(change_levels**2))
        (line,) = (line for line in result.stdout.splitlines() if line.startswith(f"{input_name} -> {output_name}"))
        assert np.abs(change_levels).max() == 4
        assert f"largest change 4 levels, PSNR {psnr_db:.1f} dB" in line
    with Image.open(tmp_path / "out" / "[bold]wall.png") as grayscale_output:
        assert grayscale_output.mode == "L"


def test_protect_seed_determines_output_bytes(run_cli, models, album_directory, tmp_path):
    outputs = []
    for index, seed in enumerate((5, 5, 6)):
        options = ["--steps=2", "--keep-weak", "--device=cpu", f"--seed={seed}", *build_protect_options(models)]
        run_cli("protect", album_directory / "a.JPG", "--out", tmp_path / str(index), *options)
        outputs.append((tmp_path / str(index) / "a.png").read_bytes())
    assert outputs[0] == outputs[1] != outputs[2]


@pytest.mark.parametrize(
    ("arguments", "error_type", "expected_value"),
    [
        (["--checkpoint=absent.safetensors"], ModelPathError, "absent.safetensors"),
        (["--preset=best"], UnknownChoiceError, "'best'"),
        (["--budget=0.05"], InvalidArgumentError, "0.05"),
        (["--format=gif"], UnknownChoiceError, "'gif'"),
        (["--quality=10"], InvalidArgumentError, "quality"),
        (["--recognizer=absent.onnx"], ModelPathError, "absent.onnx"),
        (["--seed=-1"], InvalidArgumentError, "seed"),
        (["--device=quantum"], DeviceError, "'quantum'"),
        (["absent.jpg"], HaaError, "absent.jpg"),
        (["--for=myspace"], UnknownChoiceError, "'myspace'"),
        (["--precision=half"], UnknownChoiceError, "'half'"),
        (["--only=absent.jpg"], HaaError, "absent.jpg"),
        (["--json", "--preview"], InvalidArgumentError, "--preview"),
        (["--out", __file__], FileAccessError, "test_protect.py"),
    ],
)
def test_protect_rejects_invalid_argument_before_download(
    capture_cli_error, album_directory, tmp_path, arguments, error_type, expected_value
):
    error = capture_cli_error("protect", album_directory, "--out", tmp_path / "out", *arguments)
    assert isinstance(error, error_type)
    assert expected_value in str(error)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(("file_format", "suffix"), [("jpeg", ".jpg"), ("JPG", ".jpg"), ("webp", ".webp")])
def test_protect_lossy_format_reports_saved_change_and_drops_exif(run_cli, models, tmp_path, file_format, suffix):
    photo = tiny.create_photo()
    exif = Image.Exif()
    exif[0x010F] = "A camera maker"
    photo.to_pil().save(tmp_path / "a.png", exif=exif, icc_profile=tiny.SRGB_PROFILE)
    options = [
        "--steps=2",
        "--keep-weak",
        "--verbose",
        "--format",
        file_format,
        "--quality=80",
        *build_protect_options(models),
    ]
    result = run_cli("protect", tmp_path / "a.png", "--out", tmp_path / "out", *options)
    with Image.open(tmp_path / "out" / f"a{suffix}") as saved_image:
        largest_change_levels = np.abs(np.asarray(saved_image, int) - photo.pixels).max()
        assert dict(saved_image.getexif()) == {}
        assert saved_image.info["icc_profile"] == tiny.SRGB_PROFILE
    assert largest_change_levels > 8
    assert f"largest change {largest_change_levels} levels" in result.stdout


@pytest.mark.parametrize(
    ("mode", "size", "color", "file_format", "expected_value"),
    [
        ("RGBA", (64, 64), (9, 9, 9, 99), "jpeg", "transparency"),
        ("RGB", (16400, 600), 0, "webp", "16400"),
    ],
)
def test_protect_rejects_photo_that_format_cannot_store(
    capture_cli_error, tmp_path, mode, size, color, file_format, expected_value
):
    Image.new(mode, size, color).save(tmp_path / "photo.png")
    error = capture_cli_error("protect", tmp_path / "photo.png", "--out", tmp_path, "--format", file_format)
    assert isinstance(error, NoUsablePhotosError)
    assert file_format in str(error)
    assert expected_value in str(error)
