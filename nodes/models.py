"""The nodes that select models. They output a `Models` handle; the node that uses it loads the weights."""

from typing import Any

from comfy_api.latest import io

from ..haa_engine.models.facade import Models
from ..haa_engine.models.resolver import ModelFile, list_diffusion_files, list_scoring_files
from .common import model_selection, schema
from .common.model_selection import CHECKPOINTS, DETECTORS, REWARD_MODELS
from .host.node_base import InputValues, ModelNode, ModelRequirements

SAME_AS_IMAGE_REWARD_LABEL = "same as image_reward"  # Stored in workflows.


class ModelLoaderNode(ModelNode):
    """Outputs the models that its widgets select."""

    @classmethod
    def infer_outputs(cls, values: InputValues) -> tuple[Models]:
        return (cls.get_model_requirements(values).create_models(),)

    @classmethod
    def execute(cls, **values: Any) -> Any:
        return io.NodeOutput(model_selection.prepare_models(cls, values))


class LoadDiffusionModel(ModelLoaderNode):
    @classmethod
    def define_schema(cls) -> Any:
        return schema.create_schema(
            node_id="HAALoadDiffusionModel",
            display_name="Load Diffusion Model (HAA)",  # ComfyUI has a node named Load Diffusion Model.
            description=(
                "Chooses the Stable Diffusion model to protect against. ComfyUI's own MODEL cannot be differentiated."
            ),
            inputs=[model_selection.create_checkpoint_input(), model_selection.create_download_input()],
            outputs=[schema.DiffusionModelLink.Output("diffusion_model", tooltip="For this pack's nodes.")],
            is_input_list=False,
        )

    @classmethod
    def fingerprint_inputs(cls, checkpoint: str = "", **values: Any) -> Any:
        return model_selection.compute_model_fingerprint([(CHECKPOINTS, checkpoint)])

    @classmethod
    def get_model_requirements(cls, values: InputValues) -> ModelRequirements:
        return ModelRequirements({"checkpoint": CHECKPOINTS.get_choice(values["checkpoint"])}, _list_checkpoint_files)


class LoadRewardModels(ModelLoaderNode):
    @classmethod
    def define_schema(cls) -> Any:
        labels = REWARD_MODELS.list_labels()
        return schema.create_schema(
            node_id="HAALoadRewardModels",
            display_name="Load Reward Models",
            description="Chooses the models that score the quality of an image and of a face, and the face detector.",
            inputs=[
                io.Combo.Input(
                    "image_reward", options=labels, tooltip="Scores whole images. From models/reward_models."
                ),
                io.Combo.Input(
                    "face_reward",
                    options=[SAME_AS_IMAGE_REWARD_LABEL, *labels],
                    tooltip="Scores faces. FS_model.pt is FaceScore, whose download cannot be verified.",
                ),
                model_selection.create_detector_input(),
                model_selection.create_download_input(),
            ],
            outputs=[schema.RewardModelsLink.Output("reward_models", tooltip="For this pack's nodes.")],
            is_input_list=False,
        )

    @classmethod
    def fingerprint_inputs(
        cls, image_reward: str = "", face_reward: str = "", detector: str = "", **values: Any
    ) -> Any:
        return model_selection.compute_model_fingerprint(
            [(REWARD_MODELS, image_reward), (REWARD_MODELS, face_reward), (DETECTORS, detector)]
        )

    @classmethod
    def get_model_requirements(cls, values: InputValues) -> ModelRequirements:
        face_label = values["face_reward"]
        choices = {
            "image_reward": REWARD_MODELS.get_choice(values["image_reward"]),
            "face_reward": None if face_label == SAME_AS_IMAGE_REWARD_LABEL else REWARD_MODELS.get_choice(face_label),
            "detector": DETECTORS.get_choice(values["detector"]),
        }
        return ModelRequirements(choices, list_scoring_files)


def _list_checkpoint_files(models: Models) -> list[ModelFile]:
    return [] if models.checkpoint is None else list_diffusion_files(models)
