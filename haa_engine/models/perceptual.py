"""The optional networks of FID and LPIPS. Their packages come with the `metrics` extra."""

import warnings
from collections.abc import Sequence
from importlib import util
from pathlib import Path
from typing import Any, NamedTuple

import torch

from ..images.photo import Pixels
from ..images.tensors import pixels_to_tensor
from ..runtime.commands import build_haa_arguments, build_pip_arguments, format_shell_command
from ..runtime.errors import wrap_errors
from ..runtime.filesystem import compute_file_sha256
from .catalog.entries import get_entry
from .catalog.store import ModelStore, format_download_command
from .errors import InvalidModelError, MetricUnavailableError, ModelErrorCode
from .loaders.weights import read_weights


class MetricRequirements(NamedTuple):
    package: str
    catalog_name: str


METRIC_REQUIREMENTS = {
    "fid": MetricRequirements("torch-fidelity", "inception"),
    "lpips": MetricRequirements("lpips", "alexnet"),
}


def describe_missing_requirements(metric: str, store: ModelStore) -> str | None:
    """Return a note with the commands that install what `metric` ("fid" or "lpips") lacks, or None if it can run."""
    package, catalog_name = METRIC_REQUIREMENTS[metric]
    commands = []
    if util.find_spec(package.replace("-", "_")) is None:
        commands.append(build_pip_arguments("install", package))
    if store.find_file(get_entry(catalog_name)) is None:
        commands.append(build_haa_arguments("download", catalog_name))
    return f"it needs: {format_shell_command(*commands)}" if commands else None


class Fid:
    """The Fréchet inception distance, computed by torch-fidelity.

    Raises:
        MetricUnavailableError: The package or the weights are missing.
        InvalidModelError: The weights do not match their SHA-256.
    """

    def __init__(self, store: ModelStore, device: torch.device) -> None:
        path = _require_weights("fid", store)
        # torch-fidelity unpickles the file itself, so only the known file is safe.
        if compute_file_sha256(path) != get_entry("inception").sha256:
            raise InvalidModelError(
                f"{path} does not match the SHA-256 in models.json. "
                f"Remove it and run: {format_download_command('inception')}",
                code=ModelErrorCode.CHECKSUM_MISMATCH,
            )
        with wrap_errors("FID cannot be set up", MetricUnavailableError), torch.random.fork_rng(devices=[]):
            from torch_fidelity import FeatureExtractorInceptionV3

            self._network = FeatureExtractorInceptionV3("inception-v3-compat", ["2048"], str(path)).to(device).eval()
        self._device = device

    @torch.no_grad()
    def __call__(self, first: Sequence[Pixels], second: Sequence[Pixels]) -> float:
        """Return the distance between two sets of uint8 images, each of at least two."""
        from torch_fidelity import metric_fid

        statistics = self._compute_statistics(first), self._compute_statistics(second)
        return metric_fid.fid_statistics_to_metric(*statistics, verbose=False)[metric_fid.KEY_METRIC_FID]

    def _compute_statistics(self, images: Sequence[Pixels]) -> Any:
        from torch_fidelity import metric_fid

        features = [self._network(torch.tensor(pixels).movedim(-1, 0)[None].to(self._device))[0] for pixels in images]
        return metric_fid.fid_features_to_statistics(torch.cat(features).cpu().double())


class Lpips:
    """The LPIPS distance with an AlexNet backbone.

    Raises:
        MetricUnavailableError: The package or the weights are missing.
    """

    def __init__(self, store: ModelStore, device: torch.device) -> None:
        weights = read_weights(_require_weights("lpips", store))
        with (
            wrap_errors("LPIPS cannot be set up", MetricUnavailableError),
            torch.random.fork_rng(devices=[]),
            warnings.catch_warnings(),
        ):
            warnings.simplefilter("ignore")  # lpips passes deprecated arguments to torchvision.
            from lpips import LPIPS

            # With pnet_rand=False, lpips would download the backbone, so its weights are loaded here instead.
            network = LPIPS(net="alex", pnet_rand=True, verbose=False)
            backbone_weights = {key: weights[f"features.{key.partition('.')[2]}"] for key in network.net.state_dict()}
            network.net.load_state_dict(backbone_weights)
        self._network = network.to(device).eval()
        self._device = device

    @torch.no_grad()
    def __call__(self, first: Pixels, second: Pixels) -> float:
        """Return the distance between two uint8 images of the same size."""
        batches = [pixels_to_tensor(pixels)[None].to(self._device) for pixels in (first, second)]
        return float(self._network(*batches, normalize=True))


def _require_weights(metric: str, store: ModelStore) -> Path:
    path = store.find_file(get_entry(METRIC_REQUIREMENTS[metric].catalog_name))
    if path is None:
        raise MetricUnavailableError(
            f"{metric.upper()} cannot be measured; {describe_missing_requirements(metric, store)}"
        )
    return path
