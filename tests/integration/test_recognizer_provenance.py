"""Determining which face recognisers a photo was protected against."""

import logging
import shutil
from dataclasses import replace

import pytest

from haa_engine import Photo, preset, protect_photos, read_photo, save_photo
from haa_engine.evaluation.comparability import is_recognizer_targeted
from haa_engine.evaluation.pairing import attach_history
from haa_engine.models.catalog.entries import get_entry, load_catalog
from haa_engine.models.errors import MissingModelError
from haa_engine.models.face.recognizer import FaceRecognizer
from haa_engine.protection.pipeline import compute_protection

from support import tiny


def test_history_identifies_photos_and_recognizers_by_content(models, tmp_path):
    clean, unrelated = tiny.create_photo(seed=701), tiny.create_photo(seed=702)
    renamed_target = FaceRecognizer(shutil.copy(models.protecting_recognizer, tmp_path / "renamed.onnx"))
    judge = FaceRecognizer(models.recognizer)
    standard_photo = protect_photos([clean], preset("standard", steps=3), models)[0].photo
    paper_photo = protect_photos([clean], preset("paper", steps=3), models)[0].photo
    lossless = read_photo(save_photo(standard_photo, tmp_path, "png", keep_weak=True))
    lossy = read_photo(save_photo(standard_photo, tmp_path, "jpeg", keep_weak=True))

    def is_targeted(recognizer, photos, originals):
        return is_recognizer_targeted(recognizer, list(map(attach_history, photos, originals)))

    assert is_targeted(renamed_target, [lossless], [unrelated]) is True
    assert is_targeted(renamed_target, [lossy], [clean]) is True
    assert is_targeted(renamed_target, [paper_photo, lossless], [clean, clean]) is True
    assert is_targeted(renamed_target, [paper_photo], [clean]) is False
    assert is_targeted(renamed_target, [clean], [clean]) is False
    assert is_targeted(judge, [lossless], [clean]) is False
    assert is_targeted(judge, [lossless, tiny.create_photo(seed=703)], [clean, unrelated]) is None
    assert is_targeted(renamed_target, [Photo(paper_photo.pixels)], [clean]) is False


def test_provenance_needs_no_history_and_default_recognizer_counts_as_targeted(models, monkeypatch):
    recognizer = FaceRecognizer(models.protecting_recognizer)
    clean = tiny.create_photo(seed=704)
    photo = compute_protection([clean], preset(steps=2), models)[0].photo
    without_provenance = attach_history(Photo(photo.pixels), clean)
    assert is_recognizer_targeted(recognizer, [attach_history(photo, clean)]) is True
    assert is_recognizer_targeted(recognizer, [without_provenance]) is None

    monkeypatch.setitem(load_catalog(), "recognizer", replace(get_entry("recognizer"), sha256=recognizer.digest))
    assert is_recognizer_targeted(recognizer, [without_provenance]) is True


def test_protect_photos_succeeds_with_unwritable_history(models, tmp_path, monkeypatch, caplog):
    (tmp_path / "file").touch()
    monkeypatch.setattr("platformdirs.user_data_path", lambda *_, **__: tmp_path / "file")
    assert protect_photos([tiny.create_photo()], preset(steps=2), models)[0].largest_change_levels > 0
    assert ("haa_engine.storage.history", logging.WARNING) in [(log.name, log.levelno) for log in caplog.records]


def test_paper_preset_needs_no_recognizer(models):
    models = replace(models, protecting_recognizer="recognizer")  # A catalog entry that is not on disk.
    assert protect_photos([tiny.create_photo()], preset("paper", steps=2), models)[0].after.identity is None
    with pytest.raises(MissingModelError, match="haa download recognizer"):
        protect_photos([tiny.create_photo()], preset(steps=2), models)
