"""The VAE of a latent diffusion model. Images are fp32, `[batch, 3, height, width]` in [0, 1]."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import torch
from torch import Tensor
from torch.nn.functional import pad, pixel_unshuffle

from ...images.photo import Photo
from ...runtime.device import Runtime
from ...runtime.memory import MemoryPlan, call_with_checkpointing
from ..errors import DemoPhotoError

DEFAULT_IMAGE_SIZE = 512


@dataclass(frozen=True, eq=False)
class Autoencoder:
    """A diffusers `AutoencoderKL`. A latent is `(posterior_mean - shift) * scale`, which has about unit variance.

    Attributes:
        relative_memory_cost: The encoder's activation memory, relative to a whole PGD step through Stable Diffusion.
        network: The diffusers module. It has no decoder if it was loaded for an encoder term.
        scale: A scalar, or `[channel, 1, 1]`.
        shift: A scalar, or `[channel, 1, 1]`.
        image_size: The training resolution of its diffusion model, in pixels.
        supports_fp16: Known only of Stable Diffusion's VAE; SDXL's overflows.
        demo_photo_digests: Set only for the demo's model: the photos that it accepts.
        memory_plan: Selects gradient checkpointing.
    """

    relative_memory_cost: ClassVar[float] = 0.35

    network: Any
    scale: float | Tensor
    shift: float | Tensor = 0.0
    image_size: int = DEFAULT_IMAGE_SIZE
    supports_fp16: bool = False
    demo_photo_digests: tuple[str, ...] = ()
    memory_plan: MemoryPlan = field(default_factory=MemoryPlan)

    @classmethod
    def from_network(cls, network: Any, **fields: Any) -> Self:
        """Wrap `network`, with the scale and shift of its config."""
        return cls(network, network.config.scaling_factor, network.config.shift_factor or 0.0, **fields)

    @property
    def dtype(self) -> torch.dtype:
        return self.network.encoder.conv_in.weight.dtype

    @property
    def downsampling_factor(self) -> int:
        """The side, in pixels, of the patch that one position of the latent covers."""
        return 2 ** (len(self.network.config.block_out_channels) - 1)

    @property
    def latent_channel_count(self) -> int:
        return self.network.config.latent_channels

    @property
    def latent_shape(self) -> tuple[int, int, int]:
        """The channels, height and width of a latent at `image_size`."""
        side = self.image_size // self.downsampling_factor
        return self.latent_channel_count, side, side

    def validate_photos(self, photos: Sequence[Photo]) -> None:
        """Raise `DemoPhotoError` if this is the demo's model and a photo is not one of its samples."""
        if not self.demo_photo_digests:
            return
        if rejected_names := [photo.name for photo in photos if photo.digest not in self.demo_photo_digests]:
            raise DemoPhotoError(
                "The demo's model gives no real protection, so it accepts only its own samples, "
                f"not {', '.join(rejected_names)}."
            )

    def copy_to_device(self, runtime: Runtime) -> Self:
        """Return a frozen copy on the runtime's device, with its speed-ups; in fp32 where fp16 is unsupported."""
        if runtime.dtype == torch.float16 and not self.supports_fp16:
            runtime = replace(runtime, dtype=torch.float32)
        network = runtime.copy_to_device(self.network)
        self._apply_speedups(network, runtime)
        scale = self.scale.to(runtime.device) if isinstance(self.scale, Tensor) else self.scale
        shift = self.shift.to(runtime.device) if isinstance(self.shift, Tensor) else self.shift
        return replace(self, network=network, scale=scale, shift=shift)

    def with_memory_plan(self, plan: MemoryPlan) -> Self:
        """Return an autoencoder that follows `plan`. It sets `plan.checkpoint_norms` on the shared network."""
        from .speedups import set_norm_checkpointing

        set_norm_checkpointing(self.network, plan.checkpoint_norms)
        return replace(self, memory_plan=plan)

    def encode(self, images: Tensor) -> Tensor:
        """Return the scaled posteriors, `[batch, 2, channel, height, width]`: the mean, then the standard deviation."""
        return call_with_checkpointing(self.memory_plan.checkpoint_stages, self._encode_posteriors, images)

    def decode(self, latents: Tensor) -> Tensor:
        """Return the images for scaled latents of shape `[batch, channel, height, width]`."""
        output = self.network.decode((latents / self.scale + self.shift).to(self.network.decoder.conv_in.weight))
        return (output.sample.float() / 2 + 0.5).clamp(0, 1)

    def _encode_posteriors(self, images: Tensor) -> Tensor:
        moments = self._compute_moments((images * 2 - 1).to(self.network.encoder.conv_in.weight))
        mean, log_variance = moments.float().chunk(2, dim=1)
        return torch.stack([mean - self.shift, (log_variance.clamp(-30, 20) / 2).exp()], dim=1) * self.scale

    def _compute_moments(self, signed_images: Tensor) -> Tensor:
        """Map images in [-1, 1] to the mean and the log variance, concatenated on the channel axis."""
        features = self.network.encoder(signed_images)
        return features if self.network.quant_conv is None else self.network.quant_conv(features)

    def _apply_speedups(self, network: Any, runtime: Runtime) -> None:
        from .speedups import apply_autoencoder_speedups  # Imports diffusers, which some jobs do not need.

        apply_autoencoder_speedups(network, runtime)


class Flux2Autoencoder(Autoencoder):
    """The VAE of FLUX.2, which packs each 2 x 2 patch of the latent into channels."""

    @property
    def downsampling_factor(self) -> int:
        return 2 * super().downsampling_factor

    @property
    def latent_channel_count(self) -> int:
        return 4 * super().latent_channel_count

    def _compute_moments(self, signed_images: Tensor) -> Tensor:
        return pixel_unshuffle(super()._compute_moments(_crop_to_multiple(signed_images, self.downsampling_factor)), 2)


class WanAutoencoder(Autoencoder):
    """The VAE of Wan 2.1 and Qwen-Image, which encodes an image as a video of one frame."""

    relative_memory_cost = 1.0

    @property
    def downsampling_factor(self) -> int:
        return 2 ** (len(self.network.config.dim_mult) - 1)

    @property
    def latent_channel_count(self) -> int:
        return self.network.config.z_dim

    def _compute_moments(self, signed_images: Tensor) -> Tensor:
        frames = self._convert_to_input_channels(_crop_to_multiple(signed_images, self.downsampling_factor))
        return super()._compute_moments(frames[:, :, None])[:, :, 0]

    def _convert_to_input_channels(self, signed_images: Tensor) -> Tensor:
        return signed_images

    def _apply_speedups(self, network: Any, runtime: Runtime) -> None:
        from .speedups import apply_video_encoder_speedups

        apply_video_encoder_speedups(network, runtime)


class Wan22Autoencoder(WanAutoencoder):
    """The VAE of Wan 2.2 5B, which packs each 2 x 2 patch of the image into channels."""

    relative_memory_cost = 0.5

    @property
    def downsampling_factor(self) -> int:
        return 2 * super().downsampling_factor

    def _convert_to_input_channels(self, signed_images: Tensor) -> Tensor:
        # Wan orders a patch by column, and pixel_unshuffle by row.
        return pixel_unshuffle(signed_images.mT, 2).mT


class Qwen21Autoencoder(WanAutoencoder):
    """The VAE of Qwen-Image 2.1, which reads RGBA. Images are encoded as opaque."""

    relative_memory_cost = 0.7

    def _convert_to_input_channels(self, signed_images: Tensor) -> Tensor:
        return pad(signed_images, (0, 0, 0, 0, 0, 1), value=1.0)


def _crop_to_multiple(images: Tensor, factor: int) -> Tensor:
    """Centre-crop the height and the width to multiples of `factor`, as ComfyUI does before it encodes."""
    for axis in (-2, -1):
        excess = images.shape[axis] % factor
        images = images.narrow(axis, excess // 2, images.shape[axis] - excess)
    return images
