"""The nodes that chain terms and method parts into HAA Attack."""

import numpy as np
import pytest

from haa_engine import preset, protect_photos, read_photo, term
from haa_engine.protection.config import PART_TYPES, StepRule
from haa_engine.protection.losses.registry import BUILT_IN_TERMS

from support.graphs import TINY_CHECKPOINT, Graph
from support.node_scenarios import MAX_DIFFERING_PIXEL_FRACTION


def run_chain(host, photo_path, chain, checkpoint=None, **widgets):
    """Protect one photo with a chain of (node type, widget values), and return the saved pixels."""
    graph = Graph(host)
    images, photo_info, *_ = graph.add_node("HAALoadPhotos", folder=str(photo_path))
    links = {}
    for node_type, values in chain:
        links["method"] = graph.add_node(node_type, **values, **links)[0]
    if checkpoint:
        links["diffusion_model"] = graph.add_node("HAALoadDiffusionModel", checkpoint=checkpoint)[0]
    images, *_ = graph.add_node("HAAAttackChain", images=images, photo_info=photo_info, **links, **widgets)
    graph.add_node("HAASaveProtectedPhotos", images=images, photo_info=photo_info, folder=photo_path.parent.name)
    result = graph.run()
    assert result.error is None
    return read_photo(result.files[0]).pixels.astype(int)


def test_chain_matches_engine_with_same_terms(host, host_album_directory, models):
    photo_path = host_album_directory / "cutout.png"
    step_rule = {"steps": 5, "step_fraction": 0.3, "balance_terms": True}
    chain = [
        ("HAALatentTargetTerm", {"weight": 0.004}),
        ("HAAStepRule", step_rule),
        ("HAAPixelIdentityTerm", {"weight": 0.002}),
    ]
    terms = [term("latent", weight=0.004), term("pixel_identity", weight=0.002)]
    (expected,) = protect_photos([read_photo(photo_path)], preset(terms=terms, step_rule=StepRule(**step_rule)), models)
    pixels = run_chain(host, photo_path, chain, TINY_CHECKPOINT)
    assert (pixels != expected.photo.pixels).mean() < MAX_DIFFERING_PIXEL_FRACTION


@pytest.mark.parametrize(
    ("preset_name", "widget_levels", "expected_levels"), [("subtle", 0, 4), ("strong", 0, 16), ("strong", 5, 5)]
)
def test_chain_keeps_preset_budget_unless_overridden(
    host, host_album_directory, preset_name, widget_levels, expected_levels
):
    photo_path = host_album_directory / "cutout.png"
    chain = [("HAAPixelIdentityTerm", {})]
    pixels = run_chain(host, photo_path, chain, preset=preset_name, budget_levels=widget_levels)
    assert np.abs(pixels - read_photo(photo_path).pixels).max() == expected_levels
    assert len(Graph(host).get_widget_defaults("HAAAttackChain")) == 6


@pytest.mark.parametrize("host", ["stand-in"], indirect=True)
def test_every_built_in_term_and_part_has_node(host):
    losses = host.import_pack_module("nodes.losses")
    assert set(losses.TERM_NODES) == {name for name, term_type in BUILT_IN_TERMS.items() if not term_type.is_control}
    assert set(losses.PART_NODES) == set(PART_TYPES)
