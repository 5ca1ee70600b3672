"""Ways in which an unprotected photo could be reported as protected.

Every test runs without the shared files. Those that take `face_set` run on `support.synthetic_faces` with the tiny
diffusion model, and again on the miniature's trained networks and real portraits where those are available.
"""

import json
import shutil
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file, save_file

from haa_engine import (
    Models,
    Photo,
    Sampling,
    preset,
    protect_photos,
    read_photo,
    read_photos,
    recipe,
    save_photos,
    verify_photos,
)
from haa_engine.evaluation.errors import MultipleIdentitiesError, PairingError
from haa_engine.evaluation.fine_tuning_attack import FineTuningAttack
from haa_engine.evaluation.identity_clusters import IdentityClusters
from haa_engine.evaluation.metrics import MetricSuite
from haa_engine.evaluation.pairing import pair_photos
from haa_engine.evaluation.verdict import VerdictLevel
from haa_engine.images.rotation import rotate_photo
from haa_engine.images.transforms import simulate_upload
from haa_engine.models.face.detector import MIN_FACE_PIXELS, FaceDetector
from haa_engine.models.loading import load_detector, load_dino, load_recognizer
from haa_engine.protection.errors import UnusableCheckpointError
from haa_engine.protection.losses.base import TargetThreat
from haa_engine.protection.losses.identity import DecodedIdentity
from haa_engine.protection.marks import WarningKind
from haa_engine.protection.result import ScoreChange
from haa_engine.runtime.device import Runtime
from haa_engine.runtime.progress import ignore_progress

from support import synthetic_faces, tiny
from support.command import build_verify_options
from support.random_perturbation import perturb_randomly, write_noisy_copies

CPU = Runtime.select("cpu")
# The face in each openpeople person's studio portrait, as (left, top, right, bottom).
STUDIO_FACE_BOXES = {
    1: (651, 411, 1410, 1509),
    2: (643, 379, 1379, 1428),
    3: (675, 296, 1345, 1247),
    4: (585, 190, 1471, 1460),
    5: (702, 222, 1355, 1178),
    6: (647, 288, 1398, 1335),
}


@dataclass(frozen=True)
class FaceSet:
    """Six people, numbered from 1, in 128-pixel photos, and models that detect and recognize them.

    The same recognizer protects and judges. Each function takes a person's number.
    """

    models: Models
    get_portrait: Callable[[int], Image.Image]
    get_photos: Callable[[int], list[Photo]]  # Four photos.
    get_references: Callable[[int], list[Photo]]  # Seven other photos.

    def load_detector(self):
        return load_detector(self.models, CPU.device)

    def cluster_faces(self, photos):
        return IdentityClusters(photos, self.load_detector(), load_recognizer(self.models), ignore_progress)


def create_synthetic_face_set(models, directory):
    detector, recognizer = directory / "detector.onnx", directory / "recognizer.onnx"
    synthetic_faces.write_detector(detector)
    synthetic_faces.write_recognizer(recognizer)
    return FaceSet(
        replace(models, detector=detector, recognizer=recognizer, protecting_recognizer=recognizer, dino=None),
        synthetic_faces.create_portrait,
        lambda person: synthetic_faces.create_photos(person, range(4)),
        lambda person: synthetic_faces.create_photos(person, range(4, 11)),
    )


def create_miniature_face_set(models, directory):
    return FaceSet(
        models,
        lambda person: Image.open(directory / f"people/P00{person}/photos/studio_portrait.png"),
        lambda person: read_photos(sorted(directory.glob(f"people/P00{person}/photos/*.png"))),
        lambda person: read_photos(sorted(directory.glob(f"people/P00{person}/reference/*.png"))),
    )


@pytest.fixture(scope="module", params=["synthetic", "miniature"])
def face_set(request, tmp_path_factory):
    if request.param == "synthetic":
        return create_synthetic_face_set(request.getfixturevalue("models"), tmp_path_factory.mktemp("face_models"))
    return create_miniature_face_set(*map(request.getfixturevalue, ("miniature_models", "miniature_directory")))


@pytest.fixture(scope="module")
def clean_photos(face_set):
    return face_set.get_photos(3)


@pytest.fixture(scope="module")
def protected_photos(face_set, clean_photos):
    """`clean_photos`, optimized against the recognizer that also judges."""
    return [result.photo for result in protect_photos(clean_photos, preset("quick", steps=30), face_set.models)]


def add_faint_noise(photos):
    return [perturb_randomly(photo, 1) for photo in photos]


def open_studio_portrait(openpeople_directory, person):
    return Image.open(openpeople_directory / f"P00{person}" / "assets" / "studio_portrait.jpg")


@pytest.mark.parametrize("other_person", range(2, 7))
def test_pair_photos_rejects_same_scene_with_different_small_face(openpeople_directory, other_person):
    def create_wide_shot(person):
        face = open_studio_portrait(openpeople_directory, person).resize((46, 58), box=STUDIO_FACE_BOXES[person])
        scene = Image.radial_gradient("L").resize((2400, 1600)).convert("RGB")
        scene.paste(face, (1200, 700))
        return Photo(np.asarray(scene), f"person {person}")

    with pytest.raises(PairingError) as raised:
        pair_photos([create_wide_shot(1)], [create_wide_shot(other_person)])
    assert raised.value.details["unpaired"] == ["clean person 1", f"protected person {other_person}"]


@pytest.mark.parametrize("box", [(0, 200, 1696, 2320), (350, 300, 1350, 1300), (600, 500, 1000, 900)], ids=str)
def test_pair_photos_locates_cropped_copy_and_crops_control(openpeople_directory, box):
    other, original = (
        Photo(np.asarray(open_studio_portrait(openpeople_directory, person).resize((1696, 2528))), f"person {person}")
        for person in (2, 1)
    )
    perturbation = np.random.default_rng(0).choice([-16, 16], (316, 212, 3)).repeat(8, 0).repeat(8, 1)
    perturbed = Image.fromarray((original.pixels + perturbation).clip(0, 255).astype(np.uint8))
    served = Photo(simulate_upload(np.asarray(perturbed.crop(box)), 1080))

    uncropped_pair, cropped_pair = pair_photos([other, original], [served, other])
    assert (uncropped_pair.crop, uncropped_pair.create_control()) == (None, other)
    assert cropped_pair.crop == pytest.approx(box, abs=2)
    assert np.abs(cropped_pair.create_control().pixels.astype(int) - served.pixels).mean() < 16
    with pytest.raises(PairingError):
        pair_photos([other], [served])


@pytest.mark.parametrize("quarter_turns", [1, 2, 3])
def test_protect_photos_perturbs_rotated_photo_like_upright_one(face_set, quarter_turns):
    upright = Photo(np.asarray(face_set.get_portrait(3).resize((512, 512)).crop((0, 0, 512, 480))))
    rotated = rotate_photo(upright, quarter_turns)
    (upright_result,) = protect_photos([upright], preset(steps=1), face_set.models)
    (rotated_result,) = protect_photos([rotated], preset(steps=1), face_set.models)
    assert rotated_result.photo.pixels.shape == rotated.pixels.shape
    perturbations = [
        (photo.pixels.astype(int) - upright.pixels).ravel()
        for photo in (rotate_photo(rotated_result.photo, -quarter_turns), upright_result.photo)
    ]
    assert np.corrcoef(perturbations)[0, 1] > 0.9


@pytest.mark.parametrize(("face_height", "quarter_turns"), [(58, 2), (MIN_FACE_PIXELS, 0)])
def test_detect_finds_every_small_face_in_large_photo(face_set, face_height, quarter_turns):
    detector = face_set.load_detector()
    group = Image.new("RGB", (8000, 1200), "grey")
    for index in range(12):
        portrait = face_set.get_portrait(index % 6 + 1)
        side = round(face_height * portrait.height / detector.detect_upright(np.asarray(portrait))[0].box.height)
        group.paste(portrait.resize((side, side)), (300 + 640 * index, 90 * index))
    faces = detector.detect(np.asarray(group.rotate(90 * quarter_turns)))
    assert [face.quarter_turns for face in faces] == [quarter_turns] * 12


@pytest.mark.parametrize(
    "corrupt_weight", [torch.zeros_like, lambda weight: 0.05 * torch.randn_like(weight)], ids=["zeros", "random"]
)
def test_protect_photos_rejects_checkpoint_that_cannot_denoise(models, tmp_path, corrupt_weight):
    torch.manual_seed(0)
    checkpoint = shutil.copytree(models.checkpoint, tmp_path / "corrupt")
    (path,) = checkpoint.glob("unet/*.safetensors")
    save_file({name: corrupt_weight(weight) for name, weight in load_file(path).items()}, path, {"format": "pt"})
    with pytest.raises(UnusableCheckpointError):
        protect_photos([tiny.create_photo()], preset(steps=1), replace(models, checkpoint=checkpoint))


@pytest.mark.parametrize(
    ("before", "after", "is_sufficient"),
    [(0.28, 0.27, False), (0.05, 0.0, False), (0.8, 0.65, False), (0.6, 0.1, True)],
)
def test_identity_score_change_requires_large_drop(before, after, is_sufficient):
    assert ScoreChange("", DecodedIdentity.score, 0, before, after).is_sufficient == is_sufficient


@pytest.mark.parametrize("preset_name", ["standard", "paper", "advdm", "photoguard"])
def test_protect_photos_marks_single_step_as_too_weak(face_set, preset_name):
    (result,) = protect_photos(face_set.get_photos(4)[:1], preset(preset_name, steps=1), face_set.models)
    assert result.warnings[0].kind is WarningKind.TOO_WEAK
    assert result.marks[0] in result.summary()


def test_protect_photos_reports_similarity_of_each_face_in_saved_file(face_set, tmp_path):
    photo = Photo(np.hstack([np.asarray(face_set.get_portrait(person)) for person in (1, 5)]))
    (result,) = protect_photos([photo], preset(steps=8), face_set.models)
    saved = read_photo(save_photos([result.photo], tmp_path, keep_weak=True)[0])
    recognizer = load_recognizer(face_set.models)
    detector = face_set.load_detector()
    expected = [
        max(
            float(recognizer.embed_face(saved.pixels, alignment) @ recognizer.embed_face(photo.pixels, face))
            for alignment in (face, detector.relocate(saved.pixels, face))
        )
        for face in result.faces
    ]
    assert len(expected) == 2
    assert result.likenesses == [{recognizer.name: pytest.approx(similarity, abs=1e-4)} for similarity in expected]
    assert result.after.identity == pytest.approx(max(expected), abs=1e-4)
    assert all(f"({recognizer.name}) +1.00 to {similarity:+.2f}" in result.summary() for similarity in expected)


def test_paper_preset_does_not_claim_face_swap_protection():
    assert preset("paper").threats == {TargetThreat.FINE_TUNING}
    assert "NOT face swaps" in preset("paper").caveat


def test_identity_clusters_gives_each_person_one_cluster(face_set):
    # The miniature's recognizer confuses persons 2, 4 and 6, so only one of them is included.
    photos = []
    for person in (1, 3, 4, 5):
        photos += face_set.get_photos(person) + face_set.get_references(person)[:2]
    labels = [observation.identity for observation in face_set.cluster_faces(photos).observations]
    assert len(set(labels)) == 4
    assert labels == [label for label in labels[::6] for _ in range(6)]


def test_verify_photos_rejects_photos_of_two_people(face_set):
    photos = [
        replace(photo, name=f"{person}-{photo.name}") for person in (1, 2) for photo in face_set.get_photos(person)[:2]
    ]
    with pytest.raises(MultipleIdentitiesError) as raised:
        verify_photos(photos, add_faint_noise(photos), recipe(steps=1), models=face_set.models)
    main_person = raised.value.details["main_photo"][0]
    assert raised.value.details["photos"] == [photo.name for photo in photos if photo.name[0] != main_person]


def test_select_main_face_ignores_larger_bystander(face_set):
    main_photos = face_set.get_photos(1)[1:]
    group = Image.new("RGB", (500, 300), "grey")
    group.paste(main_photos[0].to_pil(), (10, 90))
    group.paste(face_set.get_portrait(5).resize((280, 280)), (200, 10))
    pixels = np.asarray(group)
    faces = face_set.load_detector().detect(pixels)
    assert faces[0].box.left > 200  # The bystander's face is the largest.
    assert face_set.cluster_faces([*main_photos[1:], Photo(pixels)]).select_main_face(pixels, faces).box.right < 200


def test_swap_attack_needs_no_checkpoint_and_is_self_graded_by_targeted_recognizer(
    run_cli, face_set, clean_photos, protected_photos, tmp_path
):
    save_photos(clean_photos, tmp_path / "clean", "jpeg")
    save_photos(protected_photos, tmp_path / "protected", "jpeg")
    arguments = ["verify", "--attack=swap", "--clean", tmp_path / "clean", "--out", tmp_path / "out"]
    arguments += [option for option in build_verify_options(face_set.models) if not option.startswith("--checkpoint")]

    stdout = run_cli(*arguments, "--protected", tmp_path / "protected").stdout
    assert "Face swap: SELF-GRADED" in stdout
    assert "Fine-tuning: NOT TESTED" in stdout
    report = json.loads((tmp_path / "out" / "report.json").read_text())
    assert (report["verdict"], report["clean"]["fdsr"]) == (VerdictLevel.SELF_GRADED, "not measured")
    (reading,) = report["swap"]
    assert list(reading["protected"]) == ["as saved", "as saved, averaged", "posted", "posted, averaged"]
    assert max(reading["protected"].values()) < 0.4 < min(reading["clean"].values())

    noisy_directory = write_noisy_copies(tmp_path / "clean", tmp_path / "noisy")
    assert "Face swap: NOT PROTECTED" in run_cli(*arguments, "--protected", noisy_directory).stdout


def test_swap_attack_succeeds_with_one_unprotected_photo(face_set, clean_photos, protected_photos):
    mixed_photos = [*protected_photos[:3], *add_faint_noise(clean_photos[3:])]
    result = verify_photos(clean_photos, mixed_photos, recipe("swap"), models=face_set.models)
    assert result.verdict.level is VerdictLevel.NOT_PROTECTED
    assert result.swaps[0].aimed_at is True
    assert [face.photo for face in result.verdict.evidence.recognized_faces] == [clean_photos[3].name]


def test_swap_attack_succeeds_if_only_detector_fails(face_set, clean_photos, monkeypatch):
    monkeypatch.setattr(FaceDetector, "detect_upright", lambda *arguments: [])
    result = verify_photos(clean_photos, add_faint_noise(clean_photos), recipe("swap"), models=face_set.models)
    assert result.verdict.level is VerdictLevel.NOT_PROTECTED


@pytest.mark.usefixtures("isolated_storage")
@pytest.mark.parametrize("face_set", ["synthetic"], indirect=True)
def test_fine_tuning_attack_that_memorizes_photos_is_never_passed(
    face_set, clean_photos, protected_photos, monkeypatch
):
    """The tiny model learns no face, so each fine-tuned model outputs its training photos instead."""

    def generate_training_photos(attack, weights, sampling, seed, label):
        photos = weights.training.photos if weights else face_set.get_photos(5)
        return [replace(photo, name=str(index)) for index, photo in enumerate([*photos, *photos])], None

    monkeypatch.setattr(FineTuningAttack, "generate_images", generate_training_photos)
    attack = (recipe("lora", steps=1), Sampling(("sks",)), face_set.models)
    assert (
        verify_photos(clean_photos, add_faint_noise(clean_photos), *attack).verdict.level is VerdictLevel.NOT_PROTECTED
    )
    assert verify_photos(clean_photos, protected_photos, *attack).verdict.level is VerdictLevel.SELF_GRADED


def test_dino_recognizes_person_where_recognizer_is_fooled(
    require_real_models, face_set, clean_photos, protected_photos
):
    real_models = require_real_models("dino")
    assert load_dino(real_models) is load_dino(real_models)
    models = replace(face_set.models, store=real_models.store, dino="dino")
    suite = MetricSuite(models, face_set.get_references(3), CPU, ignore_progress)
    clean = suite.measure_images(clean_photos, ["a"])
    protected = suite.measure_images(protected_photos, ["a"])
    other_person = suite.measure_images(face_set.get_photos(5), ["a"])
    assert protected.face_similarity.value < 0.25 < clean.face_similarity.value
    assert protected.dino_similarity.value > (clean.dino_similarity.value + other_person.dino_similarity.value) / 2
    assert clean.dino_similarity.value > other_person.dino_similarity.value + 0.1
