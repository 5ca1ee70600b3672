from haa_engine.evaluation.measurement import Measurement


def test_compute_metrics_counts_missing_face_as_zero_only_in_face_similarity():
    metrics = Measurement([0.6, 0.4, None, None]).compute_metrics()
    assert metrics["fdsr"].value == 0.5
    assert metrics["face_similarity"].value == 0.25
    assert metrics["face_similarity_detected"].value == 0.5


def test_compute_metrics_has_no_detected_similarity_without_faces():
    assert Measurement([None]).compute_metrics()["face_similarity_detected"] is None
