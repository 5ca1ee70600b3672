"""How an album's memory and time grow with its length, and the overhead of each interface, on the miniature.

    python benchmarks/albums.py MINIATURE_DIRECTORY [growth] [interfaces]

Each job takes one PGD step, so that the optimisation does not hide the album's own cost.
"""

import shutil
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import psutil
from miniature import get_miniature_models, read_full_size_photos
from reporting import create_parser, measure_seconds, print_table_header, print_table_row
from temporary_storage import redirect_storage

from haa_engine import Models, preset, protect_album

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.command import build_protect_options
from support.graphs import Graph
from support.stand_in_host import StandInHost

PRESET = "quick"
PERSON_IDS = ("P001", "P002", "P003", "P004", "P007", "P008")
ALBUM_LENGTHS = (30, 300)
INTERFACE_ALBUM_LENGTH = 6
PHOTOS_PER_SUBDIRECTORY = 50
SMALL_SIZE = (384, 512)
LARGE_SIZE = (3000, 4000)
POLL_INTERVAL_SECONDS = 0.02
STORAGE_DIRECTORY_NAME = "storage"


class ProcessCost(NamedTuple):
    seconds: float
    peak_rss_bytes: int


def write_album(directory: Path, photo_count: int, size: tuple[int, int]) -> Path:
    """Crop every photo differently, so that no photo matches the record of another."""
    portraits = [read_full_size_photos(person_id)[1].to_pil() for person_id in PERSON_IDS]
    for index in range(photo_count):
        portrait = portraits[index % len(portraits)]
        path = directory / str(index // PHOTOS_PER_SUBDIRECTORY) / f"{index}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        portrait.resize(size, box=(index / 10, 0, *portrait.size)).save(path, quality=92)
    return directory


def run_protect_command(models: Models, album: Path, output_directory: Path) -> ProcessCost:
    options = [
        "--out",
        output_directory,
        f"--preset={PRESET}",
        "--steps=1",
        "--keep-weak",
        *build_protect_options(models),
    ]
    peak_rss_bytes = 0
    start_time = time.perf_counter()
    with tempfile.TemporaryFile("w+") as log:
        process = psutil.Popen([sys.executable, "-m", "haa_engine", "protect", album, *options], stdout=log, stderr=log)
        while True:
            try:
                peak_rss_bytes = max(peak_rss_bytes, process.memory_info().rss)
                process.wait(POLL_INTERVAL_SECONDS)
                break
            except psutil.TimeoutExpired:
                continue
        log.seek(0)
        assert process.returncode == 0, log.read()[-2000:]
    assert len(list(output_directory.rglob("*.png"))) == len(list(album.rglob("*.jpg")))
    return ProcessCost(time.perf_counter() - start_time, peak_rss_bytes)


def clear_storage(directory: Path) -> None:
    shutil.rmtree(directory / STORAGE_DIRECTORY_NAME, ignore_errors=True)


def report_growth(models: Models, directory: Path) -> None:
    print_table_header(["Photos of 12 megapixels", "Peak memory", "Time for each photo", "A rerun, of the first run"])
    baseline = None
    for photo_count in ALBUM_LENGTHS:
        clear_storage(directory)
        album = write_album(directory / f"album{photo_count}", photo_count, LARGE_SIZE)
        output_directory = directory / f"out{photo_count}"
        first_run = run_protect_command(models, album, output_directory)
        rerun = run_protect_command(models, album, output_directory)
        per_photo = ProcessCost(first_run.seconds / photo_count, first_run.peak_rss_bytes)
        baseline = baseline or per_photo
        memory_ratio = first_run.peak_rss_bytes / baseline.peak_rss_bytes
        print_table_row(
            [
                photo_count,
                f"{memory_ratio:.2f}x ({first_run.peak_rss_bytes / 2**20:,.0f} MiB)",
                f"{per_photo.seconds / baseline.seconds:.2f}x ({per_photo.seconds:.1f} s)",
                f"{rerun.seconds / first_run.seconds:.2f}x ({rerun.seconds:.0f} s)",
            ]
        )


def report_interfaces(models: Models, directory: Path) -> None:
    face_model_directory = directory / "models" / "insightface"
    face_model_directory.mkdir(parents=True)
    shutil.copy(str(models.detector), face_model_directory / "det_10g.onnx")
    shutil.copy(str(models.recognizer), face_model_directory / "MobileFaceNet.onnx")
    host = StandInHost(directory)
    output_directory = directory / "output" / "protected"

    def protect_in_python(album: Path) -> None:
        protect_album(album, output_directory, preset(PRESET, steps=1), models, keep_weak=True)

    def protect_by_command(album: Path) -> None:
        run_protect_command(models, album, output_directory)

    def protect_in_node(album: Path) -> None:
        graph = Graph(host)
        graph.add_node(
            "HAAProtectAlbum",
            folder=str(album),
            preset=PRESET,
            steps=1,
            keep_weak=True,
            recognizer="MobileFaceNet.onnx",
        )
        if error := graph.run().error:
            sys.exit(error)

    def time_first_run(protect: Callable[[Path], None], album: Path) -> float:
        clear_storage(directory)
        shutil.rmtree(output_directory, ignore_errors=True)
        return measure_seconds(protect, album)

    albums = [
        write_album(directory / f"{width}x{height}", INTERFACE_ALBUM_LENGTH, (width, height))
        for width, height in (SMALL_SIZE, LARGE_SIZE)
    ]
    # Warm-up: only the command's times should include imports and reading the models.
    time_first_run(protect_in_python, albums[0])
    time_first_run(protect_in_node, albums[0])
    print_table_header([f"{INTERFACE_ALBUM_LENGTH} photos", "Python", "Command", "Node"])
    for album in albums:
        row = [time_first_run(protect, album) for protect in (protect_in_python, protect_by_command, protect_in_node)]
        print_table_row([album.name, *(f"{seconds / row[0]:.2f}x ({seconds:.1f} s)" for seconds in row)])


def main() -> None:
    reports = {"growth": report_growth, "interfaces": report_interfaces}
    parser = create_parser(__doc__)
    parser.add_argument("miniature", type=Path)
    parser.add_argument("tables", nargs="*", choices=reports, help="default: both")
    arguments = parser.parse_args()
    models = get_miniature_models(arguments.miniature.absolute())
    with tempfile.TemporaryDirectory() as directory, redirect_storage(Path(directory, STORAGE_DIRECTORY_NAME)):
        for name, report in reports.items():
            if name in arguments.tables or not arguments.tables:
                report(models, Path(directory))


if __name__ == "__main__":
    main()
