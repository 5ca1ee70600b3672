"""Write people from openpeople as datasets for `haa benchmark`: at full size, and cropped for the real-latent models.

python benchmarks/people.py DETECTOR OUTPUT_DIRECTORY P004 P005 P006
"""

from pathlib import Path

import numpy as np
import torch
from miniature import read_full_size_photos
from reporting import create_parser

from haa_engine import Photo, save_photos
from haa_engine.images.geometry import crop_and_resize, fit_square
from haa_engine.models.face.detector import FaceDetector

# The framing of those models' training images, in pixels.
CROP_SIZE = 192
EYE_DISTANCE = 45
EYES_TO_MOUTH = 51
EYES_TO_CENTER = 12


def crop_portrait(photo: Photo, detector: FaceDetector) -> Photo:
    """Crop the largest face to the framing above."""
    landmarks = np.array(detector.detect_upright(photo.pixels)[0].landmarks)
    eye_center = landmarks[:2].mean(0)
    mouth_center = landmarks[3:].mean(0)
    scale = max(
        np.linalg.norm(landmarks[0] - landmarks[1]) / EYE_DISTANCE,
        np.linalg.norm(mouth_center - eye_center) / EYES_TO_MOUTH,
    )
    center_y = eye_center[1] + scale * EYES_TO_CENTER
    window = fit_square(eye_center[0], center_y, scale * CROP_SIZE, photo.width, photo.height)
    return Photo(crop_and_resize(photo.pixels, window, CROP_SIZE), photo.name)


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("detector", type=Path, help="an SCRFD .onnx file")
    parser.add_argument("output_directory", type=Path, help="receives full-size/ and crops/")
    parser.add_argument("person_ids", nargs="+")
    arguments = parser.parse_args()
    detector = FaceDetector(arguments.detector, torch.device("cpu"))
    for person_id in arguments.person_ids:
        photos = read_full_size_photos(person_id)
        crops = [crop_portrait(photo, detector) for photo in photos]
        save_photos(photos, arguments.output_directory / "full-size" / person_id)
        save_photos(crops, arguments.output_directory / "crops" / person_id)


if __name__ == "__main__":
    main()
