"""The nodes that chain into HAA Attack: one for each loss term, and one for each other part of a method."""

from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

from comfy_api.latest import io

from ..haa_engine.protection.config import PART_TYPES, MethodPart
from ..haa_engine.protection.losses.base import Term
from ..haa_engine.protection.losses.registry import BUILT_IN_TERMS
from ..haa_engine.runtime.settings import Setting, get_settings
from .common import schema
from .common.model_selection import ENCODERS, RECOGNIZERS, ModelOptions, compute_model_fingerprint
from .host.node_base import InputValues, PackNode
from .host.stock_vae import VAE_INPUT_NAME, get_vae_file

# The value of an HAA_METHOD link.
type MethodChain = tuple[Term | MethodPart, ...]


@dataclass(frozen=True)
class ChainNodeSpec:
    """The identity of a chain node. Workflows store `node_id`, so it must never change."""

    node_id: str
    display_name: str


class ModelWidget(NamedTuple):
    """A combo widget that selects one model for a setting that lists several."""

    name: str
    options: ModelOptions


# By `Term.name`. Every built-in term has a node, except the controls.
TERM_NODES = {
    "denoising": ChainNodeSpec("HAADenoisingTerm", "Denoising Term"),
    "feature": ChainNodeSpec("HAAFeatureTerm", "Feature Term"),
    "latent": ChainNodeSpec("HAALatentTargetTerm", "Latent Target Term"),
    "latent_distance": ChainNodeSpec("HAALatentDistanceTerm", "Latent Distance Term"),
    "identity": ChainNodeSpec("HAADecodedIdentityTerm", "Decoded Identity Term"),
    "pixel_identity": ChainNodeSpec("HAAPixelIdentityTerm", "Pixel Identity Term"),
    "image_reward": ChainNodeSpec("HAAImageRewardTerm", "Image Reward Term"),
    "face_reward": ChainNodeSpec("HAAFaceRewardTerm", "Face Reward Term"),
    "denoising_target": ChainNodeSpec("HAADenoisingTargetTerm", "Denoising Target Term"),
    "score_distillation": ChainNodeSpec("HAAScoreDistillationTerm", "Score Distillation Term"),
    "editor_distance": ChainNodeSpec("HAAEditorDistanceTerm", "Editor Distance Term"),
}
# By the part's field in `Method`.
PART_NODES = {
    "budget": ChainNodeSpec("HAABudget", "HAA Budget"),
    "step_rule": ChainNodeSpec("HAAStepRule", "HAA Step Rule"),
    "viewing": ChainNodeSpec("HAAViewing", "HAA Viewing"),
    "noising": ChainNodeSpec("HAANoising", "HAA Noising"),
    "surrogate": ChainNodeSpec("HAASurrogate", "HAA Surrogate"),
}
# By setting name.
MODEL_WIDGETS = {
    "recognizers": ModelWidget("recognizer", RECOGNIZERS),
    "encoders": ModelWidget("encoder", ENCODERS),
}


class ChainNode(PackNode):
    """Appends one term or part to a chain. Its widgets are the settings of `component_type`."""

    spec: ClassVar[ChainNodeSpec]
    component_type: ClassVar[type[Term] | type[MethodPart]]

    @classmethod
    def define_schema(cls) -> Any:
        # Workflows store widget values by position, so the settings of later releases come last.
        settings = sorted(get_settings(cls.component_type).items(), key=lambda item: item[1].release)
        first_paragraph = (cls.component_type.__doc__ or "").partition("\n\n")[0]
        return schema.create_schema(
            node_id=cls.spec.node_id,
            display_name=cls.spec.display_name,
            description=" ".join(first_paragraph.split()),
            inputs=[
                *(_create_setting_input(name, setting) for name, setting in settings),
                schema.MethodLink.Input("method", optional=True, tooltip="The chain so far."),
                *([_create_vae_input()] if "encoders" in dict(settings) else []),
            ],
            outputs=[schema.MethodLink.Output("method", tooltip="For the next node of the chain, or for HAA Attack.")],
            category=f"{schema.CATEGORY}/Method",
            is_input_list=False,
        )

    @classmethod
    def fingerprint_inputs(cls, **values: Any) -> Any:
        return compute_model_fingerprint(
            (widget.options, values[widget.name]) for widget in MODEL_WIDGETS.values() if widget.name in values
        )

    @classmethod
    def infer_outputs(cls, values: InputValues) -> tuple[MethodChain]:
        settings: dict[str, Any] = {}
        for name in get_settings(cls.component_type):
            if name == "encoders" and VAE_INPUT_NAME in values:  # A path, from `execute` or from preflight.py.
                settings[name] = values[VAE_INPUT_NAME]
            elif widget := MODEL_WIDGETS.get(name):
                settings[name] = widget.options.get_choice(values[widget.name])
            elif name in values:  # A workflow of an earlier release lacks the optional widgets.
                settings[name] = values[name]
        chain = (*values.get("method", ()), cls.component_type(**settings))
        return (chain,)

    @classmethod
    def execute(cls, **values: Any) -> Any:
        if (vae := values.pop(VAE_INPUT_NAME, None)) is not None:
            values[VAE_INPUT_NAME] = get_vae_file(vae)
        return io.NodeOutput(*cls.infer_outputs(values))


def create_chain_node_classes() -> list[type]:
    """Return a subclass of `ChainNode` for each entry of `TERM_NODES` and `PART_NODES`."""
    return [
        *(_create_node_class(spec, BUILT_IN_TERMS[name]) for name, spec in TERM_NODES.items()),
        *(_create_node_class(spec, PART_TYPES[name]) for name, spec in PART_NODES.items()),
    ]


def convert_chain_to_overrides(chain: MethodChain) -> dict[str, Any]:
    """Return keyword arguments for `preset`: the chain's terms replace all its terms, and a part replaces that part."""
    overrides: dict[str, Any] = {
        name: component
        for component in chain
        for name, part_type in PART_TYPES.items()
        if isinstance(component, part_type)
    }
    if terms := [component for component in chain if isinstance(component, Term)]:
        overrides["terms"] = terms
    return overrides


def _create_node_class(spec: ChainNodeSpec, component_type: type) -> type:
    return type(spec.node_id, (ChainNode,), {"spec": spec, "component_type": component_type, "__module__": __name__})


def _create_vae_input() -> Any:
    tooltip = "From ComfyUI's Load VAE or Load Checkpoint. If it is connected, it is the target instead of encoder."
    return io.Custom("VAE").Input(VAE_INPUT_NAME, optional=True, tooltip=tooltip)


def _create_setting_input(name: str, setting: Setting) -> Any:
    widget = MODEL_WIDGETS.get(name)
    if widget is None:
        return schema.create_widget(name, setting, optional=setting.release > 0)
    return io.Combo.Input(
        widget.name,
        options=widget.options.list_labels(),
        default=widget.options.get_label(setting.default[0]),
        tooltip=f"The {widget.name} to target. Chain this node again to target another.",
    )
