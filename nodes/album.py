"""The node that protects a whole directory. No photo passes through a link, so its memory use is constant."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from comfy_api.latest import io

from ..haa_engine.album import config
from ..haa_engine.album.config import PREVIEW_HELP, RIGHTS_HELP, SaveOptions
from ..haa_engine.album.discovery import discover_photos
from ..haa_engine.album.references import References, list_grouping_recognizers
from ..haa_engine.images.io.formats import FORMAT_HELP, OUTPUT_FORMATS, QUALITY
from ..haa_engine.images.sites import SITE_HELP, SITES
from ..haa_engine.models.facade import Models
from ..haa_engine.models.resolver import ModelFile
from ..haa_engine.runtime.errors import HaaError
from . import protection
from .common import model_selection, schema
from .errors import WeakPhotoError, replace_message
from .host import directories
from .host.device import run_on_device
from .host.fingerprints import compute_opaque_fingerprint
from .host.graph import QueuedNode
from .host.messages import replace_flags
from .host.node_base import InputValues, ModelRequirements
from .host.progress import report_progress
from .host.prompt_queue import get_running_node
from .host.summaries import publish_summary
from .saving import create_keep_weak_input

if TYPE_CHECKING:
    from ..haa_engine.album.preview import AlbumPreview
    from ..haa_engine.album.result import AlbumResult

FULL_SIZE_LABEL = "full size"  # Stored in workflows.
REFERENCE_WIDGETS = ("only_people", "except_people")
SAVE_FLAG_WIDGETS = ("keep_rights", "keep_weak", "copy_untouched", "remove_outdated")


class ProtectAlbum(protection.ProtectionNode):
    @classmethod
    def define_schema(cls) -> Any:
        return schema.create_schema(
            node_id="HAAProtectAlbum",
            display_name="Protect Album",
            description="Protects every photo in a folder and its sub-folders, saving as it goes. A rerun resumes.",
            inputs=[
                io.String.Input("folder", default="my_photos", tooltip=schema.INPUT_PATH_TOOLTIP),
                io.String.Input("output_folder", default="protected", tooltip="Inside ComfyUI's output folder."),
                protection.create_preset_input(),
                *protection.create_strength_inputs(),
                schema.create_seed_input(),
                model_selection.create_checkpoint_input(),
                model_selection.create_download_input(),
                protection.create_recognizer_input(),
                io.Combo.Input("file_format", options=list(OUTPUT_FORMATS), tooltip=FORMAT_HELP, optional=True),
                schema.create_widget("quality", QUALITY, optional=True),
                io.Combo.Input("for_site", options=[FULL_SIZE_LABEL, *SITES], tooltip=SITE_HELP, optional=True),
                io.Boolean.Input("keep_rights", default=False, tooltip=RIGHTS_HELP, optional=True),
                io.Boolean.Input("preview", default=False, tooltip=PREVIEW_HELP, optional=True),
                protection.create_encoder_input(),
                protection.create_method_input(),
                create_keep_weak_input(),
                io.Boolean.Input("copy_untouched", default=False, tooltip=config.COPY_UNTOUCHED_HELP, optional=True),
                io.Boolean.Input("remove_outdated", default=False, tooltip=config.REMOVE_OUTDATED_HELP, optional=True),
                io.String.Input("only_people", default="", tooltip=config.ONLY_HELP, optional=True),
                io.String.Input("except_people", default="", tooltip=config.EXCEPT_HELP, optional=True),
            ],
            outputs=[schema.create_report_output("The totals, then a line for each photo, those with warnings first.")],
            is_output_node=True,
        )

    @classmethod
    def fingerprint_inputs(cls, **inputs: list[Any]) -> Any:
        return float("nan")  # Disables ComfyUI's cache: the album's records determine what remains to be done.

    @classmethod
    def compute_source_fingerprint(cls, node: QueuedNode) -> str:
        roots = [
            path
            for name in ("folder", *REFERENCE_WIDGETS)
            for path in _resolve_optional_path(node.widget_values, name, node.owner_id)
        ]
        return compute_opaque_fingerprint(source.path for source in discover_photos(roots).sources)

    @classmethod
    def validate_queued_node(cls, node: QueuedNode) -> None:
        values = node.widget_values
        _parse_save_options(values)
        if "output_folder" in values:
            directories.validate_writable(directories.resolve_output_directory(values["output_folder"], node.owner_id))
        if "folder" in values:
            path = directories.resolve_input_path(values["folder"], node.owner_id)
            try:
                discover_photos([path])
            except HaaError as error:
                raise replace_message(error, f"{error} {schema.UPLOAD_ADVICE}") from None
        References.discover(*_resolve_reference_paths(values, node.owner_id))

    @classmethod
    def get_model_requirements(cls, values: InputValues) -> ModelRequirements:
        requirements = super().get_model_requirements(values)
        if not any(values.get(name, "").strip() for name in REFERENCE_WIDGETS):
            return requirements
        method = cls.build_method(values)

        def list_required_files(models: Models) -> list[ModelFile]:
            return [*requirements.list_required_files(models), list_grouping_recognizers(method, models)[0]]

        return replace(requirements, list_required_files=list_required_files)

    @classmethod
    def execute(cls, **inputs: list[Any]) -> Any:
        from ..haa_engine.album.album import Album
        from ..haa_engine.album.pipeline import run_album_job
        from ..haa_engine.album.preview import create_preview
        from ..haa_engine.runtime.distributed import DistributedContext

        values = schema.unwrap_inputs(inputs)
        owner_id = get_running_node().owner_id
        only_paths, except_paths = _resolve_reference_paths(values, owner_id)
        album = Album.open(
            directories.resolve_input_path(values["folder"], owner_id),
            directories.resolve_output_directory(values["output_folder"], owner_id),
            _parse_save_options(values),
            directories.prepare_private_directory(),
            only=only_paths,
            except_=except_paths,
        )
        method = cls.build_method(values)
        models = model_selection.prepare_models(cls, values)
        seed = values["random_seed"]
        if values.get("preview"):
            preview = run_on_device(
                lambda runtime: create_preview(
                    album, method, models, seed, DistributedContext(runtime), report_progress
                )
            )
            return _publish_preview(preview)
        result = run_on_device(
            lambda runtime: run_album_job(album, method, models, seed, DistributedContext(runtime), report_progress)
        )
        return _publish_result(result)


def _resolve_optional_path(values: InputValues, name: str, owner_id: str | None) -> list[Path]:
    """Return the path of the widget `name` as a list, which is empty if the widget is blank or absent."""
    text = values.get(name, "")
    return [directories.resolve_input_path(text, owner_id)] if text.strip() else []


def _resolve_reference_paths(values: InputValues, owner_id: str | None) -> tuple[list[Path], list[Path]]:
    only_paths, except_paths = (_resolve_optional_path(values, name, owner_id) for name in REFERENCE_WIDGETS)
    return only_paths, except_paths


def _parse_save_options(values: InputValues) -> SaveOptions:
    site = values.get("for_site", FULL_SIZE_LABEL)
    quality = values.get("quality", QUALITY.default)
    flags = {name: values.get(name, False) for name in SAVE_FLAG_WIDGETS}
    if site == FULL_SIZE_LABEL:
        return SaveOptions.create(values.get("file_format"), quality, None, **flags)
    # A widget cannot be left unset, so the site's format overrides file_format.
    return SaveOptions.create(None, quality, site, **flags)


def _publish_preview(preview: "AlbumPreview") -> Any:
    report = replace_flags("\n".join(preview.format_lines()))
    publish_summary(report, warnings=["A preview: no photo was saved."], images={"": [preview.image_path]})
    return io.NodeOutput(report)


def _publish_result(result: "AlbumResult") -> Any:
    """Publish the result, and raise WeakPhotoError if weak photos left nothing to share, as the save node does."""
    outcomes = result.sort_by_severity()
    job_warnings = result.warnings()
    if directory := result.held_back_directory:
        job_warnings.append(f"Held-back photos are in {directories.format_private_path(directory)}.")
    outcome_lines = [outcome.format_line() for outcome in outcomes]
    lines = [result.totals(), *job_warnings, *outcome_lines, *result.passed_over, config.RETENTION_NOTICE]
    report = replace_flags("\n".join(lines))
    problem_lines = [outcome.format_line() for outcome in outcomes if outcome.needs_attention]
    warnings = [result.totals(), *job_warnings, *problem_lines] if problem_lines else job_warnings
    publish_summary(report, warnings=warnings, report_pages=result.review_pages, files=result.shareable_files)
    if result.held_back_directory and not result.shareable_files:
        raise WeakPhotoError("\n".join(["Nothing was saved.", *result.warnings()]))
    return io.NodeOutput(report)
