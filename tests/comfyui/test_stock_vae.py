"""A term node whose target is one of ComfyUI's own VAEs. Like early releases, the stand-in's VAE has no path."""

import diffusers
import pytest
import torch
from safetensors.torch import save_file

from haa_engine import Models, preset, protect_photos, read_photo, term
from haa_engine.protection.config import Viewing

from support.graphs import Graph
from support.node_scenarios import MAX_DIFFERING_PIXEL_FRACTION

VIEW_SIZE = 64


@pytest.fixture(scope="module")
def vae_path(host):
    """A random VAE with Stable Diffusion's shapes, since ComfyUI loads no smaller one."""
    torch.manual_seed(0)
    vae = diffusers.AutoencoderKL(
        block_out_channels=(128, 256, 512, 512),
        down_block_types=("DownEncoderBlock2D",) * 4,
        up_block_types=("UpDecoderBlock2D",) * 4,
        layers_per_block=2,
    )
    path = host.models_directory / "vae" / "my_own.safetensors"
    path.parent.mkdir(exist_ok=True)
    save_file(vae.half().state_dict(), path)
    yield path
    path.unlink()


def create_graph(host, photo_path, vae_name):
    graph = Graph(host)
    images, photo_info, *_ = graph.add_node("HAALoadPhotos", folder=str(photo_path))
    vae, *_ = graph.add_node("VAELoader", vae_name=vae_name)
    chain, *_ = graph.add_node("HAALatentTargetTerm", vae=vae)
    chain, *_ = graph.add_node("HAAViewing", view_size=VIEW_SIZE, method=chain)
    images, *_ = graph.add_node(
        "HAAAttackChain", images=images, photo_info=photo_info, method=chain, preset="photoguard", steps=2
    )
    graph.add_node("HAASaveProtectedPhotos", images=images, photo_info=photo_info, folder=photo_path.parent.name)
    return graph


def test_term_targets_file_of_stock_vae(host, host_album_directory, vae_path, models):
    photo_path = host_album_directory / "cutout.png"
    result = create_graph(host, photo_path, vae_path.name).run()
    assert result.error is None
    terms = [term("latent", encoders=[vae_path])]
    method = preset("photoguard", terms=terms, viewing=Viewing(view_size=VIEW_SIZE), steps=2)
    (expected,) = protect_photos([read_photo(photo_path)], method, Models(detector=models.detector))
    assert (read_photo(result.files[0]).pixels != expected.photo.pixels).mean() < MAX_DIFFERING_PIXEL_FRACTION


def test_vae_without_file_is_rejected(host, host_album_directory):
    result = create_graph(host, host_album_directory / "cutout.png", "pixel_space").run()
    assert result.error_type == "UnsupportedModelError"
    assert result.files == []


@pytest.mark.parametrize("host", ["stand-in"], indirect=True)
def test_missing_models_are_found_through_stock_vae(host, host_album_directory, vae_path):
    graph = create_graph(host, host_album_directory / "cutout.png", vae_path.name)
    chain = graph.get_inputs("HAAAttackChain")["method"]
    graph.get_inputs("HAAAttackChain")["method"] = graph.add_node(
        "HAALatentDistanceTerm", encoder="ae.safetensors", method=chain
    )[0]
    job = host.import_pack_module("nodes.host.graph").Job("id", graph.prompt)
    missing_files = host.import_pack_module("nodes.host.preflight").find_missing_files(job)
    assert [file.entry.name for file in missing_files] == ["flux"]
