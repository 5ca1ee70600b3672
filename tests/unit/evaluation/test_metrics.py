from dataclasses import replace

import pytest
import torch
from skimage import data

from haa_engine.evaluation.errors import NoReferenceFaceError
from haa_engine.evaluation.metrics import MetricSuite
from haa_engine.images.rotation import rotate_photo
from haa_engine.models import perceptual
from haa_engine.models.catalog.entries import load_catalog
from haa_engine.models.catalog.store import ModelStore
from haa_engine.models.errors import InvalidModelError, UnsupportedModelError
from haa_engine.runtime.device import Runtime
from haa_engine.runtime.filesystem import compute_file_sha256
from haa_engine.runtime.progress import ignore_progress

from support import synthetic_faces, tiny
from support.albums import create_synthetic_models

CPU = Runtime.select("cpu")


def create_suite(models, reference_has_face=True):
    return MetricSuite(models, [tiny.create_photo(face=reference_has_face)], CPU, ignore_progress)


def test_measure_images_gives_none_for_image_without_face(models, monkeypatch):
    tiny.disable_orientation_search(monkeypatch)
    measurement = create_suite(models).measure_images([tiny.create_photo(), tiny.create_photo(face=False)], ["a"])
    assert measurement.similarities == [pytest.approx(1), None]


def test_measure_images_propagates_detector_failure(models, monkeypatch):
    suite = create_suite(models)
    monkeypatch.setattr("insightface.model_zoo.scrfd.SCRFD.detect", lambda *arguments, **options: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        suite.measure_images([tiny.create_photo()], ["a"])


def test_metric_suite_rejects_reference_without_face(models):
    with pytest.raises(NoReferenceFaceError):
        create_suite(models, reference_has_face=False)


def test_metric_suite_rejects_detector_as_recognizer(models):
    with pytest.raises(UnsupportedModelError):
        create_suite(replace(models, recognizer=models.detector))


def test_metric_suite_skips_missing_reward_model(models):
    suite = create_suite(replace(models, image_reward="imagereward"))
    assert suite.measure_images([tiny.create_photo()], ["a"]).compute_metrics()["image_reward"] is None
    assert "haa download imagereward" in suite.notes[0]


def test_fid_verifies_checksum_and_grows_with_difference(tmp_path, monkeypatch):
    inception = pytest.importorskip("torch_fidelity", reason="needs the metrics extra").FeatureExtractorInceptionV3
    with monkeypatch.context() as patch:
        patch.setattr(torch, "load", lambda *arguments, **options: None)
        patch.setattr(inception, "load_state_dict", lambda *arguments: None)
        network = inception("random", ["2048"], "unused")
    for weight in network.parameters():
        if weight.ndim == 4:
            torch.nn.init.kaiming_normal_(weight)
    store = ModelStore(tmp_path)
    entry = load_catalog()["inception"]
    path = store.get_download_path(entry)
    path.parent.mkdir()
    torch.save(network.state_dict(), path)
    with pytest.raises(InvalidModelError):
        perceptual.Fid(store, CPU.device)

    monkeypatch.setitem(load_catalog(), "inception", replace(entry, sha256=compute_file_sha256(path)))
    compute_fid = perceptual.Fid(store, CPU.device)
    images = [data.astronaut(), data.chelsea(), data.coffee()]
    assert abs(compute_fid(images, images)) < compute_fid(images, [image // 4 for image in images]) / 100


def test_search_all_orientations_recognizes_rotated_face(models, tmp_path):
    face_models = create_synthetic_models(tmp_path)
    models = replace(models, detector=face_models.detector, recognizer=face_models.protecting_recognizer, dino=None)
    reference, photo = synthetic_faces.create_photos(2, range(2))
    suite = MetricSuite(models, [reference], Runtime.select("cpu"), ignore_progress, search_all_orientations=True)
    assert suite.measure_images([rotate_photo(photo, 1)], ["a"]).similarities[0] > 0.6
