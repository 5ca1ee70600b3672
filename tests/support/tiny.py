"""Tiny random models in the real file formats, and synthetic photos for them."""

import zlib

import numpy as np
import onnx
import torch
from demo_training.diffusion import write_letter_tokenizer
from diffusers import AutoencoderKL, DDIMScheduler, UNet2DConditionModel
from onnx import helper, numpy_helper
from PIL import ImageCms
from safetensors.torch import save_file
from transformers import CLIPTextConfig, CLIPTextModel, Dinov2Config, Dinov2Model

from haa_engine import Photo
from haa_engine.images.io.icc import anonymize_profile

IMAGE_SIZE = 64
SRGB_PROFILE = anonymize_profile(ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes())
VOCABULARY = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "a", "photo", "of", "sk", "##s", "person", "face", "."]


def create_photo(width=IMAGE_SIZE, height=IMAGE_SIZE, seed=0, face=True, name="photo.png"):
    """Return greenish noise; with `face`, a central red square that the tiny detector reports as a face."""
    pixels = np.random.default_rng(seed).integers((0, 100, 0), (100, 256, 256), (height, width, 3), dtype=np.uint8)
    if face:
        radius = max(width, height) // 5
        rows = slice(max(0, height // 2 - radius), height // 2 + radius)
        columns = slice(max(0, width // 2 - radius), width // 2 + radius)
        pixels[rows, columns] = (255, 0, 0)
    return Photo(pixels, name)


def write_diffusion(directory, prediction_type="epsilon"):
    """Write a Stable Diffusion pipeline for images of IMAGE_SIZE."""
    torch.manual_seed(0)
    unet = UNet2DConditionModel(
        sample_size=IMAGE_SIZE // 8,
        block_out_channels=(16, 16),
        down_block_types=("CrossAttnDownBlock2D", "DownBlock2D"),
        up_block_types=("UpBlock2D", "CrossAttnUpBlock2D"),
        layers_per_block=1,
        norm_num_groups=4,
        cross_attention_dim=16,
        attention_head_dim=2,
    )
    AutoencoderKL(
        block_out_channels=(8,) * 4,
        down_block_types=("DownEncoderBlock2D",) * 4,
        up_block_types=("UpDecoderBlock2D",) * 4,
        norm_num_groups=4,
        scaling_factor=1.5,
    ).save_pretrained(directory / "vae")
    sizes = {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    text_config = CLIPTextConfig(vocab_size=514, bos_token_id=512, eos_token_id=513, **sizes)
    CLIPTextModel(text_config).save_pretrained(directory / "text_encoder")
    scheduler = DDIMScheduler(
        beta_schedule="scaled_linear", beta_start=0.00085, beta_end=0.012, prediction_type=prediction_type
    )
    scheduler.save_pretrained(directory / "scheduler")
    _train_denoiser(unet, scheduler)
    unet.save_pretrained(directory / "unet")
    write_letter_tokenizer(directory / "tokenizer")
    (directory / "model_index.json").write_text('{"_class_name": "StableDiffusionPipeline"}')


@torch.enable_grad()
def _train_denoiser(unet, scheduler):
    """Train just long enough to pass protection's check that the model denoises."""
    optimizer = torch.optim.Adam(unet.parameters(), 5e-3)
    for _ in range(40):
        latents = 0.5 * torch.randn(8, 4, 8, 8)
        noise = torch.randn(8, 4, 8, 8)
        timesteps = torch.randint(1000, (8,))
        prediction = unet(scheduler.add_noise(latents, noise, timesteps), timesteps, torch.randn(8, 4, 16)).sample
        optimizer.zero_grad()
        (prediction - noise).square().mean().backward()
        optimizer.step()


def create_seeded_weights(shapes):
    """Return random weights seeded by their keys. The reference scores of ImageReward depend on this exact formula."""
    weights = {}
    for key, shape in shapes.items():
        normal = np.random.RandomState(zlib.crc32(key.encode())).standard_normal(shape).astype(np.float32)
        mean = 1 if len(shape) == 1 and key.endswith("weight") else 0  # The gain of a norm layer is near 1.
        values = normal / shape[1] ** 0.5 if len(shape) == 2 else 0.05 * normal + mean
        weights[key] = torch.from_numpy(values.astype(np.float32))
    return weights


def create_reward_weights(width=64):
    """Return a one-layer reward model with ImageReward's keys."""
    vision, text = "blip.visual_encoder.", "blip.text_encoder."
    block, layer = vision + "blocks.0.", text + "encoder.layer.0."
    square = (width, width)
    layers = {
        vision + "patch_embed.proj": (width, 3, 16, 16),
        block + "attn.qkv": (3 * width, width),
        **dict.fromkeys([block + name for name in ("attn.proj", "mlp.fc1", "mlp.fc2")], square),
        **dict.fromkeys([vision + "norm", block + "norm1", block + "norm2"], (width,)),
        **dict.fromkeys([text + "embeddings.LayerNorm", layer + "output.LayerNorm"], (width,)),
        **dict.fromkeys([layer + "intermediate.dense", layer + "output.dense"], square),
        **{f"mlp.layers.{index}": square for index in (0, 2, 4, 6)},
        "mlp.layers.7": (1, width),
    }
    for attention in (layer + "attention.", layer + "crossattention."):
        layers |= {attention + name: square for name in ("self.query", "self.key", "self.value", "output.dense")}
        layers[attention + "output.LayerNorm"] = (width,)
    shapes = {
        vision + "cls_token": (1, 1, width),
        vision + "pos_embed": (1, 5, width),
        text + "embeddings.word_embeddings.weight": (len(VOCABULARY), width),
        text + "embeddings.position_embeddings.weight": (40, width),
    }
    for name, shape in layers.items():
        shapes |= {name + ".weight": shape, name + ".bias": shape[:1]}
    return create_seeded_weights(shapes)


def write_reward(path):
    """Write a reward model, and vocab.txt next to it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    save_file(create_reward_weights(), path)
    path.with_name("vocab.txt").write_text("\n".join(VOCABULARY) + "\n")


def write_detector(path):
    """Write a network with SCRFD's inputs and outputs, which detects a patch of pure red as a face."""
    nodes, initializers, outputs = [], [], []
    for head, width in (("score", 1), ("box", 4), ("points", 10)):
        for stride in (8, 16, 32):
            name = f"{head}{stride}"
            weight, bias = np.zeros((2 * width, 3, 1, 1), np.float32), np.zeros(2 * width, np.float32)
            if head == "score":
                weight[:, :, 0, 0] = (4, -4, 0)
                bias[:] = -6 if stride == 32 else -99
            elif head == "box":
                bias[:] = (1, 1, 2, 2) * 2
            else:
                bias[:] = (0, 0, 1, 0, 0.5, 0.6, 0.1, 1.2, 0.9, 1.2) * 2
            constants = {"w": weight, "b": bias, "s": np.array([-1, width], np.int64)}
            initializers += [numpy_helper.from_array(value, name + key) for key, value in constants.items()]
            nodes += [
                helper.make_node("AveragePool", ["in"], [name + "1"], kernel_shape=[stride] * 2, strides=[stride] * 2),
                helper.make_node("Conv", [name + "1", name + "w", name + "b"], [name + "2"]),
                helper.make_node("Transpose", [name + "2"], [name + "3"], perm=[0, 2, 3, 1]),
                helper.make_node("Reshape", [name + "3", name + "s"], [name + "4"]),
                helper.make_node("Sigmoid" if head == "score" else "Identity", [name + "4"], [name]),
            ]
            outputs.append(helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [None, width]))
    graph_input = helper.make_tensor_value_info("in", onnx.TensorProto.FLOAT, [1, 3, "height", "width"])
    save_graph(helper.make_graph(nodes, "detector", [graph_input], outputs, initializers), path)


def disable_orientation_search(monkeypatch):
    """Keep the tiny detector's upright detections. It has no notion of orientation, so the search picks any angle."""
    monkeypatch.setattr("haa_engine.models.face.straightening.FaceContext.search_orientation", lambda *arguments: None)


def write_recognizer(path, patch=28):
    """Write a network with ArcFace's input and output, whose embedding is the mean colour of each `patch` square."""
    kernel = numpy_helper.from_array(np.full((3, 1, patch, patch), 1 / patch**2, np.float32), "mean")
    nodes = [
        helper.make_node("Conv", ["in", "mean"], ["pooled"], group=3, strides=[patch, patch]),
        helper.make_node("Flatten", ["pooled"], ["out"]),
    ]
    graph_input = helper.make_tensor_value_info("in", onnx.TensorProto.FLOAT, [1, 3, 112, 112])
    graph_output = helper.make_tensor_value_info("out", onnx.TensorProto.FLOAT, [1, 3 * (112 // patch) ** 2])
    save_graph(helper.make_graph(nodes, "recognizer", [graph_input], [graph_output], [kernel]), path)


def save_graph(graph, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    onnx.save(helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 13)]), path)


def write_dino(path):
    torch.manual_seed(0)
    config = Dinov2Config(hidden_size=64, num_attention_heads=1, num_hidden_layers=1, patch_size=56)
    Dinov2Model(config).save_pretrained(path.parent)
    path.with_name("model.safetensors").rename(path)
