"""Edit Photos, DreamBooth Test and Generate Samples."""

import pytest
from PIL import Image
from safetensors.torch import load_file

from support import synthetic_faces, tiny_families
from support.albums import write_group_photo
from support.graphs import FAST_SETTINGS, Graph
from support.node_scenarios import list_private_files
from support.random_perturbation import write_noisy_copies


def test_dreambooth_saves_lora_after_diffpure(host, host_album_directory):
    graph = Graph(host)
    images, *_ = graph.add_node("HAALoadPhotos", folder=host_album_directory.name)
    model, *_ = graph.add_node("HAALoadDiffusionModel")
    edited_images, *_ = graph.add_node("HAAEditPhotos", images=images, edit="diffpure", diffusion_model=model)
    tuned_model, *_ = graph.add_node(
        "HAADreamBoothTest", images=edited_images, diffusion_model=model, save_lora=True, class_images=1
    )
    graph.add_node("PreviewImage", images=graph.add_node("HAAGenerateSamples", tuned_model=tuned_model)[0])
    assert graph.set_widgets(**FAST_SETTINGS).run().error is None
    (lora_path,) = list_private_files(host, "*.safetensors")
    lora_path.unlink()


def test_dreambooth_runs_as_last_node_and_rewrites_deleted_lora(host, host_album_directory):
    graph = Graph(host)
    images, *_ = graph.add_node("HAALoadPhotos", folder=host_album_directory.name)
    model, *_ = graph.add_node("HAALoadDiffusionModel")
    graph.add_node("HAADreamBoothTest", images=images, diffusion_model=model, save_lora=True)
    graph.set_widgets(**FAST_SETTINGS)
    for _ in range(2):
        assert graph.run().error is None
        (lora_path,) = list_private_files(host, "*.safetensors")
        lora_path.unlink()


@pytest.mark.parametrize("family", ["sdxl", "sd3", "flux"])
@pytest.mark.parametrize("host", ["stand-in"], indirect=True)
def test_dreambooth_trains_only_lora_on_newer_family(host, host_album_directory, family, monkeypatch):
    tiny_families.write_pipeline(
        getattr(tiny_families, f"build_{family}"), host.models_directory / "diffusers" / family
    )
    loader = host.import_pack_module("haa_engine.models.loaders.family_directories")
    monkeypatch.setattr(loader, "FLUX_LATENT_SIDE", tiny_families.LATENT_SIDE)
    graph = Graph(host)
    images, *_ = graph.add_node("HAALoadPhotos", folder=host_album_directory.name)
    model, *_ = graph.add_node("HAALoadDiffusionModel")
    tuned_model, *_ = graph.add_node("HAADreamBoothTest", images=images, diffusion_model=model)
    generated_images, *_ = graph.add_node("HAAGenerateSamples", tuned_model=tuned_model, prompts="sks")
    graph.add_text_previews(graph.add_node("HAAEvaluate", images=generated_images, reference_images=images)[0])
    result = graph.set_widgets(**FAST_SETTINGS | {"checkpoint": f"diffusers/{family}"}).run()
    assert "Face similarity: " in "".join(result.texts), result.error
    assert graph.set_widgets(attack="svdiff").run().error_type == "UnsupportedAttackError"


def add_lora_training(graph, album_directory, **widgets):
    """Add DreamBooth Test, and return its output `lora`."""
    images, *_ = graph.add_node("HAALoadPhotos", folder=album_directory.name)
    model, *_ = graph.add_node("HAALoadDiffusionModel")
    return graph.add_node("HAADreamBoothTest", images=images, diffusion_model=model, **widgets)[1]


@pytest.mark.parametrize("host", ["real"], indirect=True)
def test_stock_node_accepts_lora_output(host, host_album_directory):
    graph = Graph(host)
    lora = add_lora_training(graph, host_album_directory, save_lora=True)
    graph.add_node("SaveLoRA", lora=lora, prefix=f"{host_album_directory.name}/lora", steps=2)
    assert graph.set_widgets(**FAST_SETTINGS).run().error is None
    (private_path,) = list_private_files(host, "*.safetensors")
    (stock_path,) = (host.output_directory / host_album_directory.name).iterdir()
    expected, actual = load_file(private_path), load_file(stock_path)
    assert actual.keys() == expected.keys()
    assert all(tensor.equal(expected[key]) for key, tensor in actual.items())
    private_path.unlink()


def test_lora_output_is_rejected_before_training_for_other_attack(host, host_album_directory):
    graph = Graph(host)
    graph.add_text_previews(add_lora_training(graph, host_album_directory, attack="svdiff"))
    result = graph.set_widgets(**FAST_SETTINGS).run()
    assert result.error_type == "UnsupportedAttackError"
    assert "Nothing was started" in result.error


@pytest.fixture
def run_stress_test(host, host_album_directory, monkeypatch):
    """A function that runs the template on a directory of synthetic faces, and returns its result and training sets."""
    face_models = {"detector": "det_synthetic.onnx", "recognizer": "synthetic.onnx"}
    paths = [host.models_directory / "insightface" / name for name in face_models.values()]
    synthetic_faces.write_detector(paths[0])
    synthetic_faces.write_recognizer(paths[1])
    fine_tuner_class = host.import_pack_module("haa_engine.fine_tuning.fine_tuner").FineTuner
    fine_tune = fine_tuner_class.fine_tune
    training_sets = []

    def record_training(fine_tuner, photos, *arguments):
        training_sets.append(photos)
        return fine_tune(fine_tuner, photos, *arguments)

    def run_template(clean_directory, connect_originals=True):
        graph = Graph.from_template(host, "stress_test").set_widgets(**FAST_SETTINGS, **face_models, prompts="sks")
        noisy_directory = write_noisy_copies(clean_directory, host_album_directory / "noisy")
        for inputs in (node["inputs"] for node in graph.prompt.values()):
            if "folder" in inputs:
                inputs["folder"] = str(clean_directory if inputs["folder"] == "my_photos" else noisy_directory)
            if "edit" in inputs and not connect_originals:
                del inputs["clean_images"]
        return graph.run(), training_sets

    monkeypatch.setattr(fine_tuner_class, "fine_tune", record_training)
    yield run_template
    for path in paths:
        path.unlink()


@pytest.mark.parametrize("host", ["stand-in"], indirect=True)
def test_stress_test_trains_on_main_person_beside_larger_bystander(run_stress_test, host_album_directory):
    directory = write_group_photo(host_album_directory / "clean" / "alone.png", 1).parent
    group = Image.new("RGB", (420, 256), (0, 90, 0))
    group.paste(synthetic_faces.create_portrait(1, 1), (10, 60))
    group.paste(synthetic_faces.create_portrait(5).resize((256, 256)), (164, 0))
    group.save(directory / "group.png")
    result, training_sets = run_stress_test(directory)
    assert result.error is None
    # The crop of the main person is about 110 pixels wide, and that of the bystander twice as wide.
    assert [len(photos) for photos in training_sets] == [2, 2]
    assert all(photo.width < 130 for photos in training_sets for photo in photos)


@pytest.mark.parametrize("host", ["stand-in"], indirect=True)
def test_stress_test_rejects_two_people_before_training(run_stress_test, host_album_directory):
    for index, person in enumerate((1, 1, 5)):
        path = write_group_photo(host_album_directory / "clean" / f"{index}.png", person, variant=index)
    result, training_sets = run_stress_test(path.parent)
    assert (result.error_type, training_sets) == ("MultipleIdentitiesError", [])
    assert "2.png" in result.error


@pytest.mark.parametrize("host", ["stand-in"], indirect=True)
def test_face_crop_rejects_group_photo_without_originals(run_stress_test, host_album_directory):
    path = write_group_photo(host_album_directory / "clean" / "group.png", 1, 5)
    result, training_sets = run_stress_test(path.parent, connect_originals=False)
    assert (result.error_type, training_sets) == ("InvalidEditError", [])
    assert "group.png" in result.error
