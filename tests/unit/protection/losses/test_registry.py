import runpy
import sys
from dataclasses import dataclass
from types import SimpleNamespace

import pytest

from haa_engine import Method, Term, term
from haa_engine.protection.losses import denoising
from haa_engine.protection.losses.base import DEFINED_TERM_TYPES
from haa_engine.protection.losses.registry import BUILT_IN_TERMS, get_term_type
from haa_engine.runtime.errors import InvalidArgumentError, UnknownChoiceError


@pytest.fixture(autouse=True)
def restore_defined_terms():
    saved_types = DEFINED_TERM_TYPES.copy()
    yield
    DEFINED_TERM_TYPES.clear()
    DEFINED_TERM_TYPES.update(saved_types)


def test_built_in_names_are_stable():
    assert list(BUILT_IN_TERMS) == [
        "denoising",
        "feature",
        "latent",
        "latent_distance",
        "identity",
        "pixel_identity",
        "image_reward",
        "face_reward",
        "random_direction",
        "denoising_target",
        "score_distillation",
        "editor_distance",
    ]


def test_custom_term_is_named_in_snake_case():
    @dataclass(frozen=True)
    class MyDenoising2Loss(denoising.Denoising):
        pass

    assert term("my_denoising2_loss", weight=2) == MyDenoising2Loss(2)


def test_custom_term_with_built_in_name_raises():
    with pytest.raises(InvalidArgumentError) as raised:
        type("Denoising", (Term,), {})
    assert raised.value.details["value"] == "denoising"
    assert get_term_type("denoising") is denoising.Denoising


@pytest.mark.parametrize("has_file", [True, False])
def test_serialize_changes_with_source_of_custom_term(tmp_path, monkeypatch, has_file):
    def serialize_term(factor):
        path = tmp_path / "my_terms.py"
        path.write_text(
            "from haa_engine import Term\n"
            "class Darker(Term):\n"
            "    def __call__(self, batch):\n"
            f"        return {factor} * batch.views.mean((1, 2, 3))\n"
        )
        monkeypatch.setitem(sys.modules, "my_terms", SimpleNamespace(__file__=path if has_file else None))
        term_type = runpy.run_path(path, run_name="my_terms")["Darker"]
        return Method(terms=[term_type()]).serialize()

    assert serialize_term(-1) == serialize_term(-1) != serialize_term(-2)


@pytest.mark.parametrize(
    ("name", "settings", "value"), [("denoizing", {}, "denoizing"), ("latent", {"wait": 1}, "wait")]
)
def test_unknown_term_or_setting_raises(name, settings, value):
    with pytest.raises(UnknownChoiceError) as raised:
        term(name, **settings)
    assert raised.value.details["value"] == value
