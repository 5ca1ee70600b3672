from dataclasses import replace

import pytest
import torch

from haa_engine import Box, preset, read_photo
from haa_engine.images.geometry import compute_face_window, crop_and_resize
from haa_engine.images.tensors import pixels_to_tensor, tensor_to_pixels
from haa_engine.protection.augmentation import EotTransform
from haa_engine.protection.loaded_models import LoadedModels
from haa_engine.protection.target_faces import build_target_faces, select_faces_in_view

from support.loops import CPU


@pytest.fixture(scope="module")
def loaded_models(miniature_models):
    return LoadedModels(preset("quick"), miniature_models, CPU)


@pytest.fixture(scope="module")
def network(loaded_models):
    return next(iter(loaded_models.recognizers.values()))


@pytest.mark.parametrize("view_size", [128, 512])
@pytest.mark.parametrize("flip", [False, True])
@pytest.mark.parametrize("has_landmarks", [True, False])
def test_align_recovers_face_in_any_view(loaded_models, network, openpeople_directory, view_size, flip, has_landmarks):
    photo = read_photo(openpeople_directory / "P002" / "assets" / "amateur_selfie.jpg")
    detection = loaded_models.detector.detect(photo.pixels)[0]
    if not has_landmarks:
        detection = replace(detection, landmarks=())
    (faces,) = build_target_faces([photo], [[detection]], [network.recognizer])
    x, y = detection.box.center
    shifted_box = Box.from_center(x + 0.2 * detection.box.width, y, detection.box.height)
    window = compute_face_window(shifted_box, photo.width, photo.height, 1.7)
    view = EotTransform(flip=flip).apply(pixels_to_tensor(crop_and_resize(photo.pixels, window, view_size)))

    (face,) = select_faces_in_view(window, faces, view_size, flip)

    identity = face.identity_embeddings[network.recognizer.digest]
    assert network.embed_aligned_faces(face.align(view)[None]) @ identity > 0.9
    expected_box = loaded_models.detector.detect(tensor_to_pixels(view))[0].box
    assert face.box == pytest.approx(expected_box, abs=0.05 * view_size)


def test_build_target_faces_averages_only_same_person(loaded_models, network, miniature_directory):
    names = ("P001/photos/studio_portrait", "P001/photos/amateur_selfie", "P005/photos/studio_portrait")
    photos = [read_photo(miniature_directory / "people" / f"{name}.png") for name in names]
    detected_faces = [loaded_models.detector.detect(photo.pixels) for photo in photos]
    recognizer = network.recognizer
    target_faces = build_target_faces(photos, detected_faces, [recognizer])
    first, second, other = (face.identity_embeddings[recognizer.digest] for (face,) in target_faces)
    assert torch.equal(first, second)
    assert other.numpy() == pytest.approx(recognizer.embed_face(photos[2].pixels, detected_faces[2][0]), abs=1e-6)
