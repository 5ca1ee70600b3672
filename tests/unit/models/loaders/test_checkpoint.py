import json
import shutil
from dataclasses import replace

import pytest
import torch
from safetensors.torch import load_file, save_file

from haa_engine.models.errors import InvalidModelError, UnsupportedModelError
from haa_engine.models.loading import load_diffusion

from support import tiny


@pytest.fixture
def directory(models, tmp_path):
    """A copy of the tiny diffusers directory."""
    return shutil.copytree(models.checkpoint, tmp_path / "copy")


@pytest.mark.parametrize("component", ["unet", "vae", "text_encoder"])
def test_directory_with_missing_weight_is_rejected(models, directory, component):
    (path,) = (directory / component).glob("*.safetensors")
    (missing_key, _), *other_weights = load_file(path).items()
    save_file({key: tensor.clone() for key, tensor in other_weights}, path, {"format": "pt"})
    with pytest.raises(InvalidModelError, match=missing_key.removeprefix("text_model.")):
        load_diffusion(replace(models, checkpoint=directory))


def test_directory_with_fp16_variants_loads(models, directory):
    for path in list(directory.glob("*/*.safetensors")):
        path.rename(path.with_suffix(".fp16.safetensors"))
    (expected,) = load_diffusion(models).text_encoder.encode_prompt("a")
    (actual,) = load_diffusion(replace(models, checkpoint=directory)).text_encoder.encode_prompt("a")
    assert torch.equal(actual, expected)


def test_directory_with_empty_tokenizer_is_rejected(models, directory):
    for name in ("vocab.json", "merges.txt"):
        (directory / "tokenizer" / name).unlink()
    with pytest.raises(InvalidModelError):
        load_diffusion(replace(models, checkpoint=directory))


@pytest.mark.parametrize(("pipeline", "as_attacker"), [("FluxPipeline", False), ("KandinskyPipeline", True)])
def test_directory_with_unsupported_pipeline_is_rejected(models, directory, pipeline, as_attacker):
    (directory / "model_index.json").write_text(json.dumps({"_class_name": pipeline}))
    with pytest.raises(UnsupportedModelError, match=pipeline):
        load_diffusion(replace(models, checkpoint=directory), as_attacker)


@pytest.mark.parametrize(
    ("key", "shape", "architecture_name"),
    [
        ("conditioner.embedders.1.model.transformer.resblocks.9.mlp.c_proj.bias", (1,), "SDXL"),
        ("double_blocks.0.img_attn.norm.key_norm.scale", (1,), "FLUX"),
        ("model.diffusion_model.input_blocks.0.0.weight", (1, 9, 1, 1), "inpainting"),
        ("lora_unet_mid.lora_down.weight", (1,), "LoRA"),
    ],
)
def test_single_file_of_unsupported_architecture_is_rejected(models, tmp_path, key, shape, architecture_name):
    tiny.write_letter_tokenizer(tmp_path / "tokenizer")
    save_file({key: torch.zeros(shape), "img_in.weight": torch.zeros(1, 64)}, tmp_path / "model.safetensors")
    with pytest.raises(UnsupportedModelError, match=architecture_name):
        load_diffusion(replace(models, checkpoint=tmp_path / "model.safetensors"))
