"""The nodes that load and compare photos."""

from typing import Any

import numpy as np
from comfy_api.latest import io
from torch import Tensor

from ..haa_engine.images.io.discovery import PhotoListing, find_photos
from ..haa_engine.images.notices import list_notices
from ..haa_engine.images.visualization import AMPLIFY, render_comparison
from ..haa_engine.runtime.errors import HaaError
from ..haa_engine.runtime.progress import track_progress
from .common import schema
from .common.conversion import PhotoInfo, convert_to_image, convert_to_photos, split_frames
from .common.provenance import export_photo
from .errors import InputMismatchError, replace_message
from .host import directories
from .host.fingerprints import compute_opaque_fingerprint
from .host.graph import QueuedNode
from .host.node_base import PackNode
from .host.progress import report_progress
from .host.prompt_queue import get_running_node
from .host.summaries import publish_summary, refresh_rerun_token


class LoadPhotos(PackNode):
    @classmethod
    def define_schema(cls) -> Any:
        return schema.create_schema(
            node_id="HAALoadPhotos",
            display_name="Load Photos",
            description="Reads the photos that you upload, or those in a folder, upright and at full size.",
            inputs=[io.String.Input("folder", default="my_photos", tooltip=schema.INPUT_PATH_TOOLTIP)],
            outputs=[
                schema.create_images_output("images", "One image for each photo."),
                schema.PhotoInfoLink.Output(
                    "photo_info", tooltip="Names, alpha and colour profiles.", is_output_list=True
                ),
                schema.create_report_output("The files that were read, and those that were skipped."),
            ],
            is_input_list=False,
        )

    @classmethod
    def fingerprint_inputs(cls, folder: str | None = None) -> Any:
        # A linked value is unknown until the graph runs; NaN disables ComfyUI's cache.
        return cls.compute_source_fingerprint(get_running_node()) or float("nan")

    @classmethod
    def compute_source_fingerprint(cls, node: QueuedNode) -> str | None:
        if "folder" not in node.widget_values:
            return None
        path = directories.resolve_input_path(node.widget_values["folder"], node.owner_id)
        return compute_opaque_fingerprint([path], depth=1)

    @classmethod
    def validate_queued_node(cls, node: QueuedNode) -> None:
        if "folder" in node.widget_values:
            _list_input_photos(node.widget_values["folder"], node.owner_id)

    @classmethod
    def execute(cls, folder: str) -> Any:
        from ..haa_engine.images.io.reader import read_photos

        listing = _list_input_photos(folder, get_running_node().owner_id)
        photos = read_photos(listing.files, report_progress)
        warnings = listing.describe_passed_over()
        warnings += [f"{photo.name}: {notice}." for photo in photos for notice in list_notices(photo)]
        report = "\n".join([f"Read {', '.join(photo.name for photo in photos)}.", *warnings])
        publish_summary(report, warnings=warnings)
        images = [export_photo(photo) for photo in photos]
        return io.NodeOutput(images, [PhotoInfo.from_photo(photo) for photo in photos], report)


class ComparePhotos(PackNode):
    @classmethod
    def define_schema(cls) -> Any:
        return schema.create_schema(
            node_id="HAAComparePhotos",
            display_name="Compare Photos",
            description="Shows each photo before and after protection, and the amplified difference.",
            inputs=[
                schema.create_images_input("clean_images", "The original photos."),
                schema.create_images_input("protected_images", "The same photos, protected, in the same order."),
                schema.create_widget("amplify", AMPLIFY),
            ],
            outputs=[schema.create_images_output("sheets", "One for each photo. They show the unprotected photos.")],
            is_output_node=True,
        )

    @classmethod
    def fingerprint_inputs(cls, **inputs: Any) -> Any:
        return refresh_rerun_token()

    @classmethod
    def execute(cls, clean_images: list[Tensor], protected_images: list[Tensor], amplify: list[int]) -> Any:
        clean_frames = split_frames(clean_images)
        protected_frames = split_frames(protected_images)
        if len(clean_frames) != len(protected_frames):
            raise InputMismatchError(
                f"clean_images ({len(clean_frames)}) and protected_images ({len(protected_frames)}) "
                "must have the same number of images.",
                parameter="protected_images",
            )
        frame_pairs = list(zip(clean_frames, protected_frames, strict=True))
        sheets = []
        for clean_frame, protected_frame in track_progress("Comparing", frame_pairs, report_progress):
            clean, protected = convert_to_photos([clean_frame[None], protected_frame[None]])
            sheets.append(render_comparison(clean, protected, amplify[0]))
        publish_summary("Private: these sheets show the unprotected photos.", images={"": sheets})
        return io.NodeOutput([convert_to_image(np.asarray(sheet)) for sheet in sheets])


def _list_input_photos(path_text: str, owner_id: str | None) -> PhotoListing:
    path = directories.resolve_input_path(path_text, owner_id)
    try:
        return find_photos([path])
    except HaaError as error:
        raise replace_message(error, f"{error} {schema.UPLOAD_ADVICE}") from None
