"""The model files that combo widgets list, and their download or validation before a node runs."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from comfy_api.latest import io

from ...haa_engine.models.catalog.download import download_optional_files
from ...haa_engine.models.catalog.entries import load_catalog
from ...haa_engine.models.errors import MissingModelError, ModelPathError
from ...haa_engine.models.facade import Models
from ...haa_engine.models.needs import CHECKPOINT, NO_MODEL, ModelChoice
from ...haa_engine.models.resolver import require_files
from ..errors import replace_message
from ..host.directories import get_model_store
from ..host.fingerprints import compute_opaque_fingerprint
from ..host.node_base import InputValues, ModelNode
from ..host.preflight import validate_running_job
from ..host.progress import report_progress

WEIGHT_SUFFIXES = (".safetensors", ".sft", ".ckpt", ".pt", ".pth")
DETECTOR_PREFIXES = ("det", "scrfd")
NON_RECOGNIZER_PREFIXES = (*DETECTOR_PREFIXES, "1k3d68", "2d106det", "genderage", "inswapper")
CHECKPOINT_ENCODER_LABEL = "the checkpoint's"  # Stored in workflows.


@dataclass(frozen=True)
class ModelOptions:
    """The options of a combo widget that selects one kind of model.

    Attributes:
        scan_choices: Scans the model directories, and returns a catalog name or a path for each label.
    """

    scan_choices: Callable[[], dict[str, ModelChoice]]

    def list_labels(self) -> list[str]:
        return list(self.scan_choices())

    def get_choice(self, label: str) -> ModelChoice:
        """Return the model that `label` selects, or raise ModelPathError if its file has been removed."""
        choices = self.scan_choices()
        if label not in choices:
            raise ModelPathError(f"The model '{label}' is no longer in ComfyUI's model folders.", value=label)
        return choices[label]

    def get_label(self, choice: ModelChoice) -> str:
        return next(label for label, candidate in self.scan_choices().items() if candidate == choice)


def _scan_files(kind: str, is_match: Callable[[PurePosixPath], bool]) -> dict[str, ModelChoice]:
    """Catalog files are listed even if absent, so that a shared workflow opens and can report what it lacks."""
    choices: dict[str, ModelChoice] = {
        entry.file: entry.name
        for entry in load_catalog().values()
        if entry.kind == kind and is_match(PurePosixPath(entry.file))
    }
    for label, path in get_model_store().list_files(kind).items():
        if is_match(PurePosixPath(label)):
            choices.setdefault(label, path)
    return choices


def _scan_checkpoints() -> dict[str, ModelChoice]:
    choices = _scan_files("checkpoints", _is_weights_file)
    for label, path in get_model_store().list_files("diffusers").items():
        if path.name == "model_index.json":
            choices[f"diffusers/{PurePosixPath(label).parent}"] = path.parent
    return choices | {NO_MODEL: NO_MODEL}


def _is_weights_file(path: PurePosixPath) -> bool:
    return path.suffix.lower() in WEIGHT_SUFFIXES


def _is_detector_file(path: PurePosixPath) -> bool:
    return path.suffix == ".onnx" and path.name.startswith(DETECTOR_PREFIXES)


def _is_recognizer_file(path: PurePosixPath) -> bool:
    return path.suffix == ".onnx" and not path.name.startswith(NON_RECOGNIZER_PREFIXES)


CHECKPOINTS = ModelOptions(_scan_checkpoints)
ENCODERS = ModelOptions(lambda: {CHECKPOINT_ENCODER_LABEL: CHECKPOINT, **_scan_files("vae", _is_weights_file)})
REWARD_MODELS = ModelOptions(lambda: _scan_files("reward_models", _is_weights_file))
DETECTORS = ModelOptions(lambda: _scan_files("insightface", _is_detector_file))
RECOGNIZERS = ModelOptions(lambda: _scan_files("insightface", _is_recognizer_file))


def create_checkpoint_input() -> Any:
    tooltip = (
        "SD 1.x or 2.x, from models/checkpoints or models/diffusers. Tests also take SDXL, SD 3 and FLUX folders. "
        "With none, protection targets only autoencoders and recognisers, which is faster and weaker."
    )
    return io.Combo.Input("checkpoint", options=CHECKPOINTS.list_labels(), tooltip=tooltip)


def create_detector_input() -> Any:
    tooltip = "A face detector from models/insightface."
    return io.Combo.Input("detector", options=DETECTORS.list_labels(), tooltip=tooltip)


def create_download_input(**options: Any) -> Any:
    tooltip = "For scripts: download this node's missing model files without asking. In the browser, Run offers them."
    return io.Boolean.Input("download_missing", default=False, tooltip=tooltip, **options)


def compute_model_fingerprint(selections: Iterable[tuple[ModelOptions, str]]) -> str:
    """Return a value for `fingerprint_inputs` that changes when a selected file is replaced.

    Catalog files are excluded, so that downloading one does not invalidate cached results.

    Args:
        selections: Each widget's options, and its selected label.
    """
    choices = [options.scan_choices().get(label) for options, label in selections]
    return compute_opaque_fingerprint(choice for choice in choices if isinstance(choice, Path))


def prepare_models(node_class: type[ModelNode], values: InputValues) -> Models:
    """Validate the running job, download the node's files if `download_missing` is set, and return its models.

    Raises:
        MissingModelError: A required file is not on disk.
        DownloadError: A required file could not be downloaded.
    """
    validate_running_job()
    requirements = node_class.get_model_requirements(values)
    models = requirements.create_models()
    if values.get("download_missing"):
        models.download(requirements.list_required_files(models), report_progress)
        if requirements.list_optional_files:
            download_optional_files(models.store, requirements.list_optional_files(models), report_progress)
    try:
        require_files(models, requirements.list_required_files(models))
    except MissingModelError as error:
        raise replace_message(error, f"Turn on download_missing in this node. {error}") from None
    return models
