"""Verify Protection and Evaluate."""

import re

import pytest

from support import tiny
from support.graphs import FAST_SETTINGS, Graph
from support.node_scenarios import fetch_summaries, load_template, prepare_stress_test
from support.random_perturbation import write_noisy_copies


def add_fine_tuning_attack(graph, images, **inputs):
    """Add DreamBooth Test and Generate Samples, and return the outputs of the latter."""
    diffusion_model, *_ = graph.add_node("HAALoadDiffusionModel")
    tuned_model, *_ = graph.add_node("HAADreamBoothTest", images=images, diffusion_model=diffusion_model, **inputs)
    return graph.add_node("HAAGenerateSamples", tuned_model=tuned_model, prompts="sks")


@pytest.mark.parametrize(
    ("node_type", "widgets", "differing_setting"),
    [
        ("HAADreamBoothTest", {"steps": 1}, "steps"),
        ("HAADreamBoothTest", {"random_seed": 5}, "training_seed"),
        ("HAAGenerateSamples", {"guidance": 1.0}, "guidance"),
        ("HAAEditPhotos", {"edit": "blur"}, "edits"),
    ],
)
def test_evaluate_rejects_attacks_with_different_settings(
    host, host_album_directory, node_type, widgets, differing_setting
):
    # This workflow has separate nodes for the control, so one side can be changed.
    graph = prepare_stress_test(Graph.from_stored_workflow(host, "0.3.0", "stress_test"), host_album_directory)
    graph.get_inputs(node_type).update(widgets)
    result = graph.run()
    assert result.error_type == "IncomparableAttacksError"
    assert f" {differing_setting} (" in result.error


@pytest.mark.parametrize("source", ["black", "edited"])
def test_evaluate_gives_no_verdict_without_provenance(host, host_album_directory, source):
    graph = Graph(host)
    photos, *_ = graph.add_node("HAALoadPhotos", folder=host_album_directory.name)
    control_images, *_ = add_fine_tuning_attack(graph, photos)
    if source == "black":
        images, *_ = graph.add_node("EmptyImage", width=64, height=64, batch_size=2, color=0)
    else:
        images, *_ = graph.add_node("ImageInvert", image=add_fine_tuning_attack(graph, photos)[0])
    graph.add_node("HAAEvaluate", images=images, control_images=control_images, reference_images=photos)
    result = graph.set_widgets(**FAST_SETTINGS).run(workflow_id=host_album_directory.name)
    summary = fetch_summaries(host, host_album_directory.name)[graph.get_node_id("HAAEvaluate")]
    assert summary["verdicts"] == {}
    assert result.summaries[-1].startswith("No verdict")
    assert ["Face similarity", "0.00"] in [[row[0], row[2][:4]] for row in summary["table"]]


def test_evaluate_rejects_attacks_on_unpaired_photos(host, host_album_directory):
    graph = Graph(host)
    photos, *_ = graph.add_node("HAALoadPhotos", folder=host_album_directory.name)
    other_photos, *_ = graph.add_node("EmptyImage", width=64, height=64, batch_size=2, color=0)
    control_images, *_ = add_fine_tuning_attack(graph, photos)
    images, *_ = add_fine_tuning_attack(graph, other_photos)
    graph.add_node("HAAEvaluate", images=images, control_images=control_images, reference_images=photos)
    assert graph.set_widgets(**FAST_SETTINGS).run().error_type == "PairingError"


def test_verdict_is_self_graded_with_targeted_recognizer_and_other_references(host, host_album_directory):
    name = host_album_directory.name
    (host_album_directory / "other").mkdir()
    tiny.create_photo(seed=77).to_pil().save(host_album_directory / "other" / "a.png")
    graph = Graph.from_template(host, "protect_then_verify")
    verify_inputs = graph.get_inputs("HAAVerifyProtection")
    images, _, control_images, _ = add_fine_tuning_attack(
        graph, verify_inputs["protected_images"], clean_images=verify_inputs["clean_images"]
    )
    graph.set_widgets(folder=name, **FAST_SETTINGS)
    references, *_ = graph.add_node("HAALoadPhotos", folder=f"{name}/other")
    graph.add_node("HAAEvaluate", images=images, control_images=control_images, reference_images=references)
    assert graph.set_widgets(recognizer="w600k_r50.onnx").run(workflow_id=name).error is None
    summaries = fetch_summaries(host, name)
    for node_type in ("HAAVerifyProtection", "HAAEvaluate"):
        assert summaries[graph.get_node_id(node_type)]["verdicts"]["Fine-tuning"] == "self-graded"


def test_verify_swap_needs_no_checkpoint(host, host_album_directory):
    graph = Graph(host)
    photos, *_ = graph.add_node("HAALoadPhotos", folder=host_album_directory.name)
    noisy_directory = write_noisy_copies(host_album_directory, host_album_directory / "noisy")
    noisy_photos, *_ = graph.add_node("HAALoadPhotos", folder=str(noisy_directory.relative_to(host.input_directory)))
    _, verdict, clean_samples, _ = graph.add_node(
        "HAAVerifyProtection", clean_images=photos, protected_images=noisy_photos, attack="swap"
    )
    graph.add_text_previews(verdict)
    graph.add_node("PreviewImage", images=clean_samples)
    result = graph.run(workflow_id=host_album_directory.name)
    assert result.texts == ["not protected"], result.error
    summary = fetch_summaries(host, host_album_directory.name)[graph.get_node_id("HAAVerifyProtection")]
    assert summary["verdicts"] == {
        "Fine-tuning": "not tested",
        "Face swap": "not protected",
        "Image editors": "not tested",
    }


def test_evaluate_accepts_images_from_any_node(host, host_album_directory):
    graph = Graph(host)
    images, *_ = graph.add_node("HAALoadPhotos", folder=host_album_directory.name)
    _, fdsr, face_similarity, _ = graph.add_node("HAAEvaluate", images=images, reference_images=images)
    graph.add_text_previews(fdsr, face_similarity)
    assert [float(text) for text in graph.run().texts] == pytest.approx([0.5, 0.5])


def test_evaluate_compares_edited_pictures_without_verdict(host, host_album_directory):
    graph = Graph(host)
    photos, *_ = graph.add_node("HAALoadPhotos", folder=host_album_directory.name)
    faceless, *_ = graph.add_node("EmptyImage", width=64, height=64, batch_size=1, color=0)
    graph.add_node("HAAEvaluate", images=faceless, control_images=photos, reference_images=photos)
    assert graph.run(workflow_id=host_album_directory.name).error is None
    summary = fetch_summaries(host, host_album_directory.name)[graph.get_node_id("HAAEvaluate")]
    assert summary["verdicts"] == {}
    assert re.match("No verdict.* 0 of 1 .* 1 of 2 ", summary["lines"][0])
    image_counts = {group["label"]: len(group["images"]) for group in summary["image_groups"]}
    assert image_counts == {"Clean": 2, "Protected": 1}


@pytest.mark.parametrize("node_type", ["HAAVerifyProtection", "HAAEditPhotos", "HAADreamBoothTest"])
@pytest.mark.parametrize("host", ["stand-in"], indirect=True)
def test_node_rejects_wrong_sets_by_file_name(host, host_album_directory, node_type):
    assert load_template(host, host_album_directory, steps=1).run().error is None
    protected_directory = host.output_directory / host_album_directory.name

    def run_node(clean_path, protected_path):
        graph = Graph(host)
        clean, protected = (
            graph.add_node("HAALoadPhotos", folder=str(path))[0] for path in (clean_path, protected_path)
        )
        inputs = {"protected_images": protected}
        if node_type != "HAAVerifyProtection":
            inputs = {"images": protected, "diffusion_model": graph.add_node("HAALoadDiffusionModel")[0]}
        graph.add_text_previews(graph.add_node(node_type, clean_images=clean, **inputs)[0])
        return graph.set_widgets(**FAST_SETTINGS).run()

    for clean_path, protected_path, error_type in [
        (protected_directory, host_album_directory, "ReversedSetsError"),
        (host_album_directory, host_album_directory, "UnchangedPhotosError"),
        (host_album_directory, protected_directory / "cutout.png", "PairingError"),
    ]:
        result = run_node(clean_path, protected_path)
        assert result.error_type == error_type
        assert "wall.jpg" in result.error
