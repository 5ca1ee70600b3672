"""Writes ComfyUI's outputs for a checkpoint, a LoRA and given inputs. Run it with ComfyUI's Python and cwd."""

import sys

import torch

checkpoint, lora_path, inputs_path, outputs_path, prompt = sys.argv[1:]
sys.path.insert(0, ".")
sys.argv[1:] = ["--cpu", "--fp32-unet", "--fp32-vae", "--fp32-text-enc"]

import comfy.options  # noqa: E402

comfy.options.enable_args_parsing()

import comfy.sd  # noqa: E402
import comfy.utils  # noqa: E402
from comfy_extras.nodes_train import LoraModelLoader  # noqa: E402

inputs = torch.load(inputs_path)
with torch.inference_mode():
    patcher, clip, vae, _ = comfy.sd.load_checkpoint_guess_config(checkpoint)
    model = patcher.model
    text = clip.encode_from_tokens(clip.tokenize(prompt))
    outputs = {
        "text": text,
        "unet": model.diffusion_model(inputs["latents"], inputs["timesteps"], context=text),
        "encoder": model.process_latent_in(vae.encode(inputs["images"].movedim(1, -1))),
        "decoder": vae.decode(model.process_latent_out(inputs["latents"])).movedim(-1, 1),
        "sigmas": model.model_sampling.sigmas,
        "velocity": model.model_type.name == "V_PREDICTION",
    }
    (lora_patcher,) = LoraModelLoader.execute(patcher, comfy.utils.load_torch_file(lora_path), 1.0).args
    lora_patcher.patch_model()
    outputs["lora"] = model.diffusion_model(inputs["latents"], inputs["timesteps"], context=text)
torch.save(outputs, outputs_path)
