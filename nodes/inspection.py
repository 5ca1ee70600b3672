"""The nodes that show individual stages of the method: face detection, one-step decoding and reward scoring."""

import json
import math
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
import torch
from comfy_api.latest import io
from PIL import Image, ImageDraw
from torch import Tensor

from ..haa_engine.images.geometry import crop_center_square
from ..haa_engine.images.photo import Photo, Pixels
from ..haa_engine.images.tensors import crop_face, pixels_to_tensor
from ..haa_engine.models.resolver import list_detector_files
from ..haa_engine.protection.flat_settings import get_flat_settings
from ..haa_engine.runtime.device import Runtime
from ..haa_engine.runtime.progress import track_progress
from ..haa_engine.runtime.settings import Setting
from .common import model_selection, schema
from .common.conversion import DetectedFaces, PhotoInfo, convert_to_image, convert_to_photos
from .common.model_selection import DETECTORS
from .host.device import run_on_device
from .host.node_base import InputValues, ModelNode, ModelRequirements, PackNode
from .host.progress import report_progress
from .host.summaries import publish_summary, refresh_rerun_token

MAX_PREVIEW_SIZE = 1024
TIMESTEP = Setting(400, "The timestep of the noise that is added before the one denoising step.", 0, 999)


class RewardScores(NamedTuple):
    """The raw reward scores of one photo."""

    image_score: float
    face_score: float  # The mean over the faces; NaN if there is none.


class DetectFaces(ModelNode):
    @classmethod
    def define_schema(cls) -> Any:
        return schema.create_schema(
            node_id="HAADetectFaces",
            display_name="Detect Faces",
            description="Finds the faces that protection will concentrate on, close-ups and small ones alike.",
            inputs=[
                schema.create_images_input(),
                model_selection.create_detector_input(),
                model_selection.create_download_input(),
            ],
            outputs=[
                schema.FacesLink.Output("faces", tooltip="For HAA Attack.", is_output_list=True),
                io.Mask.Output("mask", tooltip="1 inside each face's box.", is_output_list=True),
                schema.create_images_output("preview", "A small copy of each photo with its boxes drawn."),
                io.String.Output("boxes", tooltip="JSON: for each photo, a list of [left, top, right, bottom]."),
            ],
        )

    @classmethod
    def fingerprint_inputs(cls, detector: list[str], **inputs: Any) -> Any:
        return model_selection.compute_model_fingerprint([(DETECTORS, detector[0])]) + refresh_rerun_token()

    @classmethod
    def get_model_requirements(cls, values: InputValues) -> ModelRequirements:
        return ModelRequirements({"detector": DETECTORS.get_choice(values["detector"])}, list_detector_files)

    @classmethod
    def infer_outputs(cls, values: InputValues) -> tuple[DetectedFaces, None, None, None]:
        placeholder = DetectedFaces(shape=(0, 0), faces=(), detector=DETECTORS.get_choice(values["detector"]))
        return placeholder, None, None, None

    @classmethod
    def execute(cls, images: list[Tensor], **inputs: list[Any]) -> Any:
        from ..haa_engine.models.loading import load_detector

        models = model_selection.prepare_models(cls, schema.unwrap_inputs(inputs))
        photos = convert_to_photos(images)

        def detect_faces(runtime: Runtime) -> list[DetectedFaces]:
            detector = load_detector(models, runtime.device)
            return [
                DetectedFaces((photo.height, photo.width), tuple(detector.detect(photo.pixels)), models.detector)
                for photo in track_progress("Finding faces", photos, report_progress)
            ]

        detections = run_on_device(detect_faces)
        masks = [_render_mask(detection) for detection in detections]
        previews = [_render_preview(photo, detection) for photo, detection in zip(photos, detections, strict=True)]
        boxes = [[list(map(round, face.box)) for face in detection.faces] for detection in detections]
        publish_summary(f"Faces in each photo: {', '.join(str(len(faces)) for faces in boxes)}.", images={"": previews})
        preview_images = [convert_to_image(np.asarray(preview)) for preview in previews]
        return io.NodeOutput(detections, masks, preview_images, json.dumps(boxes))


class OneStepDecode(PackNode):
    @classmethod
    def define_schema(cls) -> Any:
        return schema.create_schema(
            node_id="HAAOneStepDecode",
            display_name="One-Step Decode",
            description=(
                "Shows a photo as the reward models see it: its centre square, noised, and denoised in one step."
            ),
            inputs=[
                schema.create_images_input(),
                schema.create_diffusion_model_input(),
                schema.create_widget("timestep", TIMESTEP),
                schema.create_widget("prompt", get_flat_settings()["prompt"]),
                schema.create_seed_input(),
            ],
            outputs=[schema.create_images_output("images", "One square of the model's size for each photo.")],
        )

    @classmethod
    def fingerprint_inputs(cls, **inputs: Any) -> Any:
        return refresh_rerun_token()

    @classmethod
    def execute(cls, images: list[Tensor], **inputs: list[Any]) -> Any:
        from ..haa_engine.fine_tuning.sampling import decode_one_step
        from ..haa_engine.models.loading import load_diffusion

        values = schema.unwrap_inputs(inputs)
        photos = convert_to_photos(images)

        def decode_photos(runtime: Runtime) -> list[Pixels]:
            model = load_diffusion(values["diffusion_model"]).copy_to_device(runtime)
            decoded_images = []
            for photo in track_progress("Decoding", photos, report_progress):
                square = crop_center_square(photo.pixels, model.image_size)
                pixels = decode_one_step(model, square, values["timestep"], values["prompt"], values["random_seed"])
                decoded_images.append(pixels)
            return decoded_images

        decoded_images = run_on_device(decode_photos)
        publish_summary("Each photo as the reward models see it.", images={"": map(Image.fromarray, decoded_images)})
        return io.NodeOutput([convert_to_image(pixels) for pixels in decoded_images])


class ScoreAesthetics(PackNode):
    @classmethod
    def define_schema(cls) -> Any:
        settings = get_flat_settings()
        return schema.create_schema(
            node_id="HAAScoreAesthetics",
            display_name="Score Aesthetics",
            description="Gives the reward models' raw scores for each image and its faces. Higher looks better.",
            inputs=[
                schema.create_images_input(),
                schema.create_reward_models_input(),
                schema.create_widget("prompt", settings["prompt"]),
                schema.create_widget("face_prompt", settings["face_prompt"]),
                schema.create_photo_info_input(),
            ],
            outputs=[
                io.Float.Output("image_scores", tooltip="One for each image.", is_output_list=True),
                io.Float.Output("face_scores", tooltip="One for each image; NaN with no face.", is_output_list=True),
                schema.create_report_output("A line for each image."),
            ],
            is_output_node=True,
        )

    @classmethod
    def execute(cls, images: list[Tensor], photo_info: list[PhotoInfo] | None = None, **inputs: list[Any]) -> Any:
        photos = convert_to_photos(images, photo_info)
        scores = run_on_device(lambda runtime: _score_photos(photos, schema.unwrap_inputs(inputs), runtime))
        report = "\n".join(_format_scores(photo, score) for photo, score in zip(photos, scores, strict=True))
        publish_summary(report)
        return io.NodeOutput([score.image_score for score in scores], [score.face_score for score in scores], report)


def _render_mask(detection: DetectedFaces) -> Tensor:
    """Return a MASK of shape [1, height, width] that is 1 inside the face boxes."""
    mask = torch.zeros(1, *detection.shape)
    for face in detection.faces:
        left, top, right, bottom = map(round, face.box)
        mask[:, top:bottom, left:right] = 1
    return mask


def _render_preview(photo: Photo, detection: DetectedFaces) -> Image.Image:
    image = photo.to_pil()
    image.thumbnail((MAX_PREVIEW_SIZE, MAX_PREVIEW_SIZE))
    line_width = math.ceil(max(image.size) / 250)
    for face in detection.faces:
        box = [edge * image.width / photo.width for edge in face.box]
        ImageDraw.Draw(image).rectangle(box, outline="lime", width=line_width)
    return image


@torch.no_grad()
def _score_photos(photos: list[Photo], values: InputValues, runtime: Runtime) -> list[RewardScores]:
    from ..haa_engine.models.loading import load_detector, load_rewards_on_device

    image_reward, face_reward = load_rewards_on_device(values["reward_models"], runtime)
    assert image_reward and face_reward
    detector = load_detector(values["reward_models"], runtime.device)
    scores = []
    for photo in track_progress("Scoring", photos, report_progress):
        image = pixels_to_tensor(photo.pixels)
        face_crops = [crop_face(image, face.box) for face in detector.detect(photo.pixels)]
        face_scores = [float(face_reward.score_images([crop], values["face_prompt"])) for crop in face_crops]
        image_score = float(image_reward.score_images([image], values["prompt"]))
        scores.append(RewardScores(image_score, fmean(face_scores) if face_scores else math.nan))
    return scores


def _format_scores(photo: Photo, scores: RewardScores) -> str:
    face_text = "no face" if math.isnan(scores.face_score) else f"face score {scores.face_score:+.3f}"
    return f"{photo.name}: image score {scores.image_score:+.3f}, {face_text}"
