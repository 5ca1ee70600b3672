"""Node graphs in ComfyUI's API format, and the result of running one."""

import json
from dataclasses import dataclass, field
from itertools import combinations

from .paths import PROJECT_ROOT

TEMPLATE_DIRECTORY = PROJECT_ROOT / "workflows"
COMPATIBILITY_DIRECTORY = PROJECT_ROOT / "tests" / "compatibility"
NODE_TITLE_HEIGHT = 30
MAX_OUTPUT_COUNT = 4
MAX_UPLOAD_MEGABYTES = 2
WIDGET_TYPES = ("INT", "FLOAT", "STRING", "BOOLEAN", "COMBO")
UNRECORDED_SUMMARY_TYPES = ("HAALoadPhotos", "HAAComparePhotos", "HAADetectFaces", "HAAOneStepDecode")
# The value of the control that the front end adds after a stock seed widget.
FIXED_SEED_CONTROL = "fixed"
TINY_CHECKPOINT = "diffusers/tiny"
FAST_SETTINGS = {"checkpoint": TINY_CHECKPOINT, "steps": 2, "samples": 1, "sampling_steps": 2}
# The default method also targets two files that are identified by their hashes, so no tiny model can replace them.
DEFAULT_TARGET_MODELS = ["the method's own", "glintr100.onnx", "sdxl_vae.safetensors"]
TINY_TARGET_MODELS = {"recognizer": "w600k_r50.onnx", "encoder": "the checkpoint's"}
# A few steps on the tiny models give weak results, which the nodes hold back by default.
TINY_MODEL_SETTINGS = {"keep_weak": True}


def get_stored_workflow_path(release, name):
    return COMPATIBILITY_DIRECTORY / release / "workflows" / f"{name}.json"


def find_overlapping_nodes(workflow):
    """Return the types of each pair of nodes whose rectangles overlap, title bars included."""

    def get_bounds(node):
        (x, y), (width, height) = node["pos"], node["size"]
        return x, y - NODE_TITLE_HEIGHT, x + width, y + height

    def do_overlap(first, second):
        left, top, right, bottom = get_bounds(first)
        other_left, other_top, other_right, other_bottom = get_bounds(second)
        return left < other_right and other_left < right and top < other_bottom and other_top < bottom

    pairs = combinations(workflow["nodes"], 2)
    return [(first["type"], second["type"]) for first, second in pairs if do_overlap(first, second)]


@dataclass
class RunResult:
    error: str | None = None  # The exception's message.
    error_type: str | None = None  # The exception's class name.
    error_node_type: str | None = None  # The type of the node that raised it, on a real host.
    cancelled: bool = False
    preview_count: int = 0
    progress: list = field(default_factory=list)  # Every progress update, in [0, 1].
    summaries: list = field(default_factory=list)  # The summary texts of all nodes except UNRECORDED_SUMMARY_TYPES.
    texts: list = field(default_factory=list)  # Shown by Preview as Text.
    files: list = field(default_factory=list)  # The images saved in the output directory.

    def record_summary(self, event):
        if event["kind"] not in UNRECORDED_SUMMARY_TYPES:
            self.summaries.append(event["text"])

    def record_ui_output(self, ui, output_directory):
        self.texts += ui.get("text", [])
        saved_images = [image for image in ui.get("images", []) if image["type"] == "output"]
        self.files += [output_directory / image["subfolder"] / image["filename"] for image in saved_images]


class Graph:
    """A prompt under construction, for a `StandInHost` or a `RealHost`."""

    def __init__(self, host):
        self.host = host
        self.prompt = {}

    @classmethod
    def from_template(cls, host, name):
        """Load a shipped template, which must have a value for every widget."""
        return cls._from_workflow_file(host, TEMPLATE_DIRECTORY / f"{name}.json", require_all_widgets=True)

    @classmethod
    def from_stored_workflow(cls, host, release, name):
        """Load a workflow that `release` stored, which may lack the widgets added since."""
        return cls._from_workflow_file(host, get_stored_workflow_path(release, name), require_all_widgets=False)

    @classmethod
    def _from_workflow_file(cls, host, path, require_all_widgets):
        """Assign widget values by position, as the front end does."""
        graph = cls(host)
        workflow = json.loads(path.read_bytes())
        sources = {link[0]: [str(link[1]), link[2]] for link in workflow["links"]}
        for node in workflow["nodes"]:
            if node["type"] == "MarkdownNote":
                continue
            defaults = graph.get_widget_defaults(node["type"])
            inputs = {name: defaults[name] for name in TINY_TARGET_MODELS if name in defaults}
            if defaults:
                values = [value for value in node["widgets_values"] if value != FIXED_SEED_CONTROL]
                inputs |= zip(defaults, values, strict=require_all_widgets)
            inputs = _substitute_tiny_models(inputs)
            inputs |= {name: value for name, value in TINY_MODEL_SETTINGS.items() if name in defaults}
            inputs |= {port["name"]: sources[port["link"]] for port in node["inputs"] if port["link"]}
            graph.prompt[str(node["id"])] = {"class_type": node["type"], "inputs": inputs}
        return graph

    def get_widget_defaults(self, node_type):
        """Return the default value of each widget, in the order of the widgets."""
        return {
            name: options.get("default", next(iter(options.get("options", ())), None))
            for name, (input_type, options) in self.host.get_input_specs(node_type).items()
            if input_type in WIDGET_TYPES
        }

    def add_node(self, node_type, **inputs):
        """Add a node, with defaults for the widgets not in `inputs`. Return a link to each of its outputs."""
        node_id = str(max(map(int, self.prompt), default=0) + 1)
        defaults = _substitute_tiny_models(self.get_widget_defaults(node_type))
        defaults |= {name: value for name, value in TINY_MODEL_SETTINGS.items() if name in defaults}
        self.prompt[node_id] = {"class_type": node_type, "inputs": defaults | inputs}
        return [[node_id, index] for index in range(MAX_OUTPUT_COUNT)]

    def add_text_previews(self, *links):
        for link in links:
            self.add_node("PreviewAny", source=link)

    def set_widgets(self, **values):
        """Set these widgets on every node that has them, and return the graph."""
        for node in self.prompt.values():
            node["inputs"] |= {name: value for name, value in values.items() if name in node["inputs"]}
        return self

    def set_owner(self, secret):
        """Send a browser's `secret` with the prompt, and return the graph."""
        for node in self.prompt.values():
            node.setdefault("_meta", {})["haa_owner"] = secret
        return self

    def get_node_id(self, node_type):
        """Return the id of the first node of this type."""
        return next(node_id for node_id, node in self.prompt.items() if node["class_type"] == node_type)

    def get_inputs(self, node_type):
        """Return the mutable inputs of the first node of this type."""
        return self.prompt[self.get_node_id(node_type)]["inputs"]

    def run(self, **options):
        return self.host.run(self.prompt, **options)


def _substitute_tiny_models(inputs):
    return inputs | {
        name: tiny_model for name, tiny_model in TINY_TARGET_MODELS.items() if inputs.get(name) in DEFAULT_TARGET_MODELS
    }
