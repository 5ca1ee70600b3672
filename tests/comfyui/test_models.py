"""The nodes that select models."""

from support.graphs import Graph


def test_checkpoint_none_needs_sd_autoencoder_and_no_denoiser(host, host_album_directory):
    graph = Graph(host)
    images, *_ = graph.add_node("HAALoadPhotos", folder=str(host_album_directory))
    diffusion_model, *_ = graph.add_node("HAALoadDiffusionModel", checkpoint="none")
    images, *_ = graph.add_node("HAAAttackChain", images=images, diffusion_model=diffusion_model, preset="paper")
    graph.add_node("HAASaveProtectedPhotos", images=images)
    result = graph.run()
    assert result.error_type == "MissingModelError"
    assert "sd-vae-ft-mse.safetensors" in result.error
    assert "v1-5" not in result.error
