"""Detect Faces, One-Step Decode and Score Aesthetics."""

import json
import math

from support.graphs import TINY_CHECKPOINT, Graph


def evaluate_output(graph, link):
    """Run a copy of `graph`, and return the values of one output as text."""
    probe = Graph(graph.host)
    probe.prompt = dict(graph.prompt)
    probe.add_text_previews(link)
    result = probe.run()
    assert result.error is None
    return result.texts


def test_detect_faces_outputs_boxes_and_masks(host, host_album_directory):
    graph = Graph(host)
    images, *_ = graph.add_node("HAALoadPhotos", folder=host_album_directory.name)
    _, masks, _, boxes = graph.add_node("HAADetectFaces", images=images)
    cutout_boxes, wall_boxes = json.loads(evaluate_output(graph, boxes)[0])
    left, top, right, bottom = cutout_boxes[0]
    assert left < 75 < right
    assert top < 50 < bottom
    assert wall_boxes == []
    assert len(evaluate_output(graph, masks)) == 2


def test_score_aesthetics_scores_original_and_decoded_images(host, host_album_directory):
    graph = Graph(host)
    images, *_ = graph.add_node("HAALoadPhotos", folder=host_album_directory.name)
    diffusion_model, *_ = graph.add_node("HAALoadDiffusionModel", checkpoint=TINY_CHECKPOINT)
    reward_models, *_ = graph.add_node("HAALoadRewardModels")
    decoded_images, *_ = graph.add_node("HAAOneStepDecode", images=images, diffusion_model=diffusion_model)
    original_outputs = graph.add_node("HAAScoreAesthetics", images=images, reward_models=reward_models)
    decoded_outputs = graph.add_node("HAAScoreAesthetics", images=decoded_images, reward_models=reward_models)

    image_scores, face_scores, decoded_scores = (
        [float(text) for text in evaluate_output(graph, link)]
        for link in (original_outputs[0], original_outputs[1], decoded_outputs[0])
    )
    assert [math.isnan(score) for score in face_scores] == [False, True]
    assert all(map(math.isfinite, image_scores + decoded_scores))
    assert image_scores != decoded_scores
