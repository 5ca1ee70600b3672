"""The stages of a fine-tuning attack as separate nodes: edit the photos, fine-tune, and generate images."""

from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any

from comfy_api.latest import io
from torch import Tensor

from ..haa_engine.evaluation.errors import InvalidEditError
from ..haa_engine.evaluation.transforms import EDIT_HELP, EDIT_SETTINGS, Edit
from ..haa_engine.fine_tuning.config import RECIPES, Recipe, Sampling
from ..haa_engine.fine_tuning.config import recipe as create_recipe
from ..haa_engine.images.photo import Photo
from ..haa_engine.models.facade import Models
from ..haa_engine.models.resolver import list_identity_files
from ..haa_engine.runtime.device import Runtime
from ..haa_engine.runtime.errors import InvalidArgumentError
from ..haa_engine.runtime.memory import translate_out_of_memory
from ..haa_engine.runtime.settings import Setting
from .common import attack_inputs, model_selection, schema
from .common.attack_inputs import RECIPE_SETTINGS
from .common.provenance import export_generated_images, export_photo, import_paired_photos, import_photos
from .evaluation import EVALUATE_NODE_ID, Evaluate
from .host.device import run_on_device
from .host.directories import prepare_private_directory
from .host.graph import QueuedNode, collect_with_ancestors
from .host.node_base import InputValues, ModelNode, ModelRequirements, PackNode
from .host.preflight import list_scheduled_nodes, validate_running_job
from .host.progress import report_progress
from .host.prompt_queue import get_running_job, get_running_node
from .host.summaries import publish_summary, refresh_rerun_token

if TYPE_CHECKING:
    from ..haa_engine.evaluation.identity_clusters import IdentityClusters
    from ..haa_engine.fine_tuning.fine_tuner import FineTunedWeights

EDITS_WITH_FACE_DETECTION = ("occlusion", "face-crop", "reframe")
EDIT_VALUE = Setting(0.0, f"0 selects the default: {EDIT_HELP}.", 0, 10_000)
RECIPE_OVERRIDE_WIDGETS = ("batch", "rank")
RECIPE_TEXT_WIDGETS = ("prompt", "class_prompt", "word")
# The two training sets, as progress messages and the names of generated images refer to them.
INPUT_LABEL = "given"
CONTROL_LABEL = "clean"
LORA_OUTPUT_INDEX = 1


@dataclass(frozen=True)
class TunedModel:
    """The value of an HAA_TUNED_MODEL link.

    Attributes:
        models: The base model.
        weights: The result of fine-tuning on `images`.
        control_weights: The result of the same fine-tuning on `clean_images`, if they were given.
    """

    models: Models
    weights: "FineTunedWeights"
    control_weights: "FineTunedWeights | None"


class EditPhotos(ModelNode):
    @classmethod
    def define_schema(cls) -> Any:
        return schema.create_schema(
            node_id="HAAEditPhotos",
            display_name="Edit Photos",
            description="Edits photos as a website or a forger would before training. Chain several for more edits.",
            inputs=[
                schema.create_images_input(),
                io.Combo.Input("edit", options=list(EDIT_SETTINGS), tooltip="The edit to apply."),
                schema.create_widget("value", EDIT_VALUE),
                schema.create_seed_input(),
                model_selection.create_detector_input(),
                model_selection.create_download_input(),
                schema.create_images_input(
                    "clean_images",
                    "The originals. They get the same edit, and give mix its photos and a crop the main person's face.",
                    optional=True,
                ),
                schema.create_diffusion_model_input(optional=True),
                attack_inputs.create_recognizer_input(optional=True),
            ],
            outputs=[
                schema.create_images_output("images", "The edited photos, for testing only."),
                schema.create_images_output("clean_images", "The originals after the same edit, for the next node."),
            ],
        )

    @classmethod
    def get_model_requirements(cls, values: InputValues) -> ModelRequirements:
        edit = _parse_edit(values)
        if edit.name == "diffpure" and "diffusion_model" not in values:
            raise InvalidArgumentError(
                "edit 'diffpure' requires the input diffusion_model.", parameter="diffusion_model"
            )
        if edit.name not in EDITS_WITH_FACE_DETECTION:
            return ModelRequirements({}, lambda _: [])
        return ModelRequirements(attack_inputs.select_identity_models(values), list_identity_files)

    @classmethod
    def execute(cls, images: list[Tensor], clean_images: list[Tensor] | None = None, **inputs: list[Any]) -> Any:
        from ..haa_engine.evaluation.transform_pipeline import TransformPipeline
        from ..haa_engine.models.loading import load_detector, load_diffusion

        values = schema.unwrap_inputs(inputs)
        edit = _parse_edit(values)
        controls, photos = _import_training_sets(clean_images, images)
        models = model_selection.prepare_models(cls, values)
        seed = values["random_seed"]

        def edit_photos(runtime: Runtime) -> tuple[list[Photo], list[Photo]]:
            identities = None
            if edit.name in EDITS_WITH_FACE_DETECTION and controls:
                identities = _cluster_originals(controls, models, runtime)
            elif edit.name in EDITS_WITH_FACE_DETECTION:
                _reject_group_photos(photos, edit, models, runtime)
            # Only an edit that needs a model loads it.
            pipeline = TransformPipeline(
                cache(lambda: load_detector(models, runtime.device)),
                cache(lambda: load_diffusion(values["diffusion_model"], as_attacker=True).copy_to_device(runtime)),
                report_progress,
                identities,
            )
            edited_photos = pipeline.apply_edit(edit, photos, controls or None, seed) if photos else []
            edited_controls = pipeline.apply_edit(edit, controls, controls, seed) if controls else []
            return edited_photos, edited_controls

        edited_photos, edited_controls = run_on_device(edit_photos)
        return io.NodeOutput(list(map(export_photo, edited_photos)), list(map(export_photo, edited_controls)))


class DreamBoothTest(PackNode):
    @classmethod
    def define_schema(cls) -> Any:
        return schema.create_schema(
            node_id="HAADreamBoothTest",
            display_name="DreamBooth Test",
            description=(
                "Fine-tunes on photos as a forger would. Give it the clean photos too: a verdict needs that control."
            ),
            inputs=[
                schema.create_images_input(),
                schema.create_diffusion_model_input(),
                *attack_inputs.create_recipe_inputs(RECIPES),
                *(
                    schema.create_override_widget(name, RECIPE_SETTINGS[name], "attack")
                    for name in RECIPE_OVERRIDE_WIDGETS
                ),
                *(schema.create_widget(name, RECIPE_SETTINGS[name]) for name in RECIPE_TEXT_WIDGETS),
                schema.create_seed_input(),
                io.Boolean.Input(
                    "save_lora",
                    default=False,
                    tooltip="Save the LoRA privately; download it with the node's button. It can forge this face.",
                ),
                schema.create_images_input(
                    "clean_images", "The originals, for an identically trained control.", optional=True
                ),
            ],
            outputs=[
                schema.TunedModelLink.Output("tuned_model", tooltip="For Generate Samples."),
                io.Custom("LORA_MODEL").Output(
                    "lora",
                    tooltip="For Load LoRA Model; only from the attacks realistic and lora. It can forge this face.",
                ),
            ],
            is_output_node=True,
        )

    @classmethod
    def fingerprint_inputs(cls, **inputs: Any) -> Any:
        return refresh_rerun_token()

    @classmethod
    def validate_queued_node(cls, node: QueuedNode) -> None:
        if "attack" in node.widget_values and LORA_OUTPUT_INDEX in node.linked_output_indices:
            create_recipe(node.widget_values["attack"]).validate_produces_lora()

    @classmethod
    def infer_outputs(cls, values: InputValues) -> tuple[Recipe, None]:
        """The recipe substitutes for the tuned model: it is all that `GenerateSamples.infer_outputs` reads."""
        return (_parse_training_recipe(values), None)

    @classmethod
    def execute(cls, images: list[Tensor], clean_images: list[Tensor] | None = None, **inputs: list[Any]) -> Any:
        from ..haa_engine.evaluation.fine_tuning_attack import FineTuningAttack
        from ..haa_engine.fine_tuning.fine_tuner import MEMORY_ADVICE

        values = schema.unwrap_inputs(inputs)
        controls, photos = _import_training_sets(clean_images, images)
        recipe = _parse_training_recipe(values)
        models = values["diffusion_model"]
        validate_running_job()
        face_models = _prepare_judging_models()
        seed = values["random_seed"]

        @translate_out_of_memory(MEMORY_ADVICE)
        def train_models(runtime: Runtime) -> TunedModel:
            if controls and face_models:
                _cluster_originals(controls, face_models, runtime).validate_single_identity()
            attack = FineTuningAttack(models, runtime, report_progress)
            weights = attack.train_weights(photos, recipe, Sampling(), seed, INPUT_LABEL)
            if not controls:
                return TunedModel(models, weights, control_weights=None)
            return TunedModel(models, weights, attack.train_weights(controls, recipe, Sampling(), seed, CONTROL_LABEL))

        tuned_model = run_on_device(train_models)
        if values["save_lora"]:
            path = tuned_model.weights.save_lora(prepare_private_directory(), "lora")
            publish_summary(f"Private, do not share: {path.name}", files=[path])
        return io.NodeOutput(tuned_model, dict(tuned_model.weights.lora_state_dict) or None)


class GenerateSamples(PackNode):
    @classmethod
    def define_schema(cls) -> Any:
        return schema.create_schema(
            node_id="HAAGenerateSamples",
            display_name="Generate Samples",
            description="Generates images of the person with a fine-tuned model.",
            inputs=[
                schema.TunedModelLink.Input("tuned_model", tooltip="From DreamBooth Test."),
                *attack_inputs.create_sampling_inputs(),
                schema.create_seed_input(),
            ],
            outputs=[
                io.Image.Output("images", tooltip="One batch, in the order of the prompts."),
                io.String.Output("prompts", tooltip="For Evaluate."),
                io.Image.Output("control_images", tooltip="From the control, if DreamBooth Test had clean_images."),
            ],
            is_input_list=False,
        )

    @classmethod
    def infer_outputs(cls, values: InputValues) -> tuple[None, str, None]:
        recipe: Recipe = values["tuned_model"]  # From `DreamBoothTest.infer_outputs`.
        recipe.validate_prompts(*attack_inputs.parse_sampling(values).prompts)
        return None, values["prompts"], None

    @classmethod
    def execute(cls, tuned_model: TunedModel, random_seed: int, **values: Any) -> Any:
        from ..haa_engine.evaluation.fine_tuning_attack import FineTuningAttack

        sampling = attack_inputs.parse_sampling(values)

        def generate_batches(runtime: Runtime) -> tuple[Tensor, Tensor | None]:
            attack = FineTuningAttack(tuned_model.models, runtime, report_progress)

            def generate_batch(weights: "FineTunedWeights", label: str) -> Tensor:
                generated_images, provenance = attack.generate_images(weights, sampling, random_seed, label)
                return export_generated_images(generated_images, provenance)

            batch = generate_batch(tuned_model.weights, INPUT_LABEL)
            if tuned_model.control_weights is None:
                return batch, None
            return batch, generate_batch(tuned_model.control_weights, CONTROL_LABEL)

        images, control_images = run_on_device(generate_batches)
        return io.NodeOutput(images, values["prompts"], control_images)


def _parse_edit(values: InputValues) -> Edit:
    return Edit(values["edit"], values["value"] or None)


def _prepare_judging_models() -> Models | None:
    """Return the face models of an Evaluate node downstream of the running node, if there is one.

    Evaluate rejects photos of several people. With its models, that check can precede the training.
    """
    job = get_running_job()
    running_node = get_running_node(job)
    for node in list_scheduled_nodes(job):
        if node.node_type == EVALUATE_NODE_ID and running_node in collect_with_ancestors([node]):
            return model_selection.prepare_models(Evaluate, node.widget_values)
    return None


def _cluster_originals(controls: list[Photo], models: Models, runtime: Runtime) -> "IdentityClusters":
    """Cluster the faces of the clean photos before any edit, as `verify_photos` does."""
    from ..haa_engine.evaluation.comparability import get_unedited_photo
    from ..haa_engine.evaluation.identity_clusters import IdentityClusters
    from ..haa_engine.models.loading import load_detector, load_recognizer

    originals = [get_unedited_photo(photo) for photo in controls]
    return IdentityClusters(originals, load_detector(models, runtime.device), load_recognizer(models), report_progress)


def _reject_group_photos(photos: list[Photo], edit: Edit, models: Models, runtime: Runtime) -> None:
    """A protected face cannot be matched to its person, so only the originals show which face is the main one."""
    from ..haa_engine.models.loading import load_detector

    detector = load_detector(models, runtime.device)
    if names := [photo.name for photo in photos if len(detector.detect(photo.pixels)) > 1]:
        raise InvalidEditError(
            f"There are several faces in {', '.join(names)}. Connect the originals to clean_images, so that the edit "
            f"'{edit.name}' can find the main person.",
            parameter="clean_images",
        )


def _parse_training_recipe(values: InputValues) -> Recipe:
    overrides = {name: values[name] for name in RECIPE_TEXT_WIDGETS}
    overrides |= {name: values[name] or None for name in RECIPE_OVERRIDE_WIDGETS}
    recipe = attack_inputs.parse_recipe(values, **overrides)
    if values["save_lora"]:
        recipe.validate_produces_lora()
    return recipe


def _import_training_sets(clean_images: list[Tensor] | None, images: list[Tensor]) -> tuple[list[Photo], list[Photo]]:
    """Return the controls, which are empty without `clean_images`, and the photos under test."""
    if clean_images:
        return import_paired_photos(clean_images, images)
    return [], import_photos(images)
