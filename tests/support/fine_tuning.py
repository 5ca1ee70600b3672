"""Short fine-tuning runs on the tiny models."""

from haa_engine import Sampling, recipe
from haa_engine.fine_tuning.fine_tuner import FineTuner
from haa_engine.runtime.device import Runtime
from haa_engine.runtime.progress import ignore_progress

from . import tiny

TRAINING_PHOTOS = [tiny.create_photo(seed=seed) for seed in range(2)]
SHORT_SAMPLING = Sampling(("sks",), samples=2, sampling_steps=3)


def create_fine_tuner(models, on_progress=ignore_progress):
    return FineTuner(models, Runtime.select("cpu"), on_progress)


def run_attack(fine_tuner, attack, class_posteriors=(), steps=4, learning_rate=1e-2):
    attack_recipe = recipe(attack, steps=steps, learning_rate=learning_rate)
    return fine_tuner.fine_tune(TRAINING_PHOTOS, attack_recipe, list(class_posteriors), seed=0)
