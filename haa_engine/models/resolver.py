"""Maps a model configuration to files.

Each `list_*_files` function returns a path for a file on disk and a catalog entry for a missing one, and raises
`ModelPathError` if a configured path does not exist. `require_files` turns such a list into paths.
"""

from collections.abc import Iterable
from pathlib import Path

from .catalog.entries import ModelFile as ModelFile
from .catalog.entries import load_catalog, select_missing_entries
from .catalog.store import format_download_command
from .config import ModelConfig, to_unique_tuple
from .errors import MissingModelError, ModelNotConfiguredError, ModelPathError, UnusedEncodersError
from .needs import CHECKPOINT, DEFAULT_NEEDS, FACE_SWAP_RECOGNIZERS, FALLBACK_CHECKPOINT_ENCODER, HasNeeds, ModelChoice


def resolve_file(models: ModelConfig, choice: ModelChoice) -> ModelFile:
    """Return the path of `choice`, or its catalog entry if it has not been downloaded.

    Raises:
        ModelPathError: `choice` is neither a catalog name nor an existing path.
    """
    catalog = load_catalog()
    if isinstance(choice, str) and choice in catalog:
        return models.store.find_file(catalog[choice]) or catalog[choice]
    path = Path(choice).expanduser()
    if not path.exists():
        raise ModelPathError(f"The model {path} does not exist.", path=path)
    return path


def resolve_encoder_file(models: ModelConfig, choice: ModelChoice) -> ModelFile:
    """Like `resolve_file`, but also accepts `CHECKPOINT`."""
    if choice == CHECKPOINT:
        choice = FALLBACK_CHECKPOINT_ENCODER if models.checkpoint is None else models.checkpoint
    return resolve_file(models, choice)


def require_files(models: ModelConfig, files: Iterable[ModelFile]) -> list[Path]:
    """Return the paths of `files`, in order.

    Raises:
        MissingModelError: Some are not on disk. One error names all of them, and the command that downloads them.
    """
    files = list(files)
    if missing_entries := select_missing_entries(files):
        names = tuple(entry.name for entry in missing_entries)
        labels = ", ".join(entry.label for entry in missing_entries)
        kinds = dict.fromkeys(entry.kind for entry in missing_entries)
        directories = ", ".join(str(directory) for kind in kinds for directory in models.store.list_directories(kind))
        raise MissingModelError(
            f"Missing model files: {labels}. Searched {directories}. "
            f"To download them, run: {format_download_command(*names)}",
            names=names,
        )
    return [file for file in files if isinstance(file, Path)]


def list_diffusion_files(models: ModelConfig) -> list[ModelFile]:
    """List the checkpoint and, if it is a single file, the vocabulary and the merges of its tokenizer.

    Raises:
        ModelNotConfiguredError: `models.checkpoint` is None.
    """
    if models.checkpoint is None:
        raise ModelNotConfiguredError(
            "checkpoint is none, but this job runs a diffusion model. Choose a checkpoint, such as Stable Diffusion "
            "1.5. Only protection and the face-swap test work without one.",
            parameter="checkpoint",
        )
    checkpoint = resolve_file(models, models.checkpoint)
    if isinstance(checkpoint, Path) and checkpoint.is_dir():
        return [checkpoint]
    return [
        checkpoint,
        _resolve_sidecar(models, checkpoint, "tokenizer/vocab.json", fallback="clip-vocabulary"),
        _resolve_sidecar(models, checkpoint, "tokenizer/merges.txt", fallback="clip-merges"),
    ]


def list_reward_files(models: ModelConfig, choice: ModelChoice) -> list[ModelFile]:
    """List the weights of the reward model `choice`, then its vocabulary."""
    weights = resolve_file(models, choice)
    return [weights, _resolve_sidecar(models, weights, "vocab.txt", fallback="bert-vocabulary")]


def list_detector_files(models: ModelConfig) -> list[ModelFile]:
    """List the face detector, if one is configured."""
    return [] if models.detector is None else [resolve_file(models, models.detector)]


def list_recognizer_files(models: ModelConfig) -> list[ModelFile]:
    """List the recognisers of a verification."""
    return [resolve_file(models, choice) for choice in to_unique_tuple(models.recognizer)]


def list_identity_files(models: ModelConfig) -> list[ModelFile]:
    """List the detector, then the recognisers of a verification."""
    return list_detector_files(models) + list_recognizer_files(models)


def list_dino_files(models: ModelConfig) -> list[ModelFile]:
    """List DINO, if it is configured."""
    return [] if models.dino is None else [resolve_file(models, models.dino)]


def list_scoring_files(models: ModelConfig) -> list[ModelFile]:
    """List both reward models and the detector."""
    image_reward_files = list_reward_files(models, models.image_reward)
    face_reward_files = list_reward_files(models, models.face_reward or models.image_reward)
    return image_reward_files + face_reward_files + list_detector_files(models)


def list_protection_files(models: ModelConfig, method: HasNeeds | None = None) -> list[ModelFile]:
    """List the models that the terms of `method` need, and the detector. None stands for the default preset.

    Without a checkpoint, the list is that of `method.without_denoiser()`.

    Raises:
        UnusedEncodersError: `models.encoders` is set, but `method` has no encoder term.
    """
    default_needs = method.needs if method else DEFAULT_NEEDS
    if models.checkpoint is None:
        default_needs = default_needs.without_denoiser()
    if to_unique_tuple(models.encoders) and not default_needs.encoders:
        raise UnusedEncodersError(
            "encoders is set, but this method has no encoder term. The preset 'standard' has one."
        )
    needs = models.resolve_needs(default_needs, default_needs.denoiser)
    files: list[ModelFile] = []
    if needs.denoiser:
        files += list_diffusion_files(models)
    if needs.image_reward:
        files += list_reward_files(models, models.image_reward)
    if needs.face_reward:
        files += list_reward_files(models, models.face_reward or models.image_reward)
    files += [resolve_encoder_file(models, choice) for choice in needs.encoders]
    files += [resolve_file(models, choice) for choice in needs.recognizers]
    return files + list_detector_files(models)


def list_verification_files(models: ModelConfig, trains: bool = True, optional: bool = True) -> list[ModelFile]:
    """List the files of a verification, except those of FID and LPIPS.

    Args:
        models: The configuration.
        trains: True for a fine-tuning attack, False for a face swap.
        optional: Whether to include the files without which it still runs: DINO for a fine-tuning attack, and
            the face swappers' recognisers for a swap with the default `recognizer`.

    Raises:
        ModelNotConfiguredError: `trains` is True, and `models.checkpoint` is None.
    """
    # Optional files are resolved even when they are left out, so that a wrong path fails before the job starts.
    optional_files: list[ModelFile] = []
    if trains:
        optional_files = list_dino_files(models)
    elif models.recognizer == ModelConfig.recognizer:
        optional_files = [resolve_file(models, choice) for choice in _list_target_recognizers(models)]
    files = list_diffusion_files(models) if trains else []
    files += list_identity_files(models)
    return files + optional_files if optional else files


def list_swap_recognizers(models: ModelConfig) -> tuple[ModelChoice, ...]:
    """List the recognisers of a verification, then those that protection targets and that are on disk."""
    targets = [choice for choice in _list_target_recognizers(models) if isinstance(resolve_file(models, choice), Path)]
    return to_unique_tuple([*to_unique_tuple(models.recognizer), *targets])


def get_file_names_by_role(models: ModelConfig, trains: bool = True) -> dict[str, str]:
    """Return the file name of each model of a verification that is on disk, for the report."""
    files_by_role = {"detector": list_detector_files(models), "recognizer": list_recognizer_files(models)}
    if trains:
        files_by_role = {
            "checkpoint": list_diffusion_files(models),
            **files_by_role,
            "image_reward": list_reward_files(models, models.image_reward),
            "dino": list_dino_files(models),
        }
    return {
        role: files[0].absolute().name for role, files in files_by_role.items() if files and isinstance(files[0], Path)
    }


def _list_target_recognizers(models: ModelConfig) -> tuple[ModelChoice, ...]:
    return to_unique_tuple(models.protecting_recognizer) or FACE_SWAP_RECOGNIZERS


def _resolve_sidecar(models: ModelConfig, model_file: ModelFile, relative_path: str, fallback: str) -> ModelFile:
    """Prefer the file next to `model_file` to the catalog entry `fallback`."""
    if isinstance(model_file, Path) and (model_file.parent / relative_path).is_file():
        return model_file.parent / relative_path
    return resolve_file(models, fallback)
