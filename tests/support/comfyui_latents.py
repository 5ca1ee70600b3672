"""Writes random autoencoders, and ComfyUI's latents of one image for each. Run it with ComfyUI's Python and cwd."""

import logging
import sys
from pathlib import Path

import torch
from safetensors.torch import save_file

output_directory = Path(sys.argv[1])
sys.path.insert(0, ".")
sys.argv[1:] = ["--cpu", "--fp32-vae"]

import comfy.options  # noqa: E402

comfy.options.enable_args_parsing()

import comfy.latent_formats as formats  # noqa: E402
import comfy.sd  # noqa: E402


def create_wan22_layout_keys(width, kernel_depth):
    return {
        "decoder.middle.0.residual.0.gamma": torch.zeros(width, 1, 1, 1),
        "decoder.upsamples.0.upsamples.0.residual.2.weight": torch.zeros(width, width, kernel_depth, 3, 3),
    }


# The keys from which ComfyUI detects each architecture, and its latent format.
ARCHITECTURES = {
    "flux": ({"decoder.conv_in.weight": torch.zeros(512, 16, 3, 3)}, formats.Flux),
    "flux2": (
        {
            "decoder.conv_in.weight": torch.zeros(512, 32, 3, 3),
            "post_quant_conv.weight": torch.zeros(32, 32, 1, 1),
            "bn.running_mean": torch.zeros(128),
        },
        formats.Flux2,
    ),
    "qwen": (
        {
            "decoder.middle.0.residual.0.gamma": torch.zeros(384, 1, 1, 1),
            "decoder.head.0.gamma": torch.zeros(96, 1, 1, 1),
            "decoder.head.2.weight": torch.zeros(3, 96, 3, 3, 3),
            "encoder.conv1.weight": torch.zeros(96, 3, 3, 3, 3),
        },
        formats.Wan21,
    ),
    "wan22": (create_wan22_layout_keys(1024, 3), formats.Wan22),
}
if hasattr(formats, "QwenImage21"):
    qwen21_keys = {
        "decoder.head.0.gamma": torch.zeros(144, 1, 1, 1),
        "decoder.head.2.weight": torch.zeros(4, 144, 1, 3, 3),
        "encoder.conv1.weight": torch.zeros(96, 4, 1, 3, 3),
    }
    ARCHITECTURES["qwen21"] = (qwen21_keys | create_wan22_layout_keys(1152, 1), formats.QwenImage21)
logging.disable(logging.WARNING)  # ComfyUI would list every omitted weight of each decoder.
torch.manual_seed(0)
image, latents = torch.rand(1, 3, 64, 80), {}
for name, (detection_keys, latent_format) in ARCHITECTURES.items():
    weights = {}
    for key, value in comfy.sd.VAE(sd=detection_keys).first_stage_model.state_dict().items():
        if key.startswith("decoder.") and key not in detection_keys:
            continue
        noise = torch.randn(value.shape)
        is_gain = key.endswith(("gamma", "running_var")) or (key.endswith("weight") and value.ndim == 1)
        if is_gain:
            weights[key] = 1 + 0.1 * noise
        elif value.ndim > 1:
            weights[key] = noise / noise[0].numel() ** 0.5
        else:
            weights[key] = 0.1 * noise
    with torch.inference_mode():
        latents[name] = latent_format().process_in(comfy.sd.VAE(sd=weights).encode(image.movedim(1, -1)))
    if name == "flux2":  # Convert to FLUX.2's original key layout.
        prefixes = {"quant_conv": "encoder.", "post_quant_conv": "decoder."}
        weights = {prefixes.get(key.partition(".")[0], "") + key: value for key, value in weights.items()}
    save_file(weights, output_directory / f"{name}.safetensors")
torch.save((image, latents), output_directory / "latents.pt")
