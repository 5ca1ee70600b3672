import numpy as np
import torch

from haa_engine import preset
from haa_engine.protection.timestep_search import search_timesteps
from haa_engine.protection.view_sample import GradientBatch

from support import tiny
from support.loops import build_pgd


def test_search_timesteps_keeps_largest_gradients_without_changing_photo(models, monkeypatch):
    def compute_gradients_decreasing_with_timestep(samples_by_group):
        (samples,) = samples_by_group.values()
        gradients = torch.stack([torch.ones(3, 64, 64) / (1 + sample.noise.timesteps) for sample in samples])
        return [GradientBatch(samples, gradients, 1.0)], []

    photo = tiny.create_photo()
    pgd = build_pgd(models, [photo], preset("simac"))
    monkeypatch.setattr(pgd.estimator, "compute_gradients", compute_gradients_decreasing_with_timestep)
    (state,) = pgd.photos
    timesteps = search_timesteps(state, pgd, on_iteration=lambda: None)
    assert 60 < len(timesteps) <= 100
    assert np.median(timesteps) < 150
    assert state.create_perturbed_photo().digest == photo.digest
