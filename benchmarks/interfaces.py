"""The overhead of photo size and of each interface (Python, command, nodes), on the miniature.

    python benchmarks/interfaces.py MINIATURE_DIRECTORY [--max-megapixels N]

Each cell protects or verifies one photo, from input file to output file. Nodes run in the tests' stand-in host.
"""

import itertools
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from miniature import get_miniature_models, read_full_size_photos
from reporting import create_parser, measure_seconds, print_table_header, print_table_row
from temporary_storage import redirect_storage

from haa_engine import Sampling, preset, protect_photos, read_photo, recipe, save_photo, verify_photos, write_report
from haa_engine.cli.exit_codes import ExitCode

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.command import build_protect_options, build_verify_options
from support.graphs import Graph
from support.random_perturbation import perturb_randomly
from support.stand_in_host import StandInHost

STEP_COUNT = 20
PROMPT = "a photo of sks person"
PHOTO_SIZES = ((512, 512), (3000, 4000), (9000, 12000))


def run_command(*arguments: object, expected_code: ExitCode = ExitCode.SUCCESS) -> None:
    process = subprocess.run([sys.executable, "-m", "haa_engine", *map(str, arguments)], capture_output=True, text=True)
    if process.returncode != expected_code:
        sys.exit(process.stderr)


def get_noisy_path(path: Path) -> Path:
    """Return the path of a photo's copy with faint noise, which takes the role of the protected photo."""
    return path.parent.with_name("noisy") / path.name


class InterfaceJobs:
    """The same protection and verification through each interface. `directory` receives all output."""

    def __init__(self, miniature: Path, directory: Path) -> None:
        self._directory = directory
        self._models = get_miniature_models(miniature)
        shutil.copytree(miniature, directory / "models" / "reward_models")
        (directory / "models" / "diffusers").symlink_to(miniature)
        (directory / "models" / "insightface").symlink_to(miniature)
        self._host = StandInHost(directory)
        self._model_widgets = {"checkpoint": "diffusers/diffusion"}
        for name in ("image_reward", "face_reward", "detector", "recognizer"):
            self._model_widgets[name] = Path(getattr(self._models, name)).name
        self._seeds = itertools.count()  # With an earlier job's seed, its cached control would be reused.

    def protect_in_python(self, preset_name: str, path: Path) -> None:
        (result,) = protect_photos([read_photo(path)], preset(preset_name, steps=STEP_COUNT), self._models)
        save_photo(result.photo, self._directory / "out", keep_weak=True)

    def protect_by_command(self, preset_name: str, path: Path) -> None:
        options = [
            f"--preset={preset_name}",
            f"--steps={STEP_COUNT}",
            "--keep-weak",
            *build_protect_options(self._models),
        ]
        run_command("protect", path, "--out", self._directory / preset_name, *options)

    def protect_in_nodes(self, preset_name: str, path: Path) -> None:
        graph = Graph(self._host)
        images, photo_info, *_ = graph.add_node("HAALoadPhotos", folder=str(path))
        links = {
            "images": images,
            "diffusion_model": graph.add_node("HAALoadDiffusionModel")[0],
            "reward_models": graph.add_node("HAALoadRewardModels")[0],
        }
        method_link = {}
        for term in preset(preset_name).terms:
            settings = {name: value for name, value in vars(term).items() if not isinstance(value, tuple)}
            node_id = self._host.get_term_node_id(term.name)
            method_link = {"method": graph.add_node(node_id, **settings, **method_link)[0]}
        protected, *_ = graph.add_node("HAAAttackChain", **links, **method_link, preset=preset_name, steps=STEP_COUNT)
        graph.add_node("HAASaveProtectedPhotos", images=protected, photo_info=photo_info, keep_weak=True)
        self._run_graph(graph)

    def verify_in_python(self, attack: str, path: Path) -> None:
        verification = verify_photos(
            [read_photo(path)],
            [read_photo(get_noisy_path(path))],
            recipe(attack, steps=STEP_COUNT),
            Sampling((PROMPT,), samples=1),
            self._models,
            seed=next(self._seeds),
        )
        write_report(verification, self._directory / "out")

    def verify_by_command(self, attack: str, path: Path) -> None:
        options = [f"--attack={attack}", f"--steps={STEP_COUNT}", "--samples=1", f"--seed={next(self._seeds)}"]
        options += ["--prompt", PROMPT, *build_verify_options(self._models)]
        options += [f"--clean={path}", f"--protected={get_noisy_path(path)}", f"--out={self._directory / 'out'}"]
        run_command("verify", *options, expected_code=ExitCode.NOT_PROTECTED)

    def verify_in_nodes(self, attack: str, path: Path) -> None:
        graph = Graph(self._host)
        links = {
            "clean_images": graph.add_node("HAALoadPhotos", folder=str(path))[0],
            "protected_images": graph.add_node("HAALoadPhotos", folder=str(get_noisy_path(path)))[0],
        }
        graph.add_node("HAAVerifyProtection", **links, attack=attack, steps=STEP_COUNT)
        self._run_graph(graph.set_widgets(prompts=PROMPT, samples=1, random_seed=next(self._seeds)))

    def _run_graph(self, graph: Graph) -> None:
        if error := graph.set_widgets(**self._model_widgets).run().error:
            sys.exit(error)


def write_photos(directory: Path, max_megapixels: float) -> list[Path]:
    directory.mkdir()
    portrait = read_full_size_photos("P007")[1].to_pil()
    paths = []
    for width, height in PHOTO_SIZES:
        if width * height > max_megapixels * 1e6:
            continue
        paths.append(directory / f"{width}x{height}.jpg")
        portrait.resize((width, height)).save(paths[-1], quality=92)
        noisy_path = get_noisy_path(paths[-1])
        noisy_path.parent.mkdir(exist_ok=True)
        perturb_randomly(read_photo(paths[-1]), 1).to_pil().save(noisy_path, quality=90)
    return paths


def report_interfaces(miniature: Path, directory: Path, max_megapixels: float) -> None:
    jobs = InterfaceJobs(miniature, directory)
    paths = write_photos(directory / "photos", max_megapixels)
    # Warm-up: only the command's times should include imports and reading the models.
    jobs.protect_in_python("standard", paths[0])
    jobs.protect_in_nodes("standard", paths[0])
    protection_jobs = (jobs.protect_in_python, jobs.protect_by_command, jobs.protect_in_nodes)
    verification_jobs = (jobs.verify_in_python, jobs.verify_by_command, jobs.verify_in_nodes)
    tables = {
        "standard": protection_jobs,
        "quick": protection_jobs,
        "realistic": verification_jobs,
        "swap": verification_jobs,
    }
    for name, table_jobs in tables.items():
        rows = [[measure_seconds(job, name, path) for job in table_jobs] for path in paths]
        baseline_seconds = rows[0][0]
        print_table_header([name, "Python", "Command", "Nodes"])
        for path, row in zip(paths, rows, strict=True):
            print_table_row([path.stem, *(f"{seconds / baseline_seconds:.1f}x ({seconds:.0f} s)" for seconds in row)])
    print(f"\nhaa --help: {measure_seconds(run_command, '--help'):.2f} s")


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("miniature", type=Path)
    parser.add_argument("--max-megapixels", type=float, default=108, help="skip the photos that are larger")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory, redirect_storage(Path(directory, "storage")):
        report_interfaces(arguments.miniature.absolute(), Path(directory), arguments.max_megapixels)


if __name__ == "__main__":
    main()
