"""The Triton kernels. Without a GPU, test_triton_interpreter.py runs this file in Triton's interpreter."""

import os

import pytest
import torch
from torch.nn.functional import group_norm, silu

from haa_engine.images.tensors import pixels_to_tensor
from haa_engine.models.loading import load_diffusion, load_encoder
from haa_engine.runtime.device import Runtime
from haa_engine.runtime.kernel_check import are_kernels_usable
from haa_engine.runtime.memory import MemoryPlan

from support import tiny

triton = pytest.importorskip("triton")
kernels = pytest.importorskip("haa_engine.runtime.kernels")

IS_INTERPRETED = bool(os.environ.get("TRITON_INTERPRET"))
DEVICE = "cpu" if IS_INTERPRETED else "cuda"
KERNEL_NAMES = ["_sum_channels", "_reduce_groups_forward", "_reduce_groups_backward", "_normalize_tile", "_add_tile"]

requires_triton_backend = pytest.mark.skipif(
    not IS_INTERPRETED and not torch.cuda.is_available(), reason="needs a GPU, or Triton's interpreter"
)
parametrize_precision = pytest.mark.parametrize(
    ("dtype", "tolerance"), [(torch.float32, 1e-4), (torch.float16, 3e-3), (torch.bfloat16, 2e-2)]
)


def create_random_tensor(shape, dtype):
    return torch.randn(shape, device=DEVICE).to(dtype)


def assert_relatively_close(actual, expected, tolerance):
    assert (actual - expected).norm() < tolerance * expected.norm()


def assert_output_and_gradients_match(fused_function, reference_function, inputs, tolerance):
    reference_inputs = [tensor.double().requires_grad_() for tensor in inputs]
    actual = fused_function(*(tensor.requires_grad_() for tensor in inputs))
    expected = reference_function(*reference_inputs)
    output_gradient = torch.randn_like(actual)
    actual.backward(output_gradient)
    expected.backward(output_gradient.double())
    assert_relatively_close(actual, expected, tolerance)
    for tensor, reference_tensor in zip(inputs, reference_inputs, strict=True):
        assert_relatively_close(tensor.grad, reference_tensor.grad, tolerance)


def assert_fused_autoencoder_matches_unfused(autoencoder, forward):
    def compute_output_and_gradient(dtype, *speedups):
        device_autoencoder = autoencoder.copy_to_device(Runtime(torch.device(DEVICE), dtype, frozenset(speedups)))
        assert ("triton" in speedups) == ("FusedResnetBlock" in str(device_autoencoder.network))
        images = pixels_to_tensor(tiny.create_photo(32, 32).pixels)[None].to(DEVICE).requires_grad_()
        output = forward(device_autoencoder.with_memory_plan(MemoryPlan(checkpoint_norms=True)), images)
        return output.detach(), torch.autograd.grad(output.square().sum(), images)[0]

    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        fused_results = compute_output_and_gradient(torch.float32, "triton", "attention", "folding")
        reference_results = compute_output_and_gradient(torch.float64)
    for actual, expected in zip(fused_results, reference_results, strict=True):
        assert_relatively_close(actual, expected, 1e-3)


@requires_triton_backend
@parametrize_precision
@pytest.mark.parametrize(
    ("shape", "group_count", "mean"), [((2, 128, 19, 23), 32, 0), ((1, 24, 5, 7), 4, 300), ((3, 200, 9, 8), 5, 2)]
)
def test_fused_group_norm_silu_matches_torch(shape, group_count, mean, dtype, tolerance):
    torch.manual_seed(0)
    activations = create_random_tensor(shape, dtype) + mean
    parameters = create_random_tensor((3, shape[1]), dtype)
    shift, weight, bias = parameters.double()
    assert_output_and_gradients_match(
        lambda x: kernels.FusedGroupNormSiLU.apply(x, *parameters, group_count, 1e-6),
        lambda x: silu(group_norm(x + shift[:, None, None], group_count, weight, bias, 1e-6)),
        [activations],
        tolerance,
    )


@requires_triton_backend
@parametrize_precision
def test_fused_residual_add_matches_torch(dtype, tolerance):
    torch.manual_seed(0)
    inputs = [create_random_tensor((2, 200, 9, 5), dtype) for _ in range(2)]
    shift = create_random_tensor(200, dtype)
    assert_output_and_gradients_match(
        lambda x, residual: kernels.FusedResidualAdd.apply(x, residual, shift),
        lambda x, residual: x + residual + shift[:, None, None],
        inputs,
        tolerance,
    )


@requires_triton_backend
@pytest.mark.parametrize("faulty_pass", [None, "forward", "backward"])
def test_are_kernels_usable_detects_faulty_pass(monkeypatch, faulty_pass):
    launch_normalization = kernels._launch_normalization

    def launch_with_fault(*arguments, backward):
        result = launch_normalization(*arguments, backward)
        current_pass = "backward" if backward else "forward"
        return result * 1.1 if current_pass == faulty_pass else result

    monkeypatch.setattr(kernels, "_launch_normalization", launch_with_fault)
    with torch.inference_mode():
        assert are_kernels_usable.__wrapped__(torch.device(DEVICE), torch.bfloat16) == (faulty_pass is None)


@requires_triton_backend
def test_fused_round_trip_matches_unfused(models):
    autoencoder = load_diffusion(models).autoencoder
    assert_fused_autoencoder_matches_unfused(autoencoder, lambda vae, images: vae.decode(vae.encode(images)[:, 0]))


@requires_triton_backend
@pytest.mark.full_size
@pytest.mark.parametrize("name", ["sd", "sdxl"])
def test_fused_encoder_matches_unfused_with_real_weights(require_real_models, name):
    autoencoder = load_encoder(require_real_models(name), name)
    assert_fused_autoencoder_matches_unfused(autoencoder, lambda vae, images: vae.encode(images))


@pytest.mark.parametrize(("capability", "half_pointer_type"), [(75, "*fp16"), (90, "*bf16")])
@pytest.mark.parametrize("name", KERNEL_NAMES)
def test_kernel_compiles_for_turing_and_hopper(name, capability, half_pointer_type, tmp_path, monkeypatch):
    from triton.backends.compiler import GPUTarget

    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    kernel = getattr(kernels, name)
    argument_types = {
        "factors": "*fp32",
        "means": "*fp32",
        "epsilon": "fp32",
        "pixel_count": "i32",
        "channel_count": "i32",
        "BACKWARD": "constexpr",
        "GROUP_BLOCK": "constexpr",
        "out": "*fp32" if name == "_sum_channels" else half_pointer_type,
    }
    signature = {argument: argument_types.get(argument, half_pointer_type) for argument in kernel.arg_names}
    target = GPUTarget("cuda", capability, 32)
    for backward in (False, True):
        constants = {key: value for key, value in {"BACKWARD": backward, "GROUP_BLOCK": 32}.items() if key in signature}
        source = triton.compiler.ASTSource(kernel, signature, constants)
        assert triton.compile(source, target=target, options=kernels.COMPILE_OPTIONS).asm["cubin"]
