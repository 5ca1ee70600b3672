"""The input of a loss term: a micro-batch of views, and the models' outputs for them."""

from __future__ import annotations

from collections.abc import Callable, Sequence, Sized
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from ...images.geometry import Box
from ...images.tensors import tensor_to_pixels
from ...models.needs import CHECKPOINT, ModelChoice, Needs
from ...runtime.device import copy_to_device_async
from ..errors import UndeclaredModelError
from ..forward_pass import ForwardPass
from ..target_faces import MAX_FACES_PER_VIEW, TargetFace
from .running_statistics import RunningStatistics

if TYPE_CHECKING:
    from ...models.diffusion.denoiser import DenoisingOutput


@dataclass(frozen=True, eq=False)
class TermState:
    """What a job knows about one term, and keeps for it between steps."""

    index: int  # In `Method.active_terms`.
    name: str
    weight: float
    needs: Needs  # After the overrides of `Models`.
    reads_decoded: bool
    score_label: str | None
    reward_statistics: RunningStatistics = field(default_factory=RunningStatistics)
    target_latents: dict[object, Tensor] = field(default_factory=dict)


class Batch:
    """The argument of `Term.__call__`. A term may read only the models that its `needs` declare.

    Images have shape `[view, 3, size, size]` and values in [0, 1]. Model outputs are computed on first use and shared
    between the terms of a pass. Reading an undeclared model raises `UndeclaredModelError`.

    Attributes:
        encoders: The encoders that the term evaluates in this pass.
        loaded_models: The job's models.
        prompt: The method's prompt.
        balances_terms: The method's `balance_terms`.
        recorded_scores: The values passed to `record`, by label.
    """

    def __init__(
        self, forward_pass: ForwardPass, term: TermState, prompt: str, encoder: ModelChoice | None = None
    ) -> None:
        self._forward_pass = forward_pass
        self._balancer = forward_pass.balancer
        self._term = term
        self.encoders = term.needs.encoders if encoder is None else (encoder,)
        self.loaded_models = forward_pass.loaded_models
        self.prompt = prompt
        self.balances_terms = forward_pass.balancer.balances_terms
        self.recorded_scores: dict[str, Tensor] = {}

    @property
    def views(self) -> Tensor:
        """The perturbed views, after augmentation."""
        return self._balancer.wrap_pixel_input(self._forward_pass.views, self._term.weight)

    @property
    def clean_views(self) -> Tensor:
        """The same views without the perturbation, and without a gradient."""
        return self._forward_pass.clean_views

    @property
    def faces(self) -> list[Sequence[TargetFace]]:
        """The faces of each view, in view coordinates."""
        return [sample.faces for sample in self._forward_pass.samples]

    @property
    def drawn(self) -> list[Any]:
        """The result of `Term.draw` for each view, or None for each while a photo is being scored."""
        return [
            sample.term_draws[self._term.index] if sample.term_draws else None for sample in self._forward_pass.samples
        ]

    def latents(self, encoder: ModelChoice = CHECKPOINT) -> Tensor:
        """Return the posterior means of the views, `[view, channel, height, width]`, at about unit variance."""
        return self._wrap_input(self._encode_views(encoder)[:, 0])

    def compute_log_variance_change(self, encoder: ModelChoice = CHECKPOINT) -> Tensor:
        """Return the posterior log variance of the views minus that of the clean views, in the shape of `latents`."""
        ratios = self._encode_views(encoder)[:, 1] / self._forward_pass.encode_clean_views(encoder)[:, 1]
        return self._wrap_input(2 * ratios.log())

    def clean_latents(self, encoder: ModelChoice = CHECKPOINT) -> Tensor:
        """Return the posterior means of the clean views, without a gradient."""
        return self._forward_pass.encode_clean_views(encoder)[:, 0]

    def encode_target(self, encoder: ModelChoice, create_image: Callable[[int], Tensor]) -> Tensor:
        """Return the posterior mean of `create_image(view_size)`, `[1, channel, height, width]`, cached for the job."""
        cache = self._term.target_latents
        if (encoder, create_image) not in cache:
            image = create_image(self.loaded_models.view_size).expand(1, 3, -1, -1)
            cache[encoder, create_image] = self.loaded_models.get_encoder(encoder).encode(image)[:, 0]
        return cache[encoder, create_image]

    def reweight_encoders(self, distances: Tensor, initial_distances: Tensor) -> None:
        """Shift the term's weight to the encoders that have progressed least; see gradient_balancing.py.

        Args:
            distances: The current distances to the target, `[encoder, view]`, in the order of `encoders`.
            initial_distances: Those of the clean views.
        """
        self._balancer.reweight_encoders(self._term, self.encoders, distances, initial_distances)

    @property
    def denoised(self) -> DenoisingOutput:
        """The denoiser's raw output. `balance_terms` does not normalize its gradient; use `miss` or `decoded`."""
        self._require_denoiser()
        return self._forward_pass.denoised

    @property
    def miss(self) -> Tensor:
        """The residual: the denoiser's estimate of the latents minus the latents."""
        return self._wrap_input(self.denoised.predicted_latents - self.denoised.latents)

    def compute_denoising_error(self, antithetic: bool) -> Tensor:
        """Return the denoiser's mean squared error (Eq. 1), `[view]`.

        With `antithetic` it is averaged over the sampled noise and its negation.
        With `balance_terms` it is the squared `miss`, which differs by a factor that depends only on the timestep.
        """
        outputs = [self.denoised]
        if antithetic and torch.is_grad_enabled():  # Scoring reads only the recorded loss.
            outputs.append(self._forward_pass.antithetic_denoised)
        if not self.balances_terms:
            return torch.stack([output.loss for output in outputs]).mean(0)
        misses = torch.stack([output.predicted_latents - output.latents for output in outputs], 1)
        return self._wrap_input(misses).square().flatten(1).mean(1)

    @property
    def prediction(self) -> Tensor:
        """The denoiser's prediction of the noise, the velocity or the flow."""
        return self._wrap_input(self.denoised.prediction)

    @property
    def decoded(self) -> Tensor:
        """The one-step decodes of Eq. 2."""
        self._require_denoiser()
        self._require(self._term.reads_decoded, "the decoder", "`reads_decoded = True`")
        return self._wrap_input(self._forward_pass.decoded)

    def compute_feature_pairs(self) -> list[tuple[Tensor, Tensor]]:
        """Return the denoiser's last feature maps, each paired with that of the clean views under the same noise."""
        self._require_denoiser()
        pairs = self._forward_pass.compute_feature_pairs()
        return [(self._wrap_input(features), clean_features) for features, clean_features in pairs]

    def boxes(self, detect_in: Tensor | None = None) -> list[list[Box]]:
        """Return the face boxes of each view, in view pixels.

        Args:
            detect_in: Images in which to detect the faces, instead of using those of the photo. It is ignored while
                a photo is being scored, so that the scores before and after use the same boxes.
        """
        is_scoring = not self._forward_pass.samples[0].term_draws
        if detect_in is None or is_scoring:
            return [[face.box for face in faces] for faces in self.faces]
        detected_faces = map(self.loaded_models.detector.detect_upright, tensor_to_pixels(detect_in))
        return [[face.box for face in faces[:MAX_FACES_PER_VIEW]] for faces in detected_faces]

    def likeness(self, images: Tensor, smooth_gradient: bool = False, min_similarity: float = -1.0) -> Tensor:
        """Compute and record the cosine similarity of each face to its identity.

        If `Term.draw` returned faces, those replace the view's own.

        Args:
            images: The views or their decodes.
            smooth_gradient: Backpropagate through smoothed ReLUs.
            min_similarity: Each similarity is clamped to this, so a face that is below it has no gradient.

        Returns:
            The mean over a view's faces and the term's recognizers, `[view]`; 0 for a view with no face.
        """
        view_faces = [drawn_faces or faces for drawn_faces, faces in zip(self.drawn, self.faces, strict=True)]
        if not any(view_faces):
            return self.create_zeros()
        aligned_faces = torch.stack(
            [face.align(image) for image, faces in zip(images, view_faces, strict=True) for face in faces]
        )
        recognizer_names = self._term.needs.recognizers
        similarities = []
        for name in recognizer_names:
            network = self.loaded_models.recognizers[name]
            digest = network.recognizer.digest
            identities = torch.stack([face.identity_embeddings[digest] for faces in view_faces for face in faces])
            similarity = network.compute_similarity(aligned_faces, identities, smooth_gradient)
            similarities.append(self.record(similarity, name if len(recognizer_names) > 1 else CHECKPOINT))
        return self.average_per_view(torch.stack(similarities).clamp(min=min_similarity).mean(0), view_faces)

    def compute_anti_aesthetic_loss(self, rewards: Tensor) -> Tensor:
        """Apply Eqs. 3 to 5 (or 8 to 10) elementwise, with the statistics of the rewards that the term recorded."""
        return self._term.reward_statistics.compute_anti_aesthetic_loss(rewards)

    def record(self, values: Tensor, model: ModelChoice = CHECKPOINT) -> Tensor:
        """Record raw values under the term's `score`, for progress notes and the summary, and return them.

        Args:
            values: One value for each view or face.
            model: The model that produced them, which is appended to the label unless it is the checkpoint.
        """
        if self._term.score_label is not None:
            suffix = "" if model == CHECKPOINT else f" ({Path(model).name})"
            self.recorded_scores[self._term.score_label + suffix] = values.detach()
        return values

    def generate_noise(self, like: Tensor) -> Tensor:
        """Return standard normal noise of the shape of `like`, from the seed that `Term.draw` returned for a view."""
        generators = [torch.Generator().manual_seed(seed or 0) for seed in self.drawn]
        noise = torch.stack([torch.randn(like.shape[1:], generator=generator) for generator in generators])
        return copy_to_device_async(noise, like.device)

    def create_zeros(self) -> Tensor:
        """Return zeros of shape `[view]`."""
        views = self._forward_pass.views
        return views.new_zeros(len(views))

    @staticmethod
    def average_per_view(face_values: Tensor, view_faces: Sequence[Sized]) -> Tensor:
        """Reduce values of shape `[face]` to their mean in each view, `[view]`; 0 for a view with no face."""
        groups = face_values.split([len(faces) for faces in view_faces])
        return torch.stack([values.sum() / max(len(values), 1) for values in groups])

    def _encode_views(self, encoder: ModelChoice) -> Tensor:
        needs = self._term.needs
        is_declared = encoder in needs.encoders or (encoder == CHECKPOINT and needs.denoiser)
        self._require(is_declared, f"encoder '{encoder}'", "`encoders` in its `needs`")
        return self._forward_pass.encode_views(encoder)

    def _wrap_input(self, tensor: Tensor) -> Tensor:
        return self._balancer.wrap_model_output(tensor, self._term.weight)

    def _require_denoiser(self) -> None:
        self._require(self._term.needs.denoiser, "the denoiser", "`denoiser` in its `needs`")

    def _require(self, is_declared: bool, model_description: str, remedy: str) -> None:
        if not is_declared:
            raise UndeclaredModelError(
                f"Term '{self._term.name}' reads {model_description}, which it does not declare. Set {remedy}.",
                term=self._term.name,
            )
