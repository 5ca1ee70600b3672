"""The public `Models` class: a configuration, with shortcuts to the resolver and the downloader."""

from collections.abc import Iterable
from dataclasses import dataclass

from ..runtime.progress import ProgressCallback, ignore_progress
from .catalog.download import download_missing_files
from .config import ModelConfig
from .needs import HasNeeds
from .resolver import ModelFile, list_protection_files, list_verification_files


@dataclass(frozen=True)
class Models(ModelConfig):
    """The models that a job uses; `ModelConfig` describes the fields. No model is read until the job starts.

    Example:
        >>> models = Models(checkpoint="sd21")
        >>> models.download(models.protection_files() + models.verification_files())
    """

    def protection_files(self, method: HasNeeds | None = None) -> list[ModelFile]:
        """List the files that `method` needs; by default, those of the default preset.

        Returns:
            A path for each file on disk, and a catalog entry for each missing one.

        Raises:
            ModelPathError: A configured path does not exist.
            UnusedEncodersError: `encoders` is set, but `method` has no encoder term.
        """
        return list_protection_files(self, method)

    def verification_files(self, trains: bool = True, optional: bool = True) -> list[ModelFile]:
        """List the files that a verification needs, except those of FID and LPIPS.

        Args:
            trains: True for a fine-tuning attack, False for a face swap.
            optional: Whether to include the files without which the verification still runs.

        Returns:
            A path for each file on disk, and a catalog entry for each missing one.

        Raises:
            ModelPathError: A configured path does not exist.
            ModelNotConfiguredError: `trains` is True, and `checkpoint` is None.
        """
        return list_verification_files(self, trains, optional)

    def download(
        self, files: Iterable[ModelFile] | None = None, on_progress: ProgressCallback = ignore_progress
    ) -> None:
        """Download the missing files. No other method uses the network.

        Args:
            files: By default, `protection_files()`.
            on_progress: Receives the progress in bytes, and may raise to cancel.

        Raises:
            DownloadError: Some files are still missing after each was tried. The message gives the reason for each,
                and where to save it by hand; `details["failures"]` has the same as data.
        """
        download_missing_files(self.store, self.protection_files() if files is None else files, on_progress)
