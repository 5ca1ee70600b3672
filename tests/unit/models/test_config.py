import pytest

from haa_engine.models.config import ModelConfig
from haa_engine.models.needs import CHECKPOINT, Needs


@pytest.mark.parametrize(
    ("encoders", "uses_denoiser", "expected"),
    [
        (None, True, ("sdxl",)),
        ([], False, (CHECKPOINT,)),
        ("flux", False, ("flux",)),
        (["flux", CHECKPOINT, "flux"], True, (CHECKPOINT, "flux")),
    ],
)
def test_resolve_needs_overrides_encoders(encoders, uses_denoiser, expected):
    assert ModelConfig(encoders=encoders).resolve_needs(Needs(encoders=("sdxl",)), uses_denoiser).encoders == expected


def test_resolve_needs_adds_no_model_to_a_term_without_that_role():
    config = ModelConfig(encoders="flux", protecting_recognizer="glintr100")
    assert config.resolve_needs(Needs(denoiser=True), uses_denoiser=True) == Needs(denoiser=True)
