"""The widgets that configure a fine-tuning attack, and their conversion to a `Recipe` and a `Sampling`."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from comfy_api.latest import io

from ...haa_engine.fine_tuning.config import ATTACK_HELP, DEFAULT_ATTACK, Recipe, Sampling, recipe
from ...haa_engine.models.facade import Models
from ...haa_engine.runtime.settings import get_settings
from ..host.node_base import InputValues
from . import model_selection
from .model_selection import DETECTORS, RECOGNIZERS
from .schema import create_override_widget, create_widget

RECIPE_SETTINGS = get_settings(Recipe)
SAMPLING_SETTINGS = get_settings(Sampling)


def create_recipe_inputs(attack_names: Iterable[str]) -> list[Any]:
    """Return the widgets that `parse_recipe` reads."""
    # 0 class images is a valid value, so -1 stands for the attack's default.
    class_images = RECIPE_SETTINGS["class_images"]
    class_images = replace(class_images, default=-1, minimum=-1, help=f"{class_images.help} -1 keeps the attack's.")
    return [
        io.Combo.Input("attack", options=list(attack_names), default=DEFAULT_ATTACK, tooltip=ATTACK_HELP),
        create_override_widget("steps", RECIPE_SETTINGS["steps"], "attack"),
        create_override_widget("learning_rate", RECIPE_SETTINGS["learning_rate"], "attack"),
        create_widget("class_images", class_images),
    ]


def parse_recipe(values: InputValues, **overrides: Any) -> Recipe:
    """Return the recipe that the widgets select, with `overrides` for further fields of `Recipe`."""
    return recipe(
        values["attack"],
        steps=values["steps"] or None,
        learning_rate=values["learning_rate"] or None,
        class_images=None if values["class_images"] < 0 else values["class_images"],
        **overrides,
    )


def create_prompts_input(tooltip: str) -> Any:
    return io.String.Input("prompts", multiline=True, default="\n".join(Sampling.prompts), tooltip=tooltip)


def parse_prompts(text: str) -> tuple[str, ...]:
    """Return the non-blank lines of `text`."""
    return tuple(line.strip() for line in text.splitlines() if line.strip())


def create_sampling_inputs() -> list[Any]:
    """Return the widgets that `parse_sampling` reads."""
    return [
        create_prompts_input("The prompts to generate images for, one per line."),
        *(create_widget(name, setting) for name, setting in SAMPLING_SETTINGS.items()),
    ]


def parse_sampling(values: InputValues) -> Sampling:
    return Sampling(parse_prompts(values["prompts"]), **{name: values[name] for name in SAMPLING_SETTINGS})


def create_identity_inputs() -> list[Any]:
    """Return the widgets `detector`, `recognizer` and `download_missing`."""
    return [model_selection.create_detector_input(), create_recognizer_input(), model_selection.create_download_input()]


def create_recognizer_input(**options: Any) -> Any:
    return io.Combo.Input(
        "recognizer",
        options=RECOGNIZERS.list_labels(),
        default=RECOGNIZERS.get_label(str(Models.recognizer)),
        tooltip="The model that compares faces, from models/insightface. Protect and verify with different ones.",
        **options,
    )


def select_identity_models(values: InputValues) -> dict[str, Any]:
    """Return the `Models` fields that `detector` and `recognizer` select. An absent widget leaves the default."""
    options_by_widget = {"detector": DETECTORS, "recognizer": RECOGNIZERS}
    return {name: options.get_choice(values[name]) for name, options in options_by_widget.items() if name in values}
