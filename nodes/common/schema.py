"""Building blocks of node schemas: link types, and widgets generated from the engine's settings."""

from collections.abc import Mapping
from typing import Any

from comfy_api.latest import io

from ...haa_engine.runtime.settings import SEED, Setting

CATEGORY = "Protect Faces"
INPUT_PATH_TOOLTIP = "Set by uploading. Or type a folder inside ComfyUI's input folder, or a full path on the server."
UPLOAD_ADVICE = "Upload photos with the node's buttons, or enter another folder."

PhotoInfoLink = io.Custom("HAA_PHOTO_INFO")
DiffusionModelLink = io.Custom("HAA_DIFFUSION_MODEL")
RewardModelsLink = io.Custom("HAA_REWARD_MODELS")
FacesLink = io.Custom("HAA_FACES")
MethodLink = io.Custom("HAA_METHOD")
TunedModelLink = io.Custom("HAA_TUNED_MODEL")


def create_schema(*, node_id: str, category: str = CATEGORY, is_input_list: bool = True, **fields: Any) -> Any:
    """Return an `io.Schema` with this pack's defaults.

    Args:
        node_id: The type that workflows store. It starts with "HAA", and must never change.
        category: The menu path.
        is_input_list: True by default, because photos of different sizes cannot share a batch. ComfyUI then passes
            every input as a list, widgets included; see `unwrap_inputs`.
        **fields: Other fields of `io.Schema`.
    """
    return io.Schema(node_id=node_id, category=category, is_input_list=is_input_list, **fields)


def unwrap_inputs(inputs: Mapping[str, list[Any]]) -> dict[str, Any]:
    """Return the first element of each input list, for the widgets and handles of a node with `is_input_list`."""
    return {name: values[0] for name, values in inputs.items()}


def create_widget(name: str, setting: Setting, **options: Any) -> Any:
    """Return a widget with the type, default, range and help text of `setting`. `options` go to its `Input`."""
    options |= {"default": setting.default, "tooltip": setting.help}
    if isinstance(setting.default, str):
        return io.String.Input(name, **options)
    if isinstance(setting.default, bool):
        return io.Boolean.Input(name, **options)
    options |= {"min": setting.minimum, "max": setting.maximum}
    if isinstance(setting.default, int):
        return io.Int.Input(name, **options)
    # The front end displays and stores only as many decimals as `step` has.
    has_small_range = setting.maximum is not None and setting.maximum < 1
    return io.Float.Input(name, step=1e-8 if has_small_range else 0.001, round=False, **options)


def create_override_widget(name: str, setting: Setting, source: str = "preset") -> Any:
    """Return a widget for `setting` whose default, 0, keeps the value of `source` (a preset or an attack)."""
    zero = type(setting.default)(0)
    return create_widget(name, Setting(zero, f"{setting.help} 0 keeps the {source}'s.", 0, setting.maximum))


def create_seed_input() -> Any:
    # The front end randomises a widget named "seed" at every run, which would repeat the whole job.
    return create_widget("random_seed", SEED)


def create_images_input(
    name: str = "images", tooltip: str = "Photos, as a batch or a list of any sizes.", **options: Any
) -> Any:
    return io.Image.Input(name, tooltip=tooltip, **options)


def create_photo_info_input() -> Any:
    tooltip = "Names, alpha and colour profiles from Load Photos."
    return PhotoInfoLink.Input("photo_info", optional=True, tooltip=tooltip)


def create_diffusion_model_input(**options: Any) -> Any:
    return DiffusionModelLink.Input("diffusion_model", tooltip="From Load Diffusion Model (HAA).", **options)


def create_reward_models_input(**options: Any) -> Any:
    return RewardModelsLink.Input("reward_models", tooltip="From Load Reward Models.", **options)


def create_images_output(name: str, tooltip: str) -> Any:
    return io.Image.Output(name, tooltip=tooltip, is_output_list=True)


def create_report_output(tooltip: str) -> Any:
    return io.String.Output("report", tooltip=tooltip)
