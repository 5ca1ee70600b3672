import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from haa_engine import Box
from haa_engine.protection.views import compute_views_per_step, plan_view_cycle

from support.scenes import scenes

VIEW_SIZE = 32


@given(scenes(max_face_count=30), st.integers(1, 20))
def test_view_cycle_covers_frame_and_faces_for_any_step_count(scene, step_count):
    width, height, face_boxes = scene
    views = plan_view_cycle(width, height, face_boxes, VIEW_SIZE)
    assert compute_views_per_step(views, step_count) * step_count >= len(views)
    covered = np.zeros((height, width), bool)
    for view in views:
        left, top, right, bottom = map(round, view.window.clip(width, height))
        covered[top:bottom, left:right] |= view.face_box is None
    assert covered.all()
    assert width == height == VIEW_SIZE or {view.face_box for view in views} - {None} == set(face_boxes)


def test_portrait_of_view_size_has_one_view_unless_face_is_small():
    views = plan_view_cycle(512, 512, [Box(160, 140, 350, 380)], 512)
    assert [view.window for view in views] == [Box(0, 0, 512, 512)]
    assert len(set(plan_view_cycle(512, 512, [Box(40, 40, 90, 100)], 512))) == 2


def test_typical_photo_takes_one_view_per_step_mostly_of_face():
    views = plan_view_cycle(4000, 3000, [Box(1000, 800, 1500, 1400)], 512)
    assert compute_views_per_step(views, 300) == 1
    assert [view.face_box is not None for view in views] == [True, False, True] * 3
