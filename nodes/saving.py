"""The node that saves protected photos, and holds back those whose protection is too weak."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from comfy_api.latest import io, ui
from torch import Tensor

from ..haa_engine.images.io.formats import DEFAULT_FORMAT, FORMAT_HELP, OUTPUT_FORMATS, QUALITY, get_file_format
from ..haa_engine.images.io.writer import encode_photo, save_photos, validate_savable
from ..haa_engine.images.photo import Photo
from ..haa_engine.protection.marks import WarningKind, format_weakness
from ..haa_engine.runtime.progress import track_progress
from .common import protection_registry, schema
from .common.alpha_check import reject_dropped_alpha
from .common.conversion import PhotoInfo, convert_to_photos
from .errors import UnprotectedPhotoError, WeakPhotoError
from .host import directories
from .host.graph import QueuedNode
from .host.node_base import PackNode
from .host.preflight import list_scheduled_nodes
from .host.progress import report_progress
from .host.prompt_queue import get_running_job, get_running_node
from .host.summaries import WrittenFile, publish_summary, refresh_rerun_token

if TYPE_CHECKING:
    from ..haa_engine.protection.result import Protected

SAVE_NODE_ID = "HAASaveProtectedPhotos"
HELD_BACK_DIRECTORY = "held_back"
KEEP_WEAK_TOOLTIP = "Also save photos whose protection is too weak. Otherwise they are held back in a private folder."
UNMEASURED_WEAKNESS = "NOT MEASURED after compression, since its original is no longer in memory. Choose png."


@dataclass(frozen=True)
class _CheckedPhoto:
    """A protected photo, judged in the format in which it is to be saved.

    Attributes:
        photo: The photo to save.
        result: Its result as saved, or None if that is no longer in memory.
        weakness: Why it must not be shared, and what to try; None if it is sound.
        other_warnings: The warnings that are no weakness.
    """

    photo: Photo
    result: "Protected | None"
    weakness: str | None
    other_warnings: list[str]


class _SaveKey(NamedTuple):
    """Everything that determines a saved file's path and content."""

    pixel_digest: str
    metadata_hash: int
    name: str
    output_directory: Path
    file_format: str
    quality: int


_saved_files: dict[_SaveKey, WrittenFile] = {}


def create_keep_weak_input() -> Any:
    return io.Boolean.Input("keep_weak", default=False, tooltip=KEEP_WEAK_TOOLTIP, optional=True)


class SaveProtectedPhotos(PackNode):
    @classmethod
    def define_schema(cls) -> Any:
        return schema.create_schema(
            node_id=SAVE_NODE_ID,
            display_name="Save Protected Photos",
            description="Saves photos with no metadata. Refuses unprotected images, and holds back weak ones.",
            inputs=[
                schema.create_images_input(tooltip="Directly from Protect Faces or HAA Attack."),
                io.String.Input("folder", default="protected", tooltip="A folder inside ComfyUI's output folder."),
                schema.create_photo_info_input(),
                io.Combo.Input("file_format", options=list(OUTPUT_FORMATS), tooltip=FORMAT_HELP, optional=True),
                schema.create_widget("quality", QUALITY, optional=True),
                create_keep_weak_input(),
            ],
            outputs=[],
            is_output_node=True,
        )

    @classmethod
    def fingerprint_inputs(cls, **inputs: Any) -> Any:
        return refresh_rerun_token()

    @classmethod
    def validate_queued_node(cls, node: QueuedNode) -> None:
        get_file_format(node.widget_values.get("file_format", DEFAULT_FORMAT))
        reject_dropped_alpha(node)
        if "folder" in node.widget_values:
            output_directory = directories.resolve_output_directory(node.widget_values["folder"], node.owner_id)
            directories.validate_writable(output_directory)

    @classmethod
    def execute(cls, images: list[Tensor], photo_info: list[PhotoInfo] | None = None, **inputs: list[Any]) -> Any:
        values = schema.unwrap_inputs(inputs)
        node = get_running_node()
        output_directory = directories.resolve_output_directory(values["folder"], node.owner_id)
        file_format = values.get("file_format", DEFAULT_FORMAT)
        quality = values.get("quality", QUALITY.default)
        photos = convert_to_photos(images, photo_info)
        reject_dropped_alpha(node)  # Repeated here because no preflight runs if the protection node is a cache hit.
        _reject_unprotected(photos)

        checked_photos = [
            _check_photo(photo, file_format, quality) for photo in track_progress("Checking", photos, report_progress)
        ]
        keep_weak = values.get("keep_weak", False)
        accepted = [checked for checked in checked_photos if keep_weak or not checked.weakness]
        rejected = [checked for checked in checked_photos if checked.weakness and not keep_weak]
        held_back_lines = _hold_back_photos(rejected, file_format, quality)
        if not accepted:
            message = "\n".join(["Nothing was saved.", *held_back_lines])
            raise WeakPhotoError(message, names=[checked.photo.name for checked in rejected])

        paths = _save_missing_photos([checked.photo for checked in accepted], output_directory, file_format, quality)
        _record_results(accepted, paths)
        subfolder = "/".join(output_directory.relative_to(directories.get_output_root()).parts)
        _publish_saved_photos(accepted, paths, get_file_format(file_format).lossy, subfolder, held_back_lines)
        return io.NodeOutput(
            ui=ui.SavedImages([ui.SavedResult(path.name, subfolder, io.FolderType.output) for path in paths])
        )


def validate_downstream_formats(photos: list[Photo]) -> None:
    """Raise ImageError if a save node linked directly to the running node could not encode one of `photos`."""
    job = get_running_job()
    running_node = get_running_node(job)
    for node in list_scheduled_nodes(job):
        link = node.links.get("images")
        if node.node_type == SAVE_NODE_ID and link is not None and link.source is running_node:
            for photo in photos:
                validate_savable(photo, node.widget_values.get("file_format", DEFAULT_FORMAT), QUALITY.default)


def _reject_unprotected(photos: list[Photo]) -> None:
    if names := [photo.name for photo in photos if not protection_registry.is_protected(photo)]:
        raise UnprotectedPhotoError(
            f"Nothing was saved: {', '.join(names)} did not come unchanged from Protect Faces or HAA Attack. "
            "Check that the node is not bypassed, runs no control and has the same photo_info, "
            "and edit photos before it, not after.",
            names=names,
        )


def _check_photo(photo: Photo, file_format: str, quality: int) -> _CheckedPhoto:
    """A lossy file is encoded and measured in memory, so that a weak one never reaches the output directory."""
    from ..haa_engine.images.io.reader import decode_photo

    validate_savable(photo, file_format, quality)
    output_format = get_file_format(file_format)
    result = protection_registry.find_result(photo)
    warnings = list(protection_registry.get_protection_record(photo).warnings)
    if output_format.lossy and result:
        result = result.as_saved(decode_photo(Path(photo.name), encode_photo(photo, output_format, quality)))
        warnings = result.warnings
    weakness = format_weakness(warnings)
    if output_format.lossy and not result:
        weakness = weakness or UNMEASURED_WEAKNESS
    other_warnings = [str(warning) for warning in warnings if warning.kind is not WarningKind.TOO_WEAK]
    return _CheckedPhoto(photo, result, weakness, other_warnings)


def _hold_back_photos(weak_photos: list[_CheckedPhoto], file_format: str, quality: int) -> list[str]:
    """Save the photos in the private directory, and return the lines that say so."""
    if not weak_photos:
        return []
    directory = directories.prepare_private_directory() / HELD_BACK_DIRECTORY
    paths = _save_missing_photos([checked.photo for checked in weak_photos], directory, file_format, quality)
    _record_results(weak_photos, paths)
    return [
        f"{len(paths)} held back in {directories.format_private_path(directory)}, and not in Download all. "
        "Turn on keep_weak to save weak photos anyway.",
        *(
            f"{_format_names(checked.photo, path)}: {checked.weakness}"
            for checked, path in zip(weak_photos, paths, strict=True)
        ),
    ]


def _record_results(checked_photos: list[_CheckedPhoto], paths: list[Path]) -> None:
    """Make the files known to Protect Album, which otherwise reports them as not known to be protected."""
    from ..haa_engine.album.saved_results import record_saved_result

    for checked, path in zip(checked_photos, paths, strict=True):
        if checked.result:
            record_saved_result(checked.result, path)


def _save_missing_photos(photos: list[Photo], output_directory: Path, file_format: str, quality: int) -> list[Path]:
    """Skip the photos whose file is unchanged, so that a rerun after one deletion does not duplicate the others."""
    keys = [
        _SaveKey(photo.digest, _hash_metadata(photo), photo.name, output_directory, file_format, quality)
        for photo in photos
    ]
    existing_paths = [_find_unchanged_file(key) for key in keys]
    missing_photos = [photo for photo, path in zip(photos, existing_paths, strict=True) if path is None]
    # The caller has already chosen the directory by each photo's strength.
    new_paths = iter(
        save_photos(missing_photos, output_directory, file_format, quality, report_progress, keep_weak=True)
    )
    paths = [path or next(new_paths) for path in existing_paths]
    for key, path in zip(keys, paths, strict=True):
        _saved_files[key] = WrittenFile.from_path(path)
    return paths


def _find_unchanged_file(key: _SaveKey) -> Path | None:
    file = _saved_files.get(key)
    return file.path if file is not None and file.is_unchanged() else None


def _hash_metadata(photo: Photo) -> int:
    """Hash the properties that `Photo.digest` omits."""
    alpha_bytes = None if photo.alpha is None else photo.alpha.tobytes()
    return hash((photo.width, alpha_bytes, photo.icc_profile))


def _format_names(photo: Photo, path: Path) -> str:
    """Give both names, because in the output directory the original's name may belong to another photo."""
    return path.name if path.name == photo.name else f"{photo.name} -> {path.name}"


def _publish_saved_photos(
    checked_photos: list[_CheckedPhoto], paths: list[Path], is_lossy: bool, subfolder: str, held_back_lines: list[str]
) -> None:
    """Repeat the warnings beside the download button, which is the last thing that a user sees before sharing."""
    lines = [f"Saved in output/{subfolder}: {', '.join(path.name for path in paths)}."]
    photo_warnings = []
    for checked, path in zip(checked_photos, paths, strict=True):
        if is_lossy and checked.result:
            lines.append(f"{path.name}: {checked.result.format_change()}")
        if marks := [mark for mark in (*checked.other_warnings, checked.weakness) if mark]:
            photo_warnings.append(f"{_format_names(checked.photo, path)}: {', '.join(marks)}")
    caveats = dict.fromkeys(
        protection_registry.get_protection_record(checked.photo).caveat for checked in checked_photos
    )
    caveat_warnings = [f"This protection is {caveat}." for caveat in caveats if caveat]
    publish_summary("\n".join(lines), warnings=held_back_lines + caveat_warnings + photo_warnings, files=paths)
