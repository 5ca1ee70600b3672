"""The bundled demo model, with which a fresh clone tests end to end that protection works."""

import json
import shutil
import sys
from dataclasses import replace

import numpy as np
import pytest
from demo_training import portraits
from demo_training.__main__ import main as run_demo_training
from PIL import Image
from workload import patch_face_detection

from haa_engine import protect_photos, read_photos, verify_photos
from haa_engine.demo import config
from haa_engine.demo.pipeline import run_demo
from haa_engine.evaluation.metrics import MetricSuite
from haa_engine.evaluation.verdict import VerdictLevel
from haa_engine.images.difference import measure_difference
from haa_engine.models.errors import DemoPhotoError, ModelNotConfiguredError
from haa_engine.models.face.detector import FaceDetector
from haa_engine.models.loading import load_diffusion
from haa_engine.runtime.errors import InvalidArgumentError
from haa_engine.runtime.progress import ignore_progress

from support import tiny
from support.loops import CPU


@pytest.fixture(scope="module")
def demo_run():
    """The results and the verification, with the face packages disabled, since the demo must not need them."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(FaceDetector, "__init__", lambda *args: pytest.fail("the demo opened a face detector"))
        patch.setitem(sys.modules, "insightface", None)
        return run_demo(config.get_demo_models(), 0, CPU, ignore_progress)


@pytest.fixture
def short_schedules(monkeypatch):
    monkeypatch.setattr(config, "METHOD", config.METHOD.but(steps=2))
    monkeypatch.setattr(config, "RECIPE", replace(config.RECIPE, steps=1))
    monkeypatch.setattr(config, "SAMPLING", replace(config.SAMPLING, samples=2, sampling_steps=2))


def stack_face_regions(photos):
    return np.stack([photo.pixels[12:56, 16:48] for photo in photos]).astype(float)


def compute_distance_to_samples(trial):
    """Return the RMS difference in levels from the nearest real face, averaged over the generated images."""
    generated_faces = stack_face_regions(trial.images)
    real_faces = stack_face_regions(config.load_sample_photos()[0])
    return np.sqrt(np.square(generated_faces[:, None] - real_faces).mean((2, 3, 4))).min(1).mean()


def list_relative_paths(directory):
    return sorted(path.relative_to(directory) for path in directory.rglob("*"))


def test_fine_tuning_learns_clean_photos_but_not_protected_photos(demo_run):
    results, verification = demo_run
    clean_distance = compute_distance_to_samples(verification.clean)
    assert clean_distance < compute_distance_to_samples(verification.untuned) / 2
    assert compute_distance_to_samples(verification.protected) > 1.5 * clean_distance
    for result in results:
        assert result.largest_change_levels <= config.METHOD.budget_levels
        assert result.after.image < result.before.image
        assert result.after.face < result.before.face


def test_protection_lowers_similarity_by_trained_recognizer(miniature_models, demo_run):
    _, verification = demo_run
    metric_suite = MetricSuite(miniature_models, config.load_sample_photos()[0], CPU, ignore_progress)
    clean = metric_suite.measure_images(verification.clean.images, config.SAMPLING.prompts)
    protected = metric_suite.measure_images(verification.protected.images, config.SAMPLING.prompts)
    assert clean.face_similarity.value - protected.compute_metrics()["face_similarity_detected"].value >= 0.15


def test_demo_command_writes_report_that_claims_no_protection(run_cli, short_schedules, tmp_path):
    output_directory = tmp_path / "演示 1"
    result = run_cli("demo", "--out", output_directory)
    assert result.exit_code == 0
    assert result.stdout.count("A DEMO, NOT A PROTECTION") == 4
    report = json.loads((output_directory / "report.json").read_bytes())
    assert report["verdict"] == "demo"
    assert report["clean"]["face_similarity"] == "not measured"
    html = (output_directory / "report.html").read_text("utf-8")
    assert "protects nothing real" in html
    assert html.count("<img") == 2 * 3 + 4 * 2
    assert Image.open(output_directory / "sheet.png").width > 1000


def test_demo_command_rejects_photos_and_detector_without_recognizer(run_cli, capture_cli_error, models, tmp_path):
    error = capture_cli_error("demo", "--out", tmp_path, "--detector", models.detector)
    assert isinstance(error, InvalidArgumentError)
    assert error.details["parameter"] == "--recognizer"
    assert run_cli("demo", tmp_path).exit_code == 2


def test_demo_command_with_recognizer_measures_similarity_and_keeps_demo_verdict(
    run_cli, short_schedules, miniature_models, tmp_path
):
    options = ["--detector", miniature_models.detector, "--recognizer", miniature_models.recognizer]
    stdout = run_cli("demo", "--out", tmp_path, *options).stdout
    assert "Face similarity, protected: " in stdout
    assert "\nDEMO. " in stdout


def test_verdict_stays_demo_with_recognizer(short_schedules, models):
    demo_models = replace(config.get_demo_models(), detector=models.detector, recognizer=models.recognizer)
    with patch_face_detection(run_detector=False):
        _, verification = run_demo(demo_models, 0, CPU, ignore_progress)
    assert verification.protected.measurement.similarities
    assert verification.verdict.level is VerdictLevel.DEMO


def test_demo_model_rejects_other_photos(models):
    demo_checkpoint_models = replace(models, checkpoint=config.get_demo_models().checkpoint)
    photos = [tiny.create_photo()]
    with pytest.raises(DemoPhotoError, match=r"photo\.png"):
        protect_photos(photos, None, demo_checkpoint_models)
    with pytest.raises(DemoPhotoError):
        verify_photos(photos, photos, models=demo_checkpoint_models, allow_unchanged=True)


def test_job_without_face_models_never_succeeds(models, short_schedules):
    photos = [tiny.create_photo()]
    models = replace(models, detector=None, recognizer=None)
    with pytest.raises(ModelNotConfiguredError, match="detector"):
        protect_photos(photos, config.METHOD, models)
    verification = verify_photos(photos, photos, config.RECIPE, config.SAMPLING, models, allow_unchanged=True)
    assert verification.verdict.level is VerdictLevel.INCONCLUSIVE


def test_demo_files_are_under_10_megabytes():
    assert sum(path.stat().st_size for path in config.DEMO_FILES_DIRECTORY.rglob("*") if path.is_file()) < 10_000_000


def test_demo_training_reproduces_layout_and_samples(miniature_models, openpeople_directory, tmp_path, monkeypatch):
    for person_id in ("P001", portraits.SAMPLE_PERSON_ID):  # Detecting the faces of all ten would take a minute.
        shutil.copytree(openpeople_directory / person_id, tmp_path / "people" / person_id)
    monkeypatch.setattr(portraits, "get_people_directory", lambda: tmp_path / "people")
    output_directory = tmp_path / "new"
    run_demo_training([str(output_directory), "--detector", str(miniature_models.detector), "--share", "0.002"])

    assert list_relative_paths(output_directory) == list_relative_paths(config.DEMO_FILES_DIRECTORY)
    model = load_diffusion(replace(config.get_demo_models(), checkpoint=output_directory / "diffusion"))
    new_samples = read_photos(sorted((output_directory / "samples").glob("*.png")))
    assert model.autoencoder.demo_photo_digests == tuple(photo.digest for photo in new_samples)
    # Another build of the detector or of Pillow may round differently.
    for new_sample, shipped_sample in zip(new_samples, config.load_sample_photos()[0], strict=True):
        assert measure_difference(new_sample, shipped_sample).psnr_db > 35
