"""Protects the middle of one face with `standard` at a forger's real scale, at a cost that a CPU can afford.

    python benchmarks/face_patch.py MINIATURE_DIRECTORY CHECKPOINT PHOTO OUTPUT.png [SETTING=VALUE...]

A view is the middle 256 pixels of a 512-pixel face crop. The photo gets no frame views, and so only the two thirds
of the steps that a face gets. A VALUE is JSON, as in budget_levels=16.
"""

import json
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

from miniature import get_miniature_models
from reporting import create_parser

from haa_engine import preset, read_photo
from haa_engine.protection import perturbation, photo_state, scoring, views
from haa_engine.protection.pipeline import compute_protection

PATCH_SIZE = 256
PATCH_FRACTION = 0.5
STEP_COUNT = 64


def main() -> None:
    parser = create_parser(__doc__)
    for name in ("miniature", "checkpoint", "photo", "output"):
        parser.add_argument(name, type=Path)
    parser.add_argument("settings", nargs="*")
    arguments = parser.parse_args()
    settings = {name: json.loads(value) for name, value in (text.split("=", 1) for text in arguments.settings)}
    method = preset(view_size=PATCH_SIZE, steps=STEP_COUNT).but(**settings)
    models = replace(get_miniature_models(arguments.miniature), checkpoint=arguments.checkpoint, encoders=None)
    with (
        patch.object(views, "TIGHTEST_FACE_SCALE", PATCH_FRACTION * views.TIGHTEST_FACE_SCALE),
        patch.object(views, "WIDEST_FACE_SCALE", PATCH_FRACTION * views.WIDEST_FACE_SCALE),
        patch.object(perturbation, "CELLS_PER_VIEW_PIXEL", perturbation.CELLS_PER_VIEW_PIXEL / PATCH_FRACTION),
        patch.object(photo_state, "plan_view_cycle", lambda *arguments: views.plan_face_views(*arguments[:3])),
        patch.object(scoring, "HELD_OUT_FACE_SCALE", PATCH_FRACTION * scoring.HELD_OUT_FACE_SCALE),
    ):
        (result,) = compute_protection([read_photo(arguments.photo)], method, models)
    print(result.summary())
    result.photo.to_pil().save(arguments.output)


if __name__ == "__main__":
    main()
