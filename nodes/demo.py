"""The node that provides the demo's sample photos and tiny models."""

from typing import Any

from comfy_api.latest import io

from ..haa_engine.demo.config import get_demo_models, load_sample_photos
from ..haa_engine.models.facade import Models
from .common import schema
from .common.conversion import DetectedFaces, convert_to_image
from .host.node_base import InputValues, PackNode


class LoadDemo(PackNode):
    @classmethod
    def define_schema(cls) -> Any:
        return schema.create_schema(
            node_id="HAALoadDemo",
            display_name="Load Demo",
            description="A synthetic person and tiny models that need no download. They protect nothing real.",
            inputs=[],
            outputs=[
                schema.create_images_output("images", "Four 64-pixel photos, the only ones that these models protect."),
                schema.DiffusionModelLink.Output("diffusion_model", tooltip="For HAA Attack and DreamBooth Test."),
                schema.RewardModelsLink.Output("reward_models", tooltip="For HAA Attack, with redetect_faces off."),
                schema.FacesLink.Output("faces", tooltip="For HAA Attack.", is_output_list=True),
            ],
            is_input_list=False,
        )

    @classmethod
    def infer_outputs(cls, values: InputValues) -> tuple[None, Models, Models, DetectedFaces]:
        models = get_demo_models()
        return None, models, models, DetectedFaces(shape=(0, 0), faces=())

    @classmethod
    def execute(cls) -> Any:
        photos, faces_by_photo = load_sample_photos()
        images = [convert_to_image(photo.pixels) for photo in photos]
        detections = [
            DetectedFaces((photo.height, photo.width), tuple(faces))
            for photo, faces in zip(photos, faces_by_photo, strict=True)
        ]
        models = get_demo_models()
        return io.NodeOutput(images, models, models, detections)
