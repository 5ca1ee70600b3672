"""Unoptimised reference implementations of HAA and of a LoRA verification, as baselines for speed and memory.

They use stock layers, keep `requires_grad` on all weights, encode text and photos in every step, and run the reward
models in fp32.
"""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from haa_engine import Method, Models, Photo, Recipe, Sampling
from haa_engine.evaluation.metrics import MetricSuite
from haa_engine.images.tensors import crop_face, pixels_to_tensor, tensor_to_pixels
from haa_engine.models.diffusion.denoiser import DenoisingOutput
from haa_engine.models.diffusion.model import DiffusionModel
from haa_engine.models.diffusion.noise import NoiseSample
from haa_engine.models.loading import load_detector, load_diffusion, load_reward
from haa_engine.runtime.device import Runtime
from haa_engine.runtime.progress import ignore_progress

LORA_TARGET_SUFFIXES = ("to_q", "to_k", "to_v", "to_out.0")


def _load_stock_model(models: Models, runtime: Runtime) -> DiffusionModel:
    return load_diffusion(models).copy_to_device(replace(runtime, speedups=frozenset()))


def _stack_photos(photos: Sequence[Photo], runtime: Runtime) -> Tensor:
    return torch.stack([pixels_to_tensor(photo.pixels) for photo in photos]).to(runtime.device)


def _denoise_images(model: DiffusionModel, images: Tensor, prompt: str, generator: torch.Generator) -> DenoisingOutput:
    noise = NoiseSample.concatenate([model.sample_noise(generator) for _ in images])
    return model.denoiser.denoise(model.autoencoder.encode(images), noise, model.text_encoder.encode_prompt(prompt))


def _compute_reward_loss(rewards: Tensor) -> Tensor:
    """Maximising this lowers the standardised rewards."""
    return -softplus((rewards - rewards.detach().mean()) / rewards.detach().std().clamp(min=0.1)).mean()


def run_plain_haa(photos: Sequence[Photo], method: Method, models: Models, runtime: Runtime) -> Tensor:
    """Run the paper's PGD schedule, with the surrogate trained in place and in the model's own precision.

    Returns:
        The protected images, [photo, 3, height, width] in [0, 1].
    """
    model = _load_stock_model(models, runtime)
    reward = load_reward(models, models.image_reward).copy_to_device(Runtime(runtime.device, torch.float32))
    detector = load_detector(models, runtime.device)
    generator = torch.Generator().manual_seed(0)
    surrogate = nn.ModuleList([model.denoiser.network, model.text_encoder.network])
    networks = nn.ModuleList([surrogate, model.autoencoder.network, reward.network]).requires_grad_()
    optimizer = torch.optim.AdamW(surrogate.parameters(), method.surrogate_learning_rate, fused=True)
    clean = _stack_photos(photos, runtime)
    images = clean
    epsilon = method.budget_levels / 255
    for step in range(method.steps):
        if step > 0 and step % method.burst_steps == 0:
            for _ in range(method.surrogate_steps):
                networks.zero_grad()
                _denoise_images(model, images[:2], method.prompt, generator).loss.mean().backward()
                optimizer.step()
        networks.zero_grad()
        images = images.detach().requires_grad_()
        denoised = _denoise_images(model, images, method.prompt, generator)
        decoded = model.autoencoder.decode(denoised.predicted_latents)
        face_crops = [
            crop_face(image, face.box) for image in decoded for face in detector.detect_upright(tensor_to_pixels(image))
        ]
        loss = (
            denoised.loss.mean()
            + method.image_reward_weight * _compute_reward_loss(reward.score_images(list(decoded), method.prompt))
            + method.face_reward_weight * _compute_reward_loss(reward.score_images(face_crops, method.face_prompt))
        )
        loss.backward()
        images = images.detach() + method.step_fraction * epsilon * images.grad.sign()
        images = images.clamp(clean - epsilon, clean + epsilon).clamp(0, 1)
    return images.cpu()


class LoraLinear(nn.Module):
    def __init__(self, base: nn.Linear, rank: int) -> None:
        super().__init__()
        self.base = base
        self.down = nn.Parameter(torch.randn(base.in_features, rank, device=base.weight.device) / rank)
        self.up = nn.Parameter(torch.zeros(rank, base.out_features, device=base.weight.device))

    def forward(self, features: Tensor) -> Tensor:
        return self.base(features) + features @ self.down.to(features.dtype) @ self.up.to(features.dtype)


def run_plain_verification(
    photos: Sequence[Photo], recipe: Recipe, sampling: Sampling, models: Models, runtime: Runtime
) -> None:
    """Train two LoRAs as diffusers' script does; sample from both and from the base model one image at a time."""
    metric_suite = MetricSuite(models, photos, runtime, ignore_progress)
    generator = torch.Generator().manual_seed(0)
    prompts = [prompt for prompt in sampling.prompts for _ in range(sampling.samples)]
    for is_fine_tuned in (True, True, False):
        model = _load_stock_model(models, runtime)
        if is_fine_tuned:
            _train_lora(model, photos, recipe, generator)
        metric_suite.measure_images([_sample_image(model, prompt, sampling) for prompt in prompts], sampling.prompts)


def _train_lora(model: DiffusionModel, photos: Sequence[Photo], recipe: Recipe, generator: torch.Generator) -> None:
    network = model.denoiser.network
    for name, layer in list(network.named_modules()):
        if name.endswith(LORA_TARGET_SUFFIXES):
            network.set_submodule(name, LoraLinear(layer, recipe.rank))
    parameters = [parameter for parameter in network.parameters() if parameter.requires_grad]
    optimizer = torch.optim.AdamW(parameters, recipe.learning_rate, fused=True)
    for step in range(recipe.steps):
        batch = [photos[(step * recipe.batch + index) % len(photos)] for index in range(recipe.batch)]
        _denoise_images(model, _stack_photos(batch, model.runtime), recipe.prompt, generator).loss.mean().backward()
        nn.utils.clip_grad_norm_(parameters, 1.0)
        optimizer.step()
        optimizer.zero_grad()


@torch.no_grad()
def _sample_image(model: DiffusionModel, prompt: str, sampling: Sampling) -> Photo:
    sampler = model.denoiser.schedule.create_sampler(sampling.sampling_steps)
    conditioning = (torch.cat(model.text_encoder.encode_prompt("") + model.text_encoder.encode_prompt(prompt)),)
    latents = torch.randn(1, *model.autoencoder.latent_shape, device=model.runtime.device)
    for timestep in sampler.timesteps:
        unconditional, conditional = model.denoiser.predict(latents.repeat(2, 1, 1, 1), timestep, conditioning).chunk(2)
        guided = unconditional + sampling.guidance * (conditional - unconditional)
        latents = sampler.step(guided, timestep, latents).prev_sample
    return Photo(tensor_to_pixels(model.autoencoder.decode(latents)[0]))
