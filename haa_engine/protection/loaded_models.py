"""The models that a method's terms declare, loaded onto a device."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Protocol

import torch
from torch import nn

from ..models.facade import Models
from ..models.loading import load_detector, load_diffusion, load_encoder, load_recognizer, load_rewards_on_device
from ..models.needs import CHECKPOINT, ModelChoice, Needs
from ..models.resolver import require_files
from ..runtime.device import Runtime, enable_autograd
from ..runtime.eviction import WeightEvictor
from .config import Viewing
from .errors import UndeclaredModelError

if TYPE_CHECKING:
    from ..models.diffusion.autoencoder import Autoencoder
    from ..models.diffusion.model import DiffusionModel
    from ..models.face.detector import FaceDetector
    from ..models.reward import RewardModel

# For a job without an autoencoder: twice a recognizer's input size.
FALLBACK_VIEW_SIZE = 224
# Relative to a pass through Stable Diffusion; it applies to passes without a diffusion network.
MIN_RELATIVE_MEMORY_COST = 0.1


class ModelRequirements(Protocol):
    """The attributes of a `Method` that determine which models are loaded, and at which size."""

    @property
    def needs(self) -> Needs: ...
    @property
    def viewing(self) -> Viewing: ...


class LoadedModels:
    """The models of one protection job.

    Attributes:
        needs: The method's needs, after the overrides of `Models`.
        view_size: The side of a view in pixels.
        host_diffusion: The diffusion model in RAM, in the precision of its files; None without a denoiser.
        encoders: The autoencoders on the device, by name.
        recognizers: The differentiable face recognizers on the device, by name.

    Raises:
        ModelError: A model file is missing or invalid.
    """

    @enable_autograd()
    def __init__(self, method: ModelRequirements, models: Models, runtime: Runtime) -> None:
        require_files(models, models.protection_files(method))
        self.models = models
        self.runtime = runtime
        self.needs = needs = models.resolve_needs(method.needs, method.needs.denoiser)

        self.host_diffusion = load_diffusion(models) if needs.denoiser else None
        host_encoders: dict[ModelChoice, Autoencoder] = {}
        if self.host_diffusion:
            host_encoders[CHECKPOINT] = self.host_diffusion.autoencoder
        for name in needs.encoders:
            if name not in host_encoders:
                host_encoders[name] = load_encoder(models, name)
        self.view_size = method.viewing.view_size or _select_view_size(host_encoders)

        self._diffusion: DiffusionModel | None = None
        self.encoders: dict[ModelChoice, Autoencoder] = {}
        if self.host_diffusion:
            self._diffusion = self.host_diffusion.with_image_size(self.view_size).copy_to_device(runtime)
            self.encoders[CHECKPOINT] = self._diffusion.autoencoder
        for name, encoder in host_encoders.items():
            if name not in self.encoders:
                self.encoders[name] = replace(encoder, image_size=self.view_size).copy_to_device(runtime)
        self._image_reward, self._face_reward = load_rewards_on_device(
            models, runtime, needs.image_reward, needs.face_reward
        )
        self.recognizers = {
            name: load_recognizer(models, name).to_differentiable(runtime.device) for name in needs.recognizers
        }
        self._evictor: WeightEvictor | None = None

    @property
    def diffusion(self) -> DiffusionModel:
        model = _require_loaded(self._diffusion, "denoiser")
        if self._evictor:  # Only a custom term that encodes a prompt reads the text encoder within a step.
            self._evictor.restore(model.text_encoder.network)
        return model

    @property
    def image_reward(self) -> RewardModel:
        return _require_loaded(self._image_reward, "image_reward")

    @property
    def face_reward(self) -> RewardModel:
        return _require_loaded(self._face_reward, "face_reward")

    def get_encoder(self, name: ModelChoice) -> Autoencoder:
        return _require_loaded(self.encoders.get(name), "encoders")

    @cached_property
    def detector(self) -> FaceDetector:
        """Loaded on first use, because only the terms that detect faces in every step need it.

        An onnxruntime session would hold GPU memory outside torch's allocator for the whole job, so this detector
        uses the device only through torch.
        """
        return load_detector(
            self.models, self.runtime.device if "detector" in self.runtime.speedups else torch.device("cpu")
        )

    @contextmanager
    def allow_eviction(self, enabled: bool) -> Iterator[None]:
        """If `enabled`, make `evict_unused` take effect. All weights are on the device again after the block."""
        if not enabled:
            yield
            return
        networks = self._list_networks(self.needs)
        if self._diffusion:
            networks.append(self._diffusion.text_encoder.network)
        self._evictor = evictor = WeightEvictor(networks, self.runtime.device)
        yield
        self._evictor = None
        evictor.restore_all()

    def evict_unused(self, needs: Needs) -> None:
        """Within `allow_eviction`, keep on the device only the networks that a step with `needs` runs."""
        if self._evictor:
            self._evictor.evict_all_except(self._list_networks(needs))

    def resolve_needs(self, needs: Needs) -> Needs:
        """Apply the overrides of `Models` to the needs of one term of this job."""
        return self.models.resolve_needs(needs, self.needs.denoiser)

    def compute_equivalent_image_size(self, needs: Needs) -> int:
        """Return the image size at which a pass through Stable Diffusion uses as much memory as one with `needs`."""
        separate_encoders = [
            self.encoders[name] for name in needs.encoders if not (needs.denoiser and name == CHECKPOINT)
        ]
        cost = sum(encoder.relative_memory_cost * encoder.dtype.itemsize for encoder in separate_encoders)
        cost /= self.runtime.dtype.itemsize
        if needs.denoiser:
            cost += 1
        return round(self.view_size * max(cost, MIN_RELATIVE_MEMORY_COST) ** 0.5)

    def _list_networks(self, needs: Needs) -> list[nn.Module]:
        networks = [self.encoders[name].network for name in needs.encoders]
        networks += [self.recognizers[name].network for name in needs.recognizers]
        if needs.denoiser and self._diffusion:
            networks += [self._diffusion.denoiser.network, self._diffusion.autoencoder.network]
        if needs.image_reward:
            networks.append(self.image_reward.network)
        if needs.face_reward:
            networks.append(self.face_reward.network)
        return networks


def _select_view_size(encoders: dict[ModelChoice, Autoencoder]) -> int:
    if CHECKPOINT in encoders:
        return encoders[CHECKPOINT].image_size
    return min((encoder.image_size for encoder in encoders.values()), default=FALLBACK_VIEW_SIZE)


def _require_loaded[T](model: T | None, needs_field: str) -> T:
    if model is None:
        raise UndeclaredModelError(
            f"A term reads a model that it does not declare. Set `{needs_field}` in its `needs`."
        )
    return model
