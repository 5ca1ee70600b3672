"""Generating, inpainting and purifying images with a diffusion model."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from ..images.geometry import Box
from ..images.photo import Photo, Pixels
from ..images.tensors import pixels_to_tensor, tensor_to_pixels
from ..models.diffusion.model import DiffusionModel
from ..runtime.memory import SAMPLING_PLANS, MemoryPlan, MemoryPlanner
from ..runtime.progress import Progress, ProgressCallback
from .config import Sampling
from .errors import DivergenceError

# The entropy of one image's initial noise, as numpy.random.default_rng takes it.
type NoiseSeed = Sequence[int]
# Maps (latents, initial noise, timestep) to the latents that the next sampler step starts from.
type LatentConstraint = Callable[[Tensor, Tensor, Tensor], Tensor]

PURIFICATION_TIMESTEP_STRIDE = 10
# The fraction of the noise schedule that inpainting runs. From pure noise, a face would also differ in pose and
# color, and a reward model trained on the result would learn only that.
INPAINTING_STRENGTH = 0.4


def generate_images(
    model: DiffusionModel, sampling: Sampling, seed: int, stage: str, on_progress: ProgressCallback
) -> list[Photo]:
    """Generate `sampling.samples` images for each prompt, in prompt order.

    Args:
        model: The model on the device.
        sampling: Prompts and sampler settings.
        seed: Determines the initial noise, which is the same for every model.
        stage: The stage name in progress reports.
        on_progress: Called at every sampler step, with a preview of the latest image.

    Raises:
        DivergenceError: An image contains NaN or infinity.
    """
    images: list[Photo] = []
    image_count = len(sampling.prompts) * sampling.samples

    def report_progress() -> None:
        on_progress(Progress(stage, len(images), image_count, preview=images[-1].to_pil if images else None))

    for prompt in sampling.prompts:
        seeds = [(seed, index) for index in range(len(images), len(images) + sampling.samples)]
        for pixels in sample_images(model, prompt, seeds, sampling, report_progress):
            images.append(Photo(pixels, f"sample_{len(images) + 1}"))
    report_progress()
    return images


@torch.no_grad()
def sample_images(
    model: DiffusionModel,
    prompt: str,
    seeds: Sequence[NoiseSeed],
    sampling: Sampling,
    on_step: Callable[[], None],
    constrain_latents: LatentConstraint | None = None,
) -> Iterator[Pixels]:
    """Yield one image for each seed, by DDIM (Euler steps for a flow model) with classifier-free guidance.

    Args:
        model: The model on the device.
        prompt: The prompt of all images; `sampling.prompts` is not used.
        seeds: One for each image.
        sampling: Provides the guidance scale and the step count.
        on_step: Called before every denoiser evaluation.
        constrain_latents: Applied to the latents before every step.

    Raises:
        DivergenceError: An image contains NaN or infinity.
    """
    unconditional = model.text_encoder.encode_prompt("")
    conditional = model.text_encoder.encode_prompt(prompt)

    def predict_with_guidance(latents: Tensor, timestep: Tensor) -> Tensor:
        on_step()
        if model.denoiser.has_embedded_guidance:
            return model.denoiser.predict(latents, timestep, conditional)
        conditioning = tuple(
            torch.cat(pair).repeat_interleave(len(latents), 0) for pair in zip(unconditional, conditional, strict=True)
        )
        unprompted, prompted = model.denoiser.predict(latents.repeat(2, 1, 1, 1), timestep, conditioning).chunk(2)
        return unprompted + sampling.guidance * (prompted - unprompted)

    def sample_batch(batch_seeds: Sequence[NoiseSeed], plan: MemoryPlan) -> list[Pixels]:
        shape = model.autoencoder.latent_shape
        noise = np.stack([np.random.default_rng(seed).standard_normal(shape, np.float32) for seed in batch_seeds])
        initial_noise = torch.from_numpy(noise).to(model.runtime.device)
        sampler = model.denoiser.schedule.create_sampler(sampling.sampling_steps)
        latents = initial_noise
        for timestep in sampler.timesteps:
            if constrain_latents:
                latents = constrain_latents(latents, initial_noise, timestep)
            latents = sampler.step(predict_with_guidance(latents, timestep), timestep, latents).prev_sample
        # One image already saturates the device in the decoder, which needs far more memory than the denoiser.
        return [_decode_image(model, image_latents) for image_latents in latents.split(1)]

    planner = MemoryPlanner(SAMPLING_PLANS, model.runtime, model.equivalent_image_size)
    for _, images in planner.map_micro_batches(seeds, sample_batch):
        yield from images


@torch.no_grad()
def inpaint_box(
    model: DiffusionModel, pixels: Pixels, box: Box, seeds: Sequence[NoiseSeed], sampling: Sampling
) -> list[Pixels]:
    """Regenerate a box with the first prompt, once for each seed. The latents outside it follow the input image.

    Args:
        model: The model on the device.
        pixels: A square image of `model.image_size`.
        box: The region to regenerate, in pixels.
        seeds: One for each result.
        sampling: The prompt and sampler settings.
    """
    schedule = model.denoiser.schedule
    clean_latents = _encode_mean(model, pixels)
    left, top, right, bottom = (round(edge * clean_latents.shape[-1] / model.image_size) for edge in box)
    box_mask = torch.zeros_like(clean_latents, dtype=torch.bool)
    box_mask[..., top:bottom, left:right] = True

    def restore_context(latents: Tensor, noise: Tensor, timestep: Tensor) -> Tensor:
        generated_mask = box_mask & (timestep < INPAINTING_STRENGTH * schedule.timestep_count)
        return torch.where(generated_mask, latents, schedule.add_noise(clean_latents, noise, timestep[None]))

    return list(sample_images(model, sampling.prompts[0], seeds, sampling, lambda: None, restore_context))


@torch.no_grad()
def purify_image(model: DiffusionModel, pixels: Pixels, timestep: int, generator: torch.Generator) -> Pixels:
    """Apply DiffPure in latent space: add noise up to `timestep`, then denoise with an empty prompt.

    `pixels` is a square image of `model.image_size`.
    """
    schedule = model.denoiser.schedule
    sampler = schedule.create_sampler(schedule.timestep_count // PURIFICATION_TIMESTEP_STRIDE)
    timesteps = sampler.timesteps[sampler.timesteps <= max(timestep + 1, sampler.timesteps[-1])]
    noise = model.sample_noise(generator).diffusion_noise.to(model.runtime.device)
    latents = schedule.add_noise(_encode_mean(model, pixels), noise, timesteps[:1])
    conditioning = model.text_encoder.encode_prompt("")
    for current_timestep in timesteps:
        prediction = model.denoiser.predict(latents, current_timestep, conditioning)
        latents = sampler.step(prediction, current_timestep, latents).prev_sample
    return _decode_image(model, latents)


@torch.no_grad()
def decode_one_step(model: DiffusionModel, pixels: Pixels, timestep: int, prompt: str, seed: int) -> Pixels:
    """Add noise at `timestep`, and decode the denoiser's one-step estimate of the clean image (Eq. 2).

    `pixels` is a square image of `model.image_size`.
    """
    noise = model.sample_noise(torch.Generator().manual_seed(seed), [timestep])
    posterior = model.autoencoder.encode(pixels_to_tensor(pixels)[None])
    output = model.denoiser.denoise(posterior, noise, model.text_encoder.encode_prompt(prompt))
    return _decode_image(model, output.predicted_latents)


def _encode_mean(model: DiffusionModel, pixels: Pixels) -> Tensor:
    """Return the posterior mean, of shape (1, channels, height, width)."""
    return model.autoencoder.encode(pixels_to_tensor(pixels)[None])[:, 0]


def _decode_image(model: DiffusionModel, latents: Tensor) -> Pixels:
    images = model.autoencoder.decode(latents)
    # Converted to 8 bits, NaN would become a black image, which would count as "no face".
    if not images.isfinite().all():
        raise DivergenceError("A generated image contains NaN or infinity; check the checkpoint and learning_rate.")
    return tensor_to_pixels(images)[0]
