"""Albums and records that release 0.5.0 wrote stay ours, and are not protected again.

That release wrote everything in `album/` by running the jobs in `JOBS` on `album/originals`. `records.json` holds the
files of its data directory by relative path, since the real names would exceed the path limit of Windows, with
`{directory}` in place of the directory that the jobs ran in. `resume_keys.json` holds the keys that it computed for
other jobs.
"""

import json
import os
import shutil
from dataclasses import dataclass
from pathlib import Path

import pytest

from haa_engine import Method, Models, Term, preset, protect_album, protect_photos, read_photo
from haa_engine.album.config import SaveOptions
from haa_engine.album.pairing import find_album_pairs
from haa_engine.album.result import OutcomeStatus
from haa_engine.album.resume_key import compute_resume_key
from haa_engine.protection.losses.base import DEFINED_TERM_TYPES
from haa_engine.runtime.filesystem import compute_file_sha256
from haa_engine.storage.album_cache import compute_output_key
from haa_engine.storage.album_data import list_album_data
from haa_engine.storage.album_records import RecordWarningCode
from haa_engine.storage.errors import AlreadyProtectedError
from haa_engine.storage.history import find_targeted_recognizers
from haa_engine.storage.personal_data import delete_personal_data, list_personal_data
from haa_engine.storage.private_files import list_private_paths
from haa_engine.storage.registry import get_data_directory

from support.albums import list_files, read_files
from support.methods import QUICK_0_5_0_SETTINGS, resolve_0_5_0_preset

pytestmark = pytest.mark.usefixtures("isolated_storage")

FIXTURE_DIRECTORY = Path(__file__).with_name("album")
RESUME_KEY_CASES = json.loads((FIXTURE_DIRECTORY / "resume_keys.json").read_bytes())


@dataclass(frozen=True)
class Darkening(Term):
    strength: float = 0.5

    def __call__(self, batch):
        return -self.strength * batch.views.mean((1, 2, 3))


# Defining a term registers it globally, which would add settings to the tests of other modules.
del DEFINED_TERM_TYPES[Darkening.name]

QUICK = preset("frozen", **QUICK_0_5_0_SETTINGS).but(steps=3)
# By output directory: the input path, the method and the options.
JOBS = {
    "custom": ("originals", Method(terms=[Darkening()], steps=10, view_size=64), {}),
    "quick": ("originals/a.png", QUICK, {}),
    "site": (
        "originals/a.png",
        QUICK,
        {"site": "whatsapp", "quality": 90, "keep_rights": True, "seed": 7},
    ),
    "control": ("originals/a.png", preset("noise"), {}),
}


@pytest.fixture
def directory(tmp_path, isolated_storage):
    """A copy of the fixture, with its records installed in the data directory."""
    directory = shutil.copytree(FIXTURE_DIRECTORY, tmp_path / "album")
    for name, content in json.loads((directory / "records.json").read_bytes()).items():
        prefix = f"{directory}{os.sep}"
        if name.startswith("albums/"):
            prefix = json.dumps(prefix)[1:-1]
        path = get_data_directory() / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.replace("{directory}/", prefix).encode())
    return directory


def get_models(directory):
    models_directory = directory / "models"
    return Models(
        detector=models_directory / "detector.onnx",
        protecting_recognizer=models_directory / "recognizer.onnx",
        encoders=[],
    )


def run_job(directory, name, **changes):
    source, method, options = JOBS[name]
    options = {"keep_weak": True, **options}  # That release saved weak photos.
    return protect_album(
        directory / source, directory / name, method, get_models(directory), device="cpu", **(options | changes)
    )


@pytest.mark.parametrize(
    ("name", "expected_warnings"),
    [
        ("quick", [[RecordWarningCode.TOO_WEAK]]),
        ("site", [[RecordWarningCode.TOO_WEAK]]),
        ("control", [[RecordWarningCode.CONTROL]]),
    ],
    ids=["quick", "site", "control"],
)
def test_same_job_skips_every_photo_and_keeps_warnings(directory, name, expected_warnings, caplog):
    result = run_job(directory, name)

    assert {outcome.status for outcome in result.outcomes} == {OutcomeStatus.SKIPPED}
    assert [[warning.code for warning in outcome.record.warnings] for outcome in result.outcomes] == expected_warnings
    assert result.unverified_files == []
    assert read_files(directory / name) == read_files(FIXTURE_DIRECTORY / name)
    assert not [record for record in caplog.records if "storage" in record.name]


def test_custom_term_is_protected_again_in_place_because_its_source_is_unknown(directory):
    result = run_job(directory, "custom")

    assert [outcome.status for outcome in result.outcomes] == ["protected", "protected", "no face"]
    assert list_files(directory / "custom") == list_files(FIXTURE_DIRECTORY / "custom")
    assert len(run_job(directory, "custom").having("skipped")) == 3


def test_weak_result_is_withdrawn_by_default(directory):
    (outcome,) = run_job(directory, "site", keep_weak=False).outcomes

    assert outcome.status is OutcomeStatus.HELD_BACK
    assert list_files(directory / "site") == []


def test_forgetting_album_by_output_deletes_its_records_and_unattributed_caches(directory):
    delete_personal_data(list_album_data(directory / "custom"))

    stored_files = list_files(get_data_directory())
    assert [name for name in stored_files if name.startswith(("albums/files", "albums/faces", "saved/"))] == []


def test_different_job_replaces_earlier_output(directory):
    (outcome,) = run_job(directory, "quick", seed=1).outcomes

    assert outcome.status is OutcomeStatus.PROTECTED
    assert list_files(directory / "quick") == ["a.png"]
    assert read_files(directory / "quick") != read_files(FIXTURE_DIRECTORY / "quick")


@pytest.mark.parametrize("name", ["custom/a.png", "quick/a.png", "site/a.jpg"])
def test_earlier_output_is_rejected_as_input(directory, name):
    with pytest.raises(AlreadyProtectedError) as raised:
        protect_photos([read_photo(directory / name)], preset("quick", steps=1), get_models(directory))
    assert Path(raised.value.original_location) == directory / "originals" / "a.png"


def test_records_pair_outputs_with_originals(directory):
    (pair,) = find_album_pairs(directory / "originals", directory / "site").pairs
    assert (pair.original.name, pair.copy.name, pair.record.site) == ("a.png", "a.jpg", "whatsapp")


def test_history_names_targeted_recognizer(directory):
    recognizer_digest = compute_file_sha256(directory / "models" / "recognizer.onnx")
    original_digest = read_photo(directory / "originals" / "a.png").digest
    for name, expected in [
        ("quick/a.png", {recognizer_digest}),
        ("site/a.jpg", {recognizer_digest}),
        ("custom/a.png", set()),
    ]:
        assert find_targeted_recognizers(read_photo(directory / name).digest, original_digest) == expected


def test_forget_deletes_records_and_registered_report(directory, isolated_storage):
    report_path = directory / "private" / "report.json"
    (registration_path,) = (get_data_directory() / "elsewhere").iterdir()
    stored_mtime_ns = int(registration_path.read_bytes().split()[1])
    os.utime(report_path, ns=(stored_mtime_ns, stored_mtime_ns))
    if report_path.stat().st_mtime_ns != stored_mtime_ns:
        pytest.skip("the file system does not store modification times in nanoseconds")
    assert list_private_paths() == [report_path]

    for item in list_personal_data():
        item.delete()

    assert not report_path.exists()
    assert list_files(isolated_storage) == []


@pytest.mark.parametrize("case", RESUME_KEY_CASES, ids=lambda case: case["preset"])
def test_resume_key_matches_stored_key(case, tmp_path, monkeypatch):
    monkeypatch.setitem(DEFINED_TERM_TYPES, Darkening.name, Darkening)
    checkpoint_files = ["unet/config.json", "vae/config.json", ".cache/x", "model_index.json"]
    other_files = ["image_reward", "face_reward", "vocab.txt", "detector", "recognizer", "encoder"]
    for name in [f"checkpoint/{name}" for name in checkpoint_files] + other_files:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(name)
    preset_name, changes = resolve_0_5_0_preset(case["preset"], case.get("settings", {}))
    method = preset(preset_name, **changes)
    models = Models(
        *(tmp_path / name for name in ("checkpoint", "image_reward", "face_reward", "detector")),
        protecting_recognizer=tmp_path / "recognizer",
        encoders=[tmp_path / "encoder"] if method.needs.encoders else None,
    )
    options = SaveOptions.create(**case.get("save", {}))

    key = compute_resume_key(method, models.protection_files(method), case.get("seed", 0), options)

    assert key.matches(case["key"]) == ("darkening_weight" not in case.get("settings", {}))


@pytest.mark.skipif(os.name != "posix", reason="the key is of an absolute POSIX path")
def test_output_key_is_unchanged():
    assert compute_output_key(Path("/haa-output")) == "9950f1eb3535a047"
