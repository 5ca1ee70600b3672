import math
from collections import Counter
from dataclasses import replace

import pytest
import torch

from haa_engine import compute_protection, preset
from haa_engine.protection.editor_scales import EDITOR_SIDES, EditorScale, ScaleSampler

from support import tiny
from support.loops import build_pgd, compute_view_gradients


def count_sampled_sides(sampler, key):
    generator = torch.Generator().manual_seed(0)
    return Counter(sampler.sample_scale(key, generator).side for _ in range(400))


def test_sample_scale_favors_lowest_score_of_its_key():
    sampler = ScaleSampler()
    for side in EDITOR_SIDES:
        sampler.record_score(EditorScale("photo", side), torch.tensor(0.6 if side == 724 else 1.0))
    sampler.synchronize()
    counts = count_sampled_sides(sampler, "photo")
    assert counts[724] > 250 and set(counts) == set(EDITOR_SIDES)
    assert max(count_sampled_sides(sampler, "other photo").values()) < 130


def test_editors_preset_samples_posted_tiles_at_every_scale(models):
    photo = tiny.create_photo(300, 300)
    pgd = build_pgd(models, [photo], preset("editors", view_size=64, editor_distance_every=1))
    samples = [view.sample for step in range(16) for view in compute_view_gradients(pgd, step)]
    assert {sample.editor_scale.side for sample in samples} == set(EDITOR_SIDES)
    for sample in samples:
        assert sample.posting
        editor_side = 512 * math.sqrt(photo.width * photo.height) / sample.window.width
        assert editor_side == pytest.approx(sample.editor_scale.side, rel=0.12)


def test_editors_preset_feeds_scores_back_and_needs_no_denoiser(models, monkeypatch):
    recorded_scales = []
    monkeypatch.setattr(ScaleSampler, "record_score", lambda self, scale, score: recorded_scales.append(scale))
    encoder_models = replace(models, checkpoint="/missing", encoders=[models.checkpoint])
    (result,) = compute_protection(
        [tiny.create_photo(200, 150)], preset("editors", view_size=64, steps=6), encoder_models
    )
    assert len(recorded_scales) >= 2
    assert result.largest_change_levels > 0
