import math

import numpy as np
import pytest
import torch
from PIL import Image

from haa_engine.models.errors import InvalidModelError, UnsupportedModelError
from haa_engine.models.face.detector import FaceDetector

from support import tiny

CPU = torch.device("cpu")


def test_face_detector_rejects_corrupt_file(tmp_path):
    (tmp_path / "det.onnx").write_bytes(b"not a model")
    with pytest.raises(InvalidModelError, match=r"det\.onnx"):
        FaceDetector(tmp_path / "det.onnx", CPU)


def test_face_detector_rejects_recognizer(models):
    with pytest.raises(UnsupportedModelError, match=models.recognizer.name):
        FaceDetector(models.recognizer, CPU)


def test_face_detector_falls_back_to_cpu_when_cuda_provider_fails(models, monkeypatch):
    import onnxruntime

    session_class = onnxruntime.InferenceSession
    requested_providers = []

    def create_cpu_only_session(source, options, providers):
        requested_providers.append(providers[0])
        if len(providers) > 1:
            raise RuntimeError("cuDNN is missing")
        return session_class(source, options, providers=providers)

    FaceDetector(models.detector, CPU)  # insightface subclasses InferenceSession on import, so import it first.
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: ["CUDAExecutionProvider"])
    monkeypatch.setattr(onnxruntime, "InferenceSession", create_cpu_only_session)
    assert FaceDetector(models.detector, torch.device("cuda")).detect(tiny.create_photo().pixels)
    assert requested_providers[0][0] == "CUDAExecutionProvider"
    assert requested_providers[1] == "CPUExecutionProvider"


def test_face_detector_falls_back_to_onnxruntime_when_torch_fails(models, monkeypatch, caplog):
    def raise_error(*arguments):
        raise RuntimeError("no kernel image")

    monkeypatch.setenv("HAA_SPEEDUPS", "detector")
    monkeypatch.setattr("haa_engine.models.face.torch_session.TorchSession", raise_error)
    assert FaceDetector(models.detector, torch.device("cuda")).detect_upright(tiny.create_photo().pixels)
    assert "no kernel image" in caplog.text


def test_detect_gives_each_small_face_its_own_angle(miniature_models, miniature_directory):
    angles = [0, 45, 135, 180, 225, 300]
    group = Image.new("RGB", (100 * len(angles), 100))
    for index, angle in enumerate(angles):
        portrait = Image.open(miniature_directory / f"people/P00{index + 1}/photos/studio_portrait.png")
        group.paste(portrait.resize((70, 70)).rotate(-angle, Image.Resampling.BICUBIC), (100 * index + 15, 15))
    faces = sorted(FaceDetector(miniature_models.detector, CPU).detect(np.asarray(group)), key=lambda face: face.box)
    errors = [math.remainder(face.angle_degrees - angle, 360) for face, angle in zip(faces, angles, strict=True)]
    assert errors == pytest.approx([0] * len(angles), abs=15)
