import pytest

from haa_engine import Models, preset
from haa_engine.cli import job_cost
from haa_engine.models.catalog.entries import get_entry, load_catalog

from support.hub import create_hub_entry


def test_doctor_reports_device_models_and_conflicts(run_cli, monkeypatch, models_directory):
    monkeypatch.setenv("HAA_MODELS", str(models_directory))
    monkeypatch.setattr("haa_engine.runtime.packages.find_conflicts", lambda torch_cuda: ["two runtimes"])
    result = run_cli("doctor")
    assert result.exit_code == 1
    for expected in ("Device:", "haa download sd15", "ImageReward.safetensors", "two runtimes", "16923827"):
        assert expected in result.stdout
    assert f"Note: {models_directory / 'insightface' / 'models' / 'buffalo_l'}" in result.stdout


@pytest.fixture
def complete_installation(monkeypatch, tmp_path):
    """An empty file for each model of the default job, which the catalog then describes, and enough memory."""
    monkeypatch.setenv("HAA_MODELS", str(tmp_path))
    monkeypatch.setattr("haa_engine.runtime.packages.find_conflicts", lambda torch_cuda: [])
    monkeypatch.setattr(job_cost, "get_free_bytes", lambda device: 2**40)
    models = Models()
    for entry in models.protection_files(preset()):
        monkeypatch.setitem(load_catalog(), entry.name, create_hub_entry(entry, b""))
        path = models.store.get_download_path(entry)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    return models


def list_problems(result):
    return [line for line in result.stdout.splitlines() if line.startswith("PROBLEM: ")]


def test_doctor_succeeds_until_default_job_lacks_model(run_cli, complete_installation):
    assert run_cli("doctor").exit_code == 0
    complete_installation.store.get_download_path(get_entry("imagereward")).unlink()
    result = run_cli("doctor")
    (problem,) = list_problems(result)
    assert result.exit_code == 1
    assert problem.endswith("download imagereward")


@pytest.mark.parametrize(
    ("target", "replacement", "expected"),
    [
        ("haa_engine.cli.job_cost.get_free_bytes", lambda device: 2**31, "2.0 GiB"),
        ("haa_engine.cli.doctor.REQUIRED_MODULES", ["absent_package.networks"], "absent_package"),
        ("haa_engine.runtime.device._detect_device_type", lambda: "quantum", "quantum"),
        ("haa_engine.runtime.packages.diagnose_insightface_import", lambda: "No libGL.", "No libGL."),
    ],
)
def test_doctor_fails_if_default_job_cannot_run(
    run_cli, complete_installation, monkeypatch, target, replacement, expected
):
    monkeypatch.setattr(target, replacement)
    result = run_cli("doctor")
    (problem,) = list_problems(result)
    assert result.exit_code == 1
    assert expected in problem
