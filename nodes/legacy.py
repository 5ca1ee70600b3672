"""HAA Attack as workflows up to release 0.3.0 store it, with a widget for every setting. It is in no menu."""

from dataclasses import replace
from typing import Any

from comfy_api.latest import io

from ..haa_engine.protection.flat_settings import get_flat_settings
from ..haa_engine.protection.method import Method
from ..haa_engine.protection.presets import preset
from ..haa_engine.runtime.settings import MICRO_BATCH
from .common import model_selection, schema
from .host.node_base import InputValues
from .protection import (
    LISTED_PRESET_NAMES,
    ImageProtectionNode,
    create_faces_input,
    create_protection_outputs,
    create_recognizer_input,
)

NO_PRESET_LABEL = "none"
# Workflows store widget values by position, so neither tuple may change.
REQUIRED_SETTINGS = (
    "budget_levels",
    "steps",
    "step_fraction",
    "denoising_weight",
    "image_reward_weight",
    "face_reward_weight",
    "min_timestep",
    "max_timestep",
    "prompt",
    "face_prompt",
    "surrogate_steps",
    "burst_steps",
    "surrogate_learning_rate",
)
OPTIONAL_SETTINGS = (
    "identity_weight",
    "balance_terms",
    "momentum",
    "edit_chance",
    "masking",
    "redetect_faces",
    "surrogate_rank",
    "surrogate_keys_values",
    "surrogate_lookahead",
    "surrogate_batch",
    "surrogate_class_images",
    "latent_weight",
    "tiled_target",
    "feature_weight",
    "search_timesteps",
    "random_start",
    "step_decay",
    "face_availability",
    "random_reward",
)


class LegacyAttack(ImageProtectionNode):
    PRESET_OPTIONS = (NO_PRESET_LABEL, *LISTED_PRESET_NAMES)

    @classmethod
    def define_schema(cls) -> Any:
        preset_tooltip = "Replaces every setting of this node except budget_levels."
        return schema.create_schema(
            node_id="HAAAttack",
            display_name="HAA Attack (0.3)",
            description="HAA Attack as earlier workflows store it. In a new one, chain term nodes into HAA Attack.",
            inputs=[
                schema.create_images_input(),
                schema.create_diffusion_model_input(),
                schema.create_reward_models_input(),
                schema.create_seed_input(),
                schema.create_widget("micro_batch", MICRO_BATCH),
                *(_create_setting_widget(name) for name in REQUIRED_SETTINGS),
                schema.create_photo_info_input(),
                create_faces_input(),
                create_recognizer_input(),
                model_selection.create_download_input(optional=True),
                io.Combo.Input("preset", options=list(cls.PRESET_OPTIONS), optional=True, tooltip=preset_tooltip),
                *(_create_setting_widget(name, optional=True) for name in OPTIONAL_SETTINGS),
            ],
            outputs=create_protection_outputs(),
            is_deprecated=True,
        )

    @classmethod
    def build_method(cls, values: InputValues) -> Method:
        if values.get("preset", NO_PRESET_LABEL) != NO_PRESET_LABEL:
            return preset(values["preset"], budget_levels=values["budget_levels"])
        return Method(**{name: values[name] for name in REQUIRED_SETTINGS + OPTIONAL_SETTINGS if name in values})


def _create_setting_widget(name: str, **options: Any) -> Any:
    setting = replace(get_flat_settings()[name], default=Method().get_setting(name))
    return schema.create_widget(name, setting, **options)
