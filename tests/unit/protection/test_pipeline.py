import pytest
import torch

from haa_engine import preset, protect_photos
from haa_engine.models.loading import load_recognizer
from haa_engine.protection.errors import UnchangedPhotoError
from haa_engine.protection.pipeline import compute_protection
from haa_engine.protection.similarity_meter import SimilarityMeter
from haa_engine.runtime.errors import InvalidArgumentError
from haa_engine.storage.errors import AlreadyProtectedError
from haa_engine.storage.history import find_targeted_recognizers
from haa_engine.storage.lineage import find_original_location

from support import tiny


def test_protect_photos_rejects_unchanged_photo(models):
    with pytest.raises(UnchangedPhotoError):
        protect_photos([tiny.create_photo()], preset(steps=1, budget_levels=1, step_fraction=0.001), models)


@pytest.mark.parametrize(
    ("photo_count", "options", "parameter"),
    [
        (0, {}, "photos"),
        (1, {"faces": [[], []]}, "faces"),
        (1, {"untouched_faces": []}, "untouched_faces"),
        (1, {"seed": -1}, "seed"),
    ],
)
def test_protect_photos_rejects_invalid_argument(models, photo_count, options, parameter):
    with pytest.raises(InvalidArgumentError) as raised:
        protect_photos([tiny.create_photo() for _ in range(photo_count)], preset(), models, **options)
    assert raised.value.details["parameter"] == parameter


def test_protect_photos_works_in_inference_mode_and_preserves_global_rng(models):
    rng_state = torch.get_rng_state()
    with torch.inference_mode():
        (result,) = protect_photos([tiny.create_photo()], preset(steps=7), models)
    assert result.largest_change_levels > 0
    assert torch.equal(rng_state, torch.get_rng_state())


@pytest.mark.parametrize(("similarity", "expects_finishing"), [(0.19, False), (0.21, True)])
def test_finishing_steps_run_only_above_similarity_threshold(models, monkeypatch, similarity, expects_finishing):
    monkeypatch.setattr(SimilarityMeter, "measure", lambda meter, photo: [{"a": 0.0, "b": 0.0}])
    monkeypatch.setattr(SimilarityMeter, "measure_posted", lambda meter, photo: [{"a": 0.0, "b": similarity}])
    reports = []
    protect_photos([tiny.create_photo()], preset("quick", steps=4), models, on_progress=reports.append)
    assert any(progress.stage == "Finishing faces" for progress in reports) == expects_finishing


def test_only_protect_photos_writes_records(models, isolated_storage):
    photo = tiny.create_photo()
    method = preset(steps=1)
    (computed,) = compute_protection([photo], method, models)
    assert not [path for path in isolated_storage.rglob("*") if path.is_file()]

    (result,) = protect_photos([photo], method, models)
    assert result.photo.digest == computed.photo.digest
    assert find_original_location(result.photo.digest) == photo.name
    recognizer = load_recognizer(models, models.protecting_recognizer)
    assert find_targeted_recognizers(result.photo.digest, photo.digest) == {recognizer.digest}
    with pytest.raises(AlreadyProtectedError):
        protect_photos([result.photo], method, models)


def test_protect_photos_records_no_lineage_for_control(models, isolated_storage):
    (result,) = protect_photos([tiny.create_photo()], preset("noise"), models)
    assert find_original_location(result.photo.digest) is None
