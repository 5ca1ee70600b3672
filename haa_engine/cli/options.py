"""Options that several commands share, and the parsing of their values."""

from typing import Annotated

import typer

from ..models.needs import NO_MODEL
from ..runtime.errors import InvalidArgumentError
from ..runtime.settings import SEED

Seed = Annotated[int, typer.Option("--seed", metavar="N", help=SEED.help)]
AssumeYes = Annotated[bool, typer.Option("--yes", help="Ask nothing: download any missing models, and run.")]
Device = Annotated[str, typer.Option("--device", metavar="D", help="auto, cpu, cuda, cuda:1, xpu, mps and so on.")]
Precision = Annotated[
    str, typer.Option("--precision", metavar="P", help="auto, bf16, fp16 or fp32, for the frozen networks.")
]
Checkpoint = Annotated[
    str,
    typer.Option(
        "--checkpoint",
        metavar="PATH",
        help="An SD 1.x or 2.x file or diffusers folder, sd15 or sd21. To verify, also an SDXL, SD 3 or FLUX folder. "
        "'none' protects with encoder losses in place of the denoiser's, which is weaker.",
    ),
]
ImageReward = Annotated[
    str, typer.Option("--image-reward", metavar="PATH", help="An ImageReward file, .pt or .safetensors.")
]
FaceReward = Annotated[
    str | None,
    typer.Option(
        "--face-reward", metavar="PATH", help="A FaceScore file, or the name facescore. Default: ImageReward."
    ),
]
Detector = Annotated[
    str, typer.Option("--detector", metavar="PATH", help="An SCRFD face detector from insightface, .onnx.")
]
Encoders = Annotated[
    list[str] | None,
    typer.Option(
        "--encoder",
        metavar="NAME_OR_PATH",
        help="A target autoencoder for the encoder terms: sd, sdxl, flux, flux2, qwen, qwen21, wan22, a file or a "
        "diffusers folder; repeatable. 'none' adds none to the checkpoint's.",
    ),
]
Dino = Annotated[
    str,
    typer.Option(
        "--dino", metavar="PATH", help="A DINOv2 file, or none. Without it, fine-tuning is never reported as protected."
    ),
]
TARGET_RECOGNIZERS_HELP = (
    "A target ArcFace-style .onnx for the identity terms; repeatable. Default: those of the preset."
)


def parse_optional_model(value: str) -> str | None:
    """Return `value`, or None if it is "none"."""
    return None if value == NO_MODEL else value


def parse_encoders(values: list[str] | None) -> list[str] | None:
    """Convert the values of `--encoder` to `Models.encoders`.

    Returns:
        None (the preset's encoders) if there are no values, an empty list for "none", and otherwise `values`.

    Raises:
        InvalidArgumentError: "none" is combined with an encoder.
    """
    if not values:
        return None
    if NO_MODEL not in values:
        return values
    if encoders := [value for value in values if value != NO_MODEL]:
        raise InvalidArgumentError(
            f"--encoder none cannot be combined with --encoder {encoders[0]}.", parameter="--encoder", value=values
        )
    return []
