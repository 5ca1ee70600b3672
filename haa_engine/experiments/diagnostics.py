"""Measurements beyond the standard metrics (the paper's sections 5.5 and 5.16)."""

import io
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from PIL import Image
from skimage.color import rgb2lab
from torch import Tensor
from torch.nn.functional import interpolate, normalize
from transformers import CLIPVisionModelWithProjection

from ..evaluation.metrics import MetricSuite
from ..evaluation.visibility import compute_ssim
from ..images.geometry import Box, compute_face_window, crop_center_square
from ..images.photo import Photo, Pixels
from ..images.tensors import pixels_to_tensor, tensor_to_pixels
from ..images.transforms import crop_to_box
from ..models.errors import InvalidModelError
from ..models.face.alignment import ALIGNED_SIZE
from ..models.face.detector import FaceDetector
from ..models.loaders.weights import reject_missing_weights
from ..models.reward import normalize_images
from ..runtime.device import Runtime
from ..runtime.errors import wrap_errors

MAX_SHEET_IMAGES = 8
MAX_THUMBNAIL_SIZE = 256
SKIN_FRACTION = 0.6  # Of each side of a face box: the central region, which holds no hair or background.
HEATMAP_COLOR = (1.0, 0.2, 0.0)


@dataclass(frozen=True)
class FaceChange:
    """How visibly a protection changed the face.

    Attributes:
        ssim: SSIM of the crop around the face.
        skin_color_distance: Mean Euclidean distance in CIELAB's a and b channels, on the skin.
    """

    ssim: float
    skin_color_distance: float


def measure_face_change(
    clean: Sequence[Photo], protected: Sequence[Photo], detector: FaceDetector
) -> FaceChange | None:
    """Average the change of the largest face over pairs of photos. Return None if no clean photo has a face."""
    measurements = []
    for clean_photo, protected_photo in zip(clean, protected, strict=True):
        faces = detector.detect(clean_photo.pixels)
        if not faces:
            continue
        face_box = faces[0].box
        window = compute_face_window(face_box, clean_photo.width, clean_photo.height)
        clean_crop = Photo(crop_to_box(clean_photo.pixels, window))
        protected_crop = Photo(crop_to_box(protected_photo.pixels, window))
        color_distance = _measure_skin_color_distance(clean_photo.pixels, protected_photo.pixels, face_box)
        measurements.append((compute_ssim(clean_crop, protected_crop), color_distance))
    if not measurements:
        return None
    mean_ssim, mean_color_distance = np.mean(measurements, axis=0).tolist()
    return FaceChange(mean_ssim, mean_color_distance)


def _measure_skin_color_distance(clean: Pixels, protected: Pixels, face_box: Box) -> float:
    center_x, center_y = face_box.center
    half_width = SKIN_FRACTION * face_box.width / 2
    half_height = SKIN_FRACTION * face_box.height / 2
    skin_box = Box(center_x - half_width, center_y - half_height, center_x + half_width, center_y + half_height)
    lab_difference = rgb2lab(crop_to_box(protected, skin_box)) - rgb2lab(crop_to_box(clean, skin_box))
    return float(np.linalg.norm(lab_difference[..., 1:], axis=-1).mean())


@torch.no_grad()
def measure_outside_face_similarity(
    images: Sequence[Photo], reference: Sequence[Photo], detector: FaceDetector, clip_model: str, runtime: Runtime
) -> float:
    """Return the mean CLIP cosine similarity over all (image, reference) pairs, with every face box blacked out.

    Args:
        images: The generated images.
        reference: Real photos of the person.
        detector: Finds the faces to mask.
        clip_model: The directory or Hugging Face id of a CLIP model.
        runtime: The device and precision.

    Raises:
        InvalidModelError: `clip_model` is not a complete CLIP image encoder.
    """
    with wrap_errors(f"Cannot load '{clip_model}' as a CLIP image encoder", InvalidModelError):
        network, loading_info = CLIPVisionModelWithProjection.from_pretrained(clip_model, output_loading_info=True)
    reject_missing_weights(sorted(loading_info["missing_keys"]), clip_model)
    network = runtime.copy_to_device(network)

    def embed_without_faces(photo: Photo) -> Tensor:
        pixels = photo.pixels.copy()
        for face in detector.detect(photo.pixels):
            left, top, right, bottom = map(round, face.box)
            pixels[top:bottom, left:right] = 0
        batch = normalize_images(pixels_to_tensor(crop_center_square(pixels, network.config.image_size))[None])
        return normalize(network(runtime.cast(batch)).image_embeds.float())

    image_embeddings = torch.cat([embed_without_faces(image) for image in images])
    reference_embeddings = torch.cat([embed_without_faces(photo) for photo in reference])
    return float((image_embeddings @ reference_embeddings.T).mean())


def render_generation_sheet(images: Sequence[Photo], metric_suite: MetricSuite, include_grad_cam: bool) -> bytes:
    """Return a JPEG of the first `MAX_SHEET_IMAGES` images, optionally above the recogniser's Grad-CAM maps."""
    images = images[:MAX_SHEET_IMAGES]
    size = ALIGNED_SIZE if include_grad_cam else min(images[0].width, MAX_THUMBNAIL_SIZE)
    rows = [np.hstack([crop_center_square(image.pixels, size) for image in images])]
    if include_grad_cam:
        rows.append(np.hstack([_render_grad_cam(image, metric_suite) for image in images]))
    buffer = io.BytesIO()
    Image.fromarray(np.vstack(rows)).save(buffer, "JPEG", quality=92)
    return buffer.getvalue()


def _render_grad_cam(image: Photo, metric_suite: MetricSuite) -> Pixels:
    """Overlay the heatmap on the aligned face, with an opacity that grows with similarity. Black without a face."""
    faces = metric_suite.detector.detect_upright(image.pixels)
    if not faces:
        return np.zeros((ALIGNED_SIZE, ALIGNED_SIZE, 3), np.uint8)
    aligned_face = pixels_to_tensor(metric_suite.recognizer.align_face(image.pixels, faces[0]))
    recognizer = metric_suite.recognizer.to_differentiable(torch.device("cpu"))
    heatmap, similarity = recognizer.compute_grad_cam(aligned_face, torch.from_numpy(metric_suite.reference_embedding))
    opacity = min(1.0, max(0.0, 2 * similarity))
    alpha = interpolate(heatmap[None, None], ALIGNED_SIZE, mode="bilinear")[0] * opacity
    dimmed_background = (1 - alpha) * aligned_face.mean(0) * 0.7
    return tensor_to_pixels(dimmed_background + alpha * torch.tensor(HEATMAP_COLOR)[:, None, None])
