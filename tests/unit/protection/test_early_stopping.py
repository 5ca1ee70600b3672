from collections import Counter

import pytest

from haa_engine import Box, Face, Models, preset, term
from haa_engine.protection import strengthening
from haa_engine.protection.early_stopping import CHECK_INTERVAL
from haa_engine.protection.losses.context import Batch
from haa_engine.protection.pipeline import compute_protection

from support import tiny

STEP_COUNT = 4 * CHECK_INTERVAL
EASY_FACE = Face(Box(20, 20, 80, 90), 1.0)
HARD_FACE = Face(Box(300, 20, 360, 90), 1.0)


@pytest.fixture
def view_counts(monkeypatch):
    """Counts the views of each face. The easy face reaches its target after its first view, and the hard one never."""
    counts = Counter()

    def compute_likeness(batch, images, *arguments):
        faces = [view_faces[0].detection.box for view_faces in batch.faces]
        weights = [float(box == HARD_FACE.box or not counts[box]) for box in faces]
        counts.update(faces)
        return images.mean((1, 2, 3)) * images.new_tensor(weights)

    monkeypatch.setattr(Batch, "likeness", compute_likeness)
    monkeypatch.setattr(strengthening, "MAX_EXTRA_STEP_FACTOR", 0)
    return counts


def protect_faces(models, method, faces):
    events = []
    photo = tiny.create_photo(400, 120, face=False)
    compute_protection([photo], method, models, faces=[faces], faces_are_complete=True, on_progress=events.append)
    return [event for event in events if event.stage == "Protecting"]


def test_face_stops_after_one_interval_without_gradient_and_other_face_continues(models, view_counts):
    protect_faces(models, preset("quick", steps=STEP_COUNT), [EASY_FACE, HARD_FACE])
    assert view_counts == {EASY_FACE.box: 2 * CHECK_INTERVAL, HARD_FACE.box: STEP_COUNT}


def test_job_ends_with_full_progress_once_every_face_has_stopped(models, view_counts):
    face_models = Models(detector=None, protecting_recognizer=models.protecting_recognizer)
    events = protect_faces(face_models, preset("quick", steps=STEP_COUNT), [EASY_FACE])
    assert view_counts == {EASY_FACE.box: 2 * CHECK_INTERVAL}
    assert events[-1].done == events[-1].total == STEP_COUNT


def test_face_never_stops_beside_other_terms(models, view_counts):
    protect_faces(models, preset(terms=[term("latent"), term("pixel_identity")], steps=STEP_COUNT), [EASY_FACE])
    assert view_counts == {EASY_FACE.box: STEP_COUNT}
