import pytest
import torch

from haa_engine.models.diffusion.schedule import NoiseSchedule
from haa_engine.models.errors import UnsupportedModelError
from haa_engine.models.loaders.sd_config import SCHEDULE_CONFIG


@pytest.mark.parametrize("prediction_type", ["epsilon", "v_prediction"])
def test_noise_schedule_matches_diffusers_and_inverts_exact_prediction(prediction_type):
    schedule = NoiseSchedule(SCHEDULE_CONFIG | {"prediction_type": prediction_type})
    scheduler = schedule.create_sampler(10)
    latents, noise = torch.randn(2, 3, 4, 8, 8, generator=torch.Generator().manual_seed(0))
    timesteps = torch.tensor([0, 500, 999])

    noisy_latents = schedule.add_noise(latents, noise, timesteps)
    torch.testing.assert_close(noisy_latents, scheduler.add_noise(latents, noise, timesteps))
    target = schedule.compute_target(latents, noise, timesteps)
    expected_target = noise if prediction_type == "epsilon" else scheduler.get_velocity(latents, noise, timesteps)
    torch.testing.assert_close(target, expected_target)
    estimate = schedule.estimate_clean_latents(noisy_latents, target, timesteps)
    torch.testing.assert_close(estimate, latents, atol=1e-4, rtol=0)


def test_noise_schedule_rejects_sample_prediction():
    with pytest.raises(UnsupportedModelError, match=r"prediction_type.*'sample'"):
        NoiseSchedule(SCHEDULE_CONFIG | {"prediction_type": "sample"})
