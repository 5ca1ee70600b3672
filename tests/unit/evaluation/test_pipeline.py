from dataclasses import replace

import numpy as np
import pytest

from haa_engine import Sampling, recipe, verify_photos
from haa_engine.evaluation.errors import MissingJudgeError

from support import tiny
from support.random_perturbation import perturb_randomly


def test_verify_photos_trains_each_trial_on_its_own_photos(models):
    clean = tiny.create_photo()
    protected = perturb_randomly(clean)
    sampling = Sampling(("sks",), samples=1, sampling_steps=1)
    result = verify_photos([clean], [protected], recipe("lora", steps=1), sampling, models)
    assert np.array_equal(result.clean.training_images, [clean.pixels])
    assert np.array_equal(result.protected.training_images, [protected.pixels])


def test_verify_photos_rejects_swap_without_recognizer(models):
    photos = [tiny.create_photo()]
    with pytest.raises(MissingJudgeError):
        verify_photos(photos, [perturb_randomly(photos[0])], recipe("swap"), models=replace(models, recognizer=None))


@pytest.mark.usefixtures("isolated_storage")
def test_verify_photos_previews_no_image_of_untrained_model(models):
    reports = []
    clean = tiny.create_photo()
    sampling = Sampling(("sks",), samples=1, sampling_steps=1)
    verify_photos(
        [clean], [perturb_randomly(clean)], recipe("lora", steps=1), sampling, models, on_progress=reports.append
    )
    assert "Generating (untuned)" in {report.stage for report in reports}
    assert {report.stage for report in reports if report.preview} == {"Generating (clean)", "Generating (protected)"}
