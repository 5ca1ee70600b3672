"""`haa benchmark` on the tiny models, with the shortest schedules."""

import json
from dataclasses import replace

import pytest
import torch
from PIL import Image
from transformers import CLIPVisionConfig, CLIPVisionModelWithProjection

from haa_engine import HaaError
from haa_engine.evaluation.fine_tuning_attack import FineTuningAttack
from haa_engine.experiments.benchmark import run_benchmark
from haa_engine.experiments.config import list_shipped_experiments, read_experiment
from haa_engine.experiments.runner import ExperimentRunner
from haa_engine.fine_tuning.config import RECIPES
from haa_engine.runtime.engine_digest import compute_engine_digest
from haa_engine.runtime.version import VERSION
from haa_engine.storage.private_files import list_private_paths
from haa_engine.storage.registry import CONTROLS, HISTORY, LINEAGE

from support import tiny
from support.command import build_verify_options
from support.experiments import isolate_term_imports, write_people, write_term_file, write_yaml
from support.launch import run_on_two_processes
from support.loops import CPU

SETUP = {
    "seeds": [0],
    "settings": {"steps": 1, "step_fraction": 1, "surrogate_class_images": 0, "min_timestep": 0, "max_timestep": 120},
    "recipes": {name: {"steps": 1, "class_images": 0, "batch": 1} for name in RECIPES},
    "sampling": {"samples": 1, "sampling_steps": 1},
}
ROWS = [{"name": "Clean"}, {"name": "a|<b>$^$", "method": "standard"}, {"method": "standard", "edits": ["jpeg"]}]


@pytest.fixture(scope="module")
def workspace(models, tmp_path_factory):
    """A CLIP model, a setup file and one person. The shipped experiments share their cached cells through it."""
    directory = tmp_path_factory.mktemp("experiments")
    torch.manual_seed(0)
    clip_config = CLIPVisionConfig(
        image_size=32, patch_size=8, hidden_size=16, intermediate_size=16, num_hidden_layers=1, num_attention_heads=2
    )
    CLIPVisionModelWithProjection(clip_config).save_pretrained(directory / "clip")
    write_yaml(directory / "setup.yaml", SETUP | {"attackers": {"sd14": str(models.checkpoint)}})
    write_people(directory / "people", 1)
    return directory


@pytest.fixture
def build_options(models, workspace):
    def build_benchmark_options(output_directory):
        return [
            f"--out={output_directory}",
            f"--setup={workspace / 'setup.yaml'}",
            "--device=cpu",
            "--precision=fp32",
            f"--protecting-recognizer={models.protecting_recognizer}",
            "--encoder=none",
            *build_verify_options(models),
        ]

    return build_benchmark_options


def read_json(path):
    return json.loads(path.read_bytes())


def test_gain_uses_same_attack_on_clean_photos_and_untrained_model(
    run_cli, workspace, build_options, tmp_path, monkeypatch
):
    compute_record = ExperimentRunner._compute_record

    def compute_record_with_fixed_dino(runner, cell, sheet_path):
        """DINO similarity is 0.2 untrained and 0.6 trained; protection subtracts 0.1, and edits 0.2."""
        row = cell.row
        similarity = 0.6 - (0.1 if row.method else 0) - (0.2 if row.edits else 0) if row.recipe else 0.2
        record = compute_record(runner, cell, sheet_path)
        prompts = {
            prompt: replace(measurement, by_judge={"dino": [similarity]})
            for prompt, measurement in record.prompts.items()
        }
        return record.model_copy(update={"prompts": prompts})

    monkeypatch.setattr(ExperimentRunner, "_compute_record", compute_record_with_fixed_dino)
    rows = [{"method": "standard"}, {"method": "standard", "edits": ["jpeg"]}]
    experiment_path = write_yaml(tmp_path / "own.yaml", {"extras": ["gain", "face-change", "swap"], "rows": rows})
    command = ["benchmark", workspace / "people", experiment_path, *build_options(tmp_path)]
    assert "Cells: 5 to run" in run_cli(*command, "--dry-run").stdout
    assert run_cli(*command).exit_code == 0
    unedited, edited = read_json(tmp_path / "own.json")["rows"]
    assert unedited["dino_removed"] == pytest.approx(0.25)
    assert edited["dino_removed"] == pytest.approx(0.5)
    assert unedited["dlib_removed"] == "not measured"
    assert 0.5 < unedited["face_ssim"] < 1
    assert unedited["swap"] < unedited["swap_clean"]


@pytest.mark.parametrize("name", list_shipped_experiments())
def test_shipped_experiment_writes_table_and_plot(run_cli, workspace, build_options, name):
    output_directory = workspace / "out"
    options = ["--clip", workspace / "clip", *build_options(output_directory)]
    result = run_cli("benchmark", workspace / "people", name, *options)
    assert result.exit_code == 0, result.stderr
    results = read_json(output_directory / f"{name}.json")
    markdown = (output_directory / f"{name}.md").read_text()
    experiment = read_experiment(name, workspace / "setup.yaml")
    expected_measured = [row.attacker in (None, "sd14") for row in experiment.rows for _ in row.sampling.prompts]
    assert [isinstance(row["face_similarity"], float) for row in results["rows"]] == expected_measured
    assert markdown.count("\n| ") == 2 + len(expected_measured) + len(results["differences"])
    assert Image.open(output_directory / f"{name}.png").width >= 1000
    if extra_metric := {"cost": "seconds", "outside-face": "outside_face"}.get(name):
        assert all(isinstance(row[extra_metric], float) for row in results["rows"])
    assert ("correlations" in results) == (name == "correlation")
    assert ("'flux'" in markdown) == (name == "transfer")
    sheet = Image.open(output_directory / results["rows"][0]["cells"][0]["sheet"])
    assert sheet.height == (2 * 112 if name == "grad-cam" else tiny.IMAGE_SIZE)


def test_interrupted_run_resumes_and_matches_two_processes(run_cli, build_options, tmp_path, monkeypatch):
    command = ["benchmark", write_people(tmp_path / "people", 2), write_yaml(tmp_path / "own.yaml", {"rows": ROWS})]
    single_directory = tmp_path / "single"
    distributed_directory = tmp_path / "distributed"

    def run_dry():
        return run_cli(*command, "--dry-run", *build_options(single_directory)).stdout.splitlines()

    expected_work = ["Cells: 6 to run, 0 finished", "Protections: 2, with 8 steps of one photo"]
    assert run_dry()[:3] == [*expected_work, "Trainings: 6, with 6 steps"]
    assert not single_directory.exists()

    run_trial = FineTuningAttack.run_trial
    trial_count = 0

    def fail_third_trial(*args):
        nonlocal trial_count
        trial_count += 1
        if trial_count == 3:
            raise HaaError("interrupted")
        return run_trial(*args)

    monkeypatch.setattr(FineTuningAttack, "run_trial", fail_third_trial)
    assert [run_cli(*command, *build_options(single_directory)).exit_code for _ in range(3)] == [1, 0, 0]
    assert trial_count == 6 + 1
    assert run_dry()[0] == "Cells: 0 to run, 6 finished"
    with monkeypatch.context() as patch:
        patch.setattr("haa_engine.experiments.runner.compute_engine_digest", lambda *args: "another engine")
        assert run_dry()[:2] == expected_work

    results = read_json(single_directory / "own.json")
    assert results["version"] == VERSION
    assert results["engine"] == compute_engine_digest()
    assert {"tiny", "w600k_r50.onnx", "w600k_mbf.onnx"} <= set(results["models"])
    assert results["settings"]["rows"][1]["method"]["step_rule"]["steps"] == 1
    assert len(list((single_directory / "protected").iterdir())) == 2
    assert r"| a\|\<b\>$^$ |" in (single_directory / "own.md").read_text()

    process = run_on_two_processes(*command, *build_options(distributed_directory))
    assert process.stdout.count("own.md") == 1
    assert len(list((distributed_directory / "cells").glob("*.json"))) == 6
    distributed_rewards = [row["image_reward"] for row in read_json(distributed_directory / "own.json")["rows"]]
    assert distributed_rewards == pytest.approx([row["image_reward"] for row in results["rows"]], abs=0.01)


def test_row_judged_by_target_recognizer_is_self_graded(run_cli, models, workspace, build_options, tmp_path):
    experiment_path = write_yaml(tmp_path / "own.yaml", {"rows": ROWS[:2]})
    options = [*build_options(tmp_path), f"--recognizer={models.protecting_recognizer}"]
    run_cli("benchmark", workspace / "people", experiment_path, *options)
    assert [row["self_graded"] for row in read_json(tmp_path / "own.json")["rows"]] == [False, True]
    assert (tmp_path / "own.md").read_text().count("SELF-GRADED") == 2  # The row, and its paired difference.


def test_benchmark_writes_no_history_but_registers_its_forgeries(
    run_cli, workspace, build_options, isolated_storage, tmp_path
):
    experiment_path = write_yaml(tmp_path / "own.yaml", {"extras": ["swap"], "rows": [{"method": "standard"}]})
    assert run_cli("benchmark", workspace / "people", experiment_path, *build_options(tmp_path)).exit_code == 0
    for store in (HISTORY, LINEAGE, CONTROLS):
        assert not store.get_directory().exists()
    (sheet_path,) = (tmp_path / "cells").glob("*.jpg")
    assert list_private_paths() == [sheet_path]


@isolate_term_imports()
def test_editing_imported_term_reruns_only_its_rows(run_cli, models, workspace, build_options, tmp_path):
    rows = [{"name": "Clean"}, {"name": "Mine", "method": "advdm", "terms": ["shift"], "settings": {"steps": 3}}]
    experiment_path = write_yaml(tmp_path / "own.yaml", {"rows": rows})
    term_path = write_term_file(tmp_path / "my terms.py", factor="-1")
    command = ["benchmark", workspace / "people", experiment_path, "--import", term_path, *build_options(tmp_path)]
    assert run_cli(*command).exit_code == 0
    darker = read_json(tmp_path / "own.json")
    assert "Cells: 0 to run" in run_cli(*command, "--dry-run").stdout

    write_term_file(term_path, factor="+1")
    assert "Cells: 1 to run, 1 finished" in run_cli(*command, "--dry-run").stdout
    options = {"setup": workspace / "setup.yaml", "imports": [term_path], "device": CPU}
    (result,) = run_benchmark(workspace / "people", experiment_path, tmp_path, models, **options)
    brighter = result.data

    assert brighter == read_json(tmp_path / "own.json")
    assert [path.name for path in result.paths] == ["own.md", "own.json", "own.png", "own.losses.png"]
    assert brighter["settings"]["rows"][1]["source_digests"] != darker["settings"]["rows"][1]["source_digests"]
    darker_curve, brighter_curve = (dict(data["rows"][1]["loss_curves"]["brightness"]) for data in (darker, brighter))
    assert list(darker_curve) == [0, 1, 2]
    assert brighter_curve[0] == pytest.approx(darker_curve[0])
    assert brighter_curve[2] > darker_curve[2] + 0.02
    (difference,) = brighter["differences"]
    assert (difference["name"], difference["baseline"]) == ("Mine", "Clean")
    assert difference["ssim"] == pytest.approx(brighter["rows"][1]["ssim"] - 1)
