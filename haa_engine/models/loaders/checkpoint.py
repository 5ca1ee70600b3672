"""Detects the format of a diffusion checkpoint, and dispatches to its loader."""

from collections.abc import Callable
from pathlib import Path

from ...runtime.errors import wrap_errors
from ..diffusion.model import DiffusionModel
from ..errors import InvalidModelError, UnsupportedModelError
from .diffusers_directory import STABLE_DIFFUSION_PIPELINE, load_stable_diffusion_directory, read_pipeline_name
from .family_directories import load_flux_directory, load_sd3_directory, load_sdxl_directory
from .single_file import load_single_file

# By the class name in model_index.json. An attack accepts all of them; protection accepts only the first.
PIPELINE_LOADERS: dict[str, Callable[[Path], DiffusionModel]] = {
    STABLE_DIFFUSION_PIPELINE: load_stable_diffusion_directory,
    "StableDiffusionXLPipeline": load_sdxl_directory,
    "StableDiffusion3Pipeline": load_sd3_directory,
    "FluxPipeline": load_flux_directory,
}


def validate_pipeline(directory: Path, as_attacker: bool) -> None:
    """Raise `UnsupportedModelError` unless an attack (`as_attacker`) or protection supports the pipeline."""
    name = read_pipeline_name(directory)
    if as_attacker:
        supported_names = list(PIPELINE_LOADERS)
        requirement = "a verification supports Stable Diffusion 1.x, 2.x, XL and 3, and FLUX"
    else:
        supported_names = [STABLE_DIFFUSION_PIPELINE]
        requirement = "protection supports only Stable Diffusion 1.x and 2.x"
    if name not in supported_names:
        raise UnsupportedModelError(f"{directory} is a {name}; {requirement}.", pipeline=name)


def load_checkpoint(path: Path, *tokenizer_paths: Path) -> DiffusionModel:
    """Load a diffusers directory, or a single file with the vocabulary and the merges of its tokenizer.

    Raises:
        UnsupportedModelError: It is not a supported text-to-image model.
        InvalidModelError: A file is missing, corrupt or incomplete.
    """
    if not path.is_dir():
        return load_single_file(path, *tokenizer_paths)
    with wrap_errors(f"{path} is not a complete diffusers directory", InvalidModelError):
        return PIPELINE_LOADERS[read_pipeline_name(path)](path)
