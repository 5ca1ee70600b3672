from haa_engine import Box, Face
from haa_engine.protection.face_selection import FaceSelection, select_faces

LEFT = Face(Box(0, 0, 100, 100), 0.9)
OVERLAPPING = Face(Box(40, 0, 130, 90), 0.9)
DISTANT = Face(Box(500, 0, 550, 50), 0.9)


def test_select_faces_checks_loose_box_as_detected_and_reports_second_face_in_it():
    loose = Face(Box(0, 0, 150, 150), 1.0)
    assert select_faces([LEFT, OVERLAPPING], [loose], []) == FaceSelection(
        [loose], [], [OVERLAPPING], [LEFT, OVERLAPPING]
    )


def test_select_faces_checks_given_face_that_detector_misses():
    assert select_faces([LEFT], [DISTANT], [LEFT]) == FaceSelection([DISTANT], [LEFT], [], [DISTANT])


def test_select_faces_excludes_only_untouched_face_when_boxes_overlap():
    assert select_faces([LEFT, OVERLAPPING, DISTANT], None, [OVERLAPPING]).targets == [LEFT, DISTANT]
