"""The nodes that protect IMAGE inputs: Protect Faces, and HAA Attack, which takes a chain of terms."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar

from comfy_api.latest import io
from torch import Tensor

from ..haa_engine.models.resolver import list_protection_files
from ..haa_engine.protection.flat_settings import get_flat_settings
from ..haa_engine.protection.method import Method
from ..haa_engine.protection.presets import (
    COMPARISON_HELP,
    DEFAULT_PRESET,
    PRESET_HELP,
    PRESETS,
    UNLISTED_PRESETS,
    USER_PRESETS,
    preset,
)
from ..haa_engine.runtime.errors import UnknownChoiceError
from ..haa_engine.runtime.settings import MICRO_BATCH
from .common import model_selection, schema
from .common.conversion import (
    DetectedFaces,
    PhotoInfo,
    convert_to_images_like,
    convert_to_photos,
    validate_frame_shapes,
)
from .common.model_selection import CHECKPOINTS, ENCODERS, RECOGNIZERS
from .common.protection_registry import register_result
from .common.provenance import attach_provenance
from .host.device import run_on_device
from .host.node_base import InputValues, ModelNode, ModelRequirements
from .host.progress import report_progress
from .host.summaries import publish_summary
from .losses import convert_chain_to_overrides
from .saving import validate_downstream_formats

if TYPE_CHECKING:
    from ..haa_engine.protection.result import Protected

METHOD_DEFAULT_LABEL = "the method's own"  # Stored in workflows.
LISTED_PRESET_NAMES = tuple(name for name in PRESETS if name not in UNLISTED_PRESETS)
STRENGTH_SETTINGS = ("budget_levels", "steps")


def create_preset_input() -> Any:
    return io.Combo.Input("preset", options=list(USER_PRESETS), default=DEFAULT_PRESET, tooltip=PRESET_HELP)


def create_strength_inputs() -> list[Any]:
    return [schema.create_override_widget(name, get_flat_settings()[name]) for name in STRENGTH_SETTINGS]


def create_method_input() -> Any:
    return schema.MethodLink.Input("method", optional=True, tooltip="From term nodes. They replace the preset's terms.")


def create_recognizer_input() -> Any:
    tooltip = "The recogniser that the identity terms target, from models/insightface."
    labels = [METHOD_DEFAULT_LABEL, *RECOGNIZERS.list_labels()]
    return io.Combo.Input("recognizer", options=labels, tooltip=tooltip, optional=True)


def create_encoder_input() -> Any:
    tooltip = "An autoencoder from models/vae for the encoder terms to target, in addition to the checkpoint's."
    labels = [METHOD_DEFAULT_LABEL, *ENCODERS.list_labels()]
    return io.Combo.Input("encoder", options=labels, tooltip=tooltip, optional=True)


def create_faces_input() -> Any:
    return schema.FacesLink.Input("faces", optional=True, tooltip="From Detect Faces; otherwise detected here.")


def create_protection_outputs() -> list[Any]:
    return [
        schema.create_images_output("images", "The protected photos. Save them with Save Protected Photos."),
        schema.create_report_output("A line for each photo, which also names any that is too weak or has no face."),
    ]


class ProtectionNode(ModelNode):
    """Builds a method and selects its models from the inputs. A subclass has only some of the inputs read here."""

    PRESET_OPTIONS: ClassVar[Sequence[str]] = tuple(USER_PRESETS)  # The menu of the `preset` widget.

    @classmethod
    def validate_inputs(cls, preset: Sequence[str | None] = ()) -> bool | str:
        """Replace ComfyUI's check of `preset` against its menu, which would reject a stored unlisted preset."""
        for name in preset:  # None stands for a linked value.
            if name not in (None, *cls.PRESET_OPTIONS, *UNLISTED_PRESETS):
                return str(UnknownChoiceError.from_choices("preset", name, cls.PRESET_OPTIONS))
        return True

    @classmethod
    def build_method(cls, values: InputValues) -> Method:
        strength = {name: values[name] or None for name in STRENGTH_SETTINGS}
        return preset(values["preset"], **convert_chain_to_overrides(values.get("method", ())), **strength)

    @classmethod
    def get_model_requirements(cls, values: InputValues) -> ModelRequirements:
        method = cls.build_method(values)
        return ModelRequirements(_select_models(values, method), partial(list_protection_files, method=method))

    @classmethod
    def fingerprint_inputs(cls, **inputs: list[Any]) -> Any:
        options_by_widget = {"checkpoint": CHECKPOINTS, "recognizer": RECOGNIZERS, "encoder": ENCODERS}
        return model_selection.compute_model_fingerprint(
            (options, label) for name, options in options_by_widget.items() for label in inputs.get(name, ())
        )


class ImageProtectionNode(ProtectionNode):
    """Protects the photos of an IMAGE input, and outputs them with a report."""

    @classmethod
    def execute(
        cls,
        images: list[Tensor],
        photo_info: list[PhotoInfo] | None = None,
        faces: list[DetectedFaces] | None = None,
        **inputs: list[Any],
    ) -> Any:
        from ..haa_engine.protection.pipeline import protect_photos

        values = schema.unwrap_inputs(inputs)
        if faces is not None:
            validate_frame_shapes(images, [detection.shape for detection in faces], "faces")
        if faces:
            values["faces"] = faces[0]  # It names the detector.
        photos = convert_to_photos(images, photo_info)
        validate_downstream_formats(photos)
        method = cls.build_method(values)
        models = model_selection.prepare_models(cls, values)
        results = run_on_device(
            lambda runtime: protect_photos(
                photos,
                method,
                models,
                seed=values["random_seed"],
                device=runtime,
                micro_batch=values.get("micro_batch", MICRO_BATCH.default),
                faces=None if faces is None else [detection.faces for detection in faces],
                on_progress=report_progress,
            )
        )
        return io.NodeOutput(_export_results(results, images), _publish_results(results))


class ProtectFaces(ImageProtectionNode):
    @classmethod
    def define_schema(cls) -> Any:
        return schema.create_schema(
            node_id="HAAProtectFaces",
            display_name="Protect Faces",
            description=(
                "Adds a faint perturbation to photos of one person, "
                "so that fine-tuning and face swappers read the face badly."
            ),
            inputs=[
                schema.create_images_input(),
                create_preset_input(),
                *create_strength_inputs(),
                schema.create_seed_input(),
                model_selection.create_checkpoint_input(),
                model_selection.create_download_input(),
                schema.create_photo_info_input(),
                create_recognizer_input(),
                create_encoder_input(),
            ],
            outputs=create_protection_outputs(),
        )


class Attack(ImageProtectionNode):
    PRESET_OPTIONS = LISTED_PRESET_NAMES

    @classmethod
    def define_schema(cls) -> Any:
        preset_tooltip = f"Provides every setting that the chain does not. {PRESET_HELP} {COMPARISON_HELP}"
        return schema.create_schema(
            node_id="HAAAttackChain",
            display_name="HAA Attack",
            description="Protect Faces with a method of your own: chain term nodes into it, and choose every model.",
            inputs=[
                schema.create_images_input(),
                io.Combo.Input(
                    "preset", options=list(LISTED_PRESET_NAMES), default=DEFAULT_PRESET, tooltip=preset_tooltip
                ),
                *create_strength_inputs(),
                schema.create_seed_input(),
                schema.create_widget("micro_batch", MICRO_BATCH),
                model_selection.create_download_input(),
                create_method_input(),
                schema.create_diffusion_model_input(optional=True),
                schema.create_reward_models_input(optional=True),
                schema.create_photo_info_input(),
                create_faces_input(),
            ],
            outputs=create_protection_outputs(),
        )


def _select_models(values: InputValues, method: Method) -> dict[str, Any]:
    """Return the fields of `Models` that the inputs set."""
    choices: dict[str, Any] = {}
    if "checkpoint" in values:
        choices["checkpoint"] = CHECKPOINTS.get_choice(values["checkpoint"])
    if "diffusion_model" in values:
        choices["checkpoint"] = values["diffusion_model"].checkpoint
    if reward_models := values.get("reward_models"):
        choices["image_reward"] = reward_models.image_reward
        choices["face_reward"] = reward_models.face_reward
        choices["detector"] = reward_models.detector
    elif "faces" in values:
        choices["detector"] = values["faces"].detector
    if method.needs.recognizers and values.get("recognizer", METHOD_DEFAULT_LABEL) != METHOD_DEFAULT_LABEL:
        choices["protecting_recognizer"] = RECOGNIZERS.get_choice(values["recognizer"])
    if method.needs.encoders and values.get("encoder", METHOD_DEFAULT_LABEL) != METHOD_DEFAULT_LABEL:
        choices["encoders"] = ENCODERS.get_choice(values["encoder"])
    return choices


def _export_results(results: "list[Protected]", source_images: list[Tensor]) -> list[Tensor]:
    """Convert the results to IMAGE tensors, and register them for saving unless they are a control or a demo."""
    images = convert_to_images_like([result.photo for result in results], source_images)
    for result, image in zip(results, images, strict=True):
        attach_provenance(image, result.photo)
        if not result.disclaimer:
            register_result(result, image)
    return images


def _publish_results(results: "list[Protected]") -> str:
    """Publish and return one line per photo. Those with a warning come first, because the node shows few lines."""
    warning_lines = [result.summary() for result in results if result.warnings]
    other_lines = [result.summary() for result in results if not result.warnings]
    report = "\n".join(warning_lines + other_lines)
    publish_summary(report, warnings=warning_lines)
    return report
