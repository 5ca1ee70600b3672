from itertools import groupby
from typing import NamedTuple

import pytest
import torch

from haa_engine import Sampling, preset, protect_photos
from haa_engine.fine_tuning.parameters import TrainableParameters
from haa_engine.fine_tuning.trainer import Trainer
from haa_engine.models.loading import load_diffusion
from haa_engine.protection.pgd import ProjectedGradientAscent

from support import tiny


class Event(NamedTuple):
    """A training step, or a PGD step if the fields are None."""

    parameters: TrainableParameters | None = None
    prompts: list[str] | None = None

    @property
    def kind(self):
        return "pgd" if self.parameters is None else "train"


@pytest.fixture
def events(monkeypatch):
    recorded_events = []
    run_pgd_step = ProjectedGradientAscent.run_step
    run_training_step = Trainer.step

    def record_pgd_step(pgd, step):
        recorded_events.append(Event())
        run_pgd_step(pgd, step)

    def record_training_step(trainer, batches):
        recorded_events.append(Event(trainer._parameters, [batch.prompt for batch in batches]))
        return run_training_step(trainer, batches)

    monkeypatch.setattr(ProjectedGradientAscent, "run_step", record_pgd_step)
    monkeypatch.setattr(Trainer, "step", record_training_step)
    return recorded_events


@pytest.mark.parametrize("rank", [0, 2])
def test_surrogate_trains_between_bursts_without_changing_base_model(models, events, rank):
    base_model = load_diffusion(models)

    def list_base_weights():
        return [*base_model.denoiser.network.parameters(), *base_model.text_encoder.network.parameters()]

    def protect(learning_rate):
        method = preset("paper", steps=13, surrogate_learning_rate=learning_rate, surrogate_rank=rank)
        return protect_photos([tiny.create_photo()], method, models)[0].photo.pixels

    initial_weights = [weight.clone() for weight in list_base_weights()]
    pixels = protect(1e-3)
    assert [event.kind for event in events] == (["pgd"] * 6 + ["train"] * 3) * 2 + ["pgd"]
    assert (pixels != protect(0)).any()
    for initial_weight, weight in zip(initial_weights, list_base_weights(), strict=True):
        assert torch.equal(initial_weight, weight)
        assert weight.grad is None


def test_aspl_attacks_temporary_copy_of_surrogate(models, events, monkeypatch):
    monkeypatch.setattr("haa_engine.protection.surrogate.Sampling", lambda: Sampling(sampling_steps=2))
    protect_photos([tiny.create_photo()], preset("aspl", steps=18, surrogate_class_images=2, max_timestep=150), models)
    phases = [list(phase) for _, phase in groupby(events, lambda event: id(event.parameters))]
    assert [len(phase) for phase in phases] == [3, 6, 3, 3, 6, 3, 3, 6]
    first_copy, surrogate, second_copy, same_surrogate, third_copy = (
        phase[0].parameters for phase in phases if phase[0].kind == "train"
    )
    assert surrogate is same_surrogate
    assert len({id(parameters) for parameters in (first_copy, surrogate, second_copy, third_copy)}) == 4
    assert not torch.equal(surrogate.weights[0].tensors[0], third_copy.weights[0].tensors[0])
    assert events[0].prompts == ["a photo of sks person", "a photo of person"]


def test_caat_trains_keys_and_values_between_all_steps(models, events):
    protect_photos([tiny.create_photo()], preset("caat", steps=3, max_timestep=150), models)
    assert [event.kind for event in events] == ["pgd", "train", "pgd", "train", "pgd"]
    name_suffixes = {weight.name.partition(".attn")[2] for weight in events[1].parameters.weights}
    assert name_suffixes == {"2.to_k.weight", "2.to_v.weight"}
