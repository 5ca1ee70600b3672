"""The similarity that face swappers read from photos protected by `quick`: `haa verify --attack swap`, more judges.

    python benchmarks/swaps.py PEOPLE_DIRECTORY --detector PATH --recognizer PATH [--other PATH...]

Each person is a directory of full-size photos. It needs the extra `benchmarks`. The recognisers align each face by
dlib's 68 landmarks, which the protection does not use.
"""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean

import dlib
import numpy as np
from reporting import create_parser, print_table_header, print_table_row

from haa_engine import Edit, Face, Models, Photo, Protected, preset, read_photos, recipe, save_photos, verify_photos
from haa_engine.evaluation.judges import DlibJudge, Embedding, Judge, RecognizerJudge
from haa_engine.evaluation.visibility import compute_ssim
from haa_engine.experiments.dataset import find_people
from haa_engine.images.photo import Pixels
from haa_engine.models.loading import load_recognizer
from haa_engine.protection.pipeline import compute_protection

PURIFICATIONS = {
    "denoised, posted": ("edge-filter", "post"),
    "blurred, posted": ("blur:3", "post"),
    "posted, halved, upscaled": ("post", "resize:0.5", "resize:4"),
}


class DlibAlignedJudge:
    """Wraps a recogniser's judge, replacing the detector's five landmarks by ones derived from dlib's 68."""

    def __init__(self, judge: RecognizerJudge, shape_predictor: dlib.shape_predictor) -> None:
        self.name = f"{judge.name}, dlib's aligner"
        self.likeness = judge.likeness
        self._judge = judge
        self._shape_predictor = shape_predictor

    def describe(self, pixels: Pixels, face: Face) -> Embedding:
        shape = self._shape_predictor(np.array(pixels), dlib.rectangle(*map(round, face.box)))
        points = np.array([(part.x, part.y) for part in shape.parts()], float)
        # Eye centres, nose tip and mouth corners.
        landmarks = [points[36:42].mean(0), points[42:48].mean(0), points[30], points[48], points[54]]
        return self._judge.describe(pixels, replace(face, landmarks=tuple(map(tuple, landmarks))))


def create_judges(models: Models, recognizer_paths: Sequence[str]) -> list[Judge]:
    dlib_judge = DlibJudge()
    shape_predictor = dlib.shape_predictor(f"{dlib_judge.model_directory}/shape_predictor_68_face_landmarks.dat")
    judges = [RecognizerJudge(load_recognizer(models, path), aliased=True) for path in recognizer_paths]
    return [*(DlibAlignedJudge(judge, shape_predictor) for judge in judges), dlib_judge]


def measure_similarities(
    clean: list[Photo], protected: list[Photo], models: Models, judges: Sequence[Judge]
) -> Iterator[tuple[str, str, float]]:
    """Yield (condition, judge name, highest similarity) for one person."""
    for index, (purification, edit_texts) in enumerate(PURIFICATIONS.items()):
        edits = [Edit.parse(text) for text in edit_texts]
        verification = verify_photos(
            clean, protected, recipe("swap"), models=models, edits=edits, judges=judges, allow_unchanged=True
        )
        for reading in verification.swaps:
            if index == 0:  # These conditions do not depend on the edits.
                yield "clean, posted", reading.judge, reading.clean["posted"]
                for condition in ("as saved", "posted", "posted, averaged"):
                    yield condition, reading.judge, reading.protected[condition]
            yield purification, reading.judge, reading.protected["edited"]


def measure_face_ssim(result: Protected) -> float:
    """Return the SSIM in the box of the largest face."""
    left, top, right, bottom = map(round, result.faces[0].box)
    return compute_ssim(*(Photo(photo.pixels[top:bottom, left:right]) for photo in (result.original, result.photo)))


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("people", type=Path)
    parser.add_argument("--detector", default=Models.detector)
    parser.add_argument("--recognizer", nargs="+", required=True, help="recognisers in the loss")
    parser.add_argument("--other", nargs="*", default=[], help="recognisers outside the loss")
    parser.add_argument("--keep", type=Path, help="a directory for the protected photos")
    arguments = parser.parse_args()
    models = Models(
        detector=arguments.detector, recognizer=arguments.recognizer, protecting_recognizer=arguments.recognizer
    )
    judges = create_judges(models, arguments.recognizer + arguments.other)

    similarities: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    seconds_per_photo = []
    face_ssims = []
    weak_count = 0
    for person in find_people(arguments.people):
        clean = read_photos(person.photos)
        start_time = time.perf_counter()
        results = compute_protection(clean, preset("quick"), models)
        seconds_per_photo.append((time.perf_counter() - start_time) / len(clean))
        protected = [result.photo for result in results]
        face_ssims += map(measure_face_ssim, results)
        weak_count += sum(result.is_too_weak for result in results)
        if arguments.keep:
            save_photos(protected, arguments.keep / person.name, keep_weak=True)
        for condition, judge_name, similarity in measure_similarities(clean, protected, models, judges):
            similarities[condition][judge_name].append(similarity)

    person_count = len(seconds_per_photo)
    print(f"Each person's worst photo: mean of {person_count} (worst). {fmean(seconds_per_photo):.1f} s a photo.")
    print(f"Mean SSIM of the face: {fmean(face_ssims):.3f}. Too weak: {weak_count} of {len(face_ssims)} photos.")
    judge_names = list(similarities["posted"])
    print_table_header(["Photos", *judge_names])
    for condition, by_judge in similarities.items():
        summaries = [f"{fmean(by_judge[name]):.2f} ({max(by_judge[name]):.2f})" for name in judge_names]
        print_table_row([condition, *summaries])


if __name__ == "__main__":
    main()
