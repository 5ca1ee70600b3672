import re
from dataclasses import dataclass

import pytest

import haa_engine
from haa_engine import Models, Needs, Term, preset, protect_photos, term
from haa_engine.protection.errors import InvalidTermError, UndeclaredModelError

from support import tiny
from support.paths import PROJECT_ROOT


def test_documented_custom_term_runs_with_only_detector(models):
    code_blocks = re.findall(r"```python\n(.*?)```", (PROJECT_ROOT / "docs/python.md").read_text(), re.S)
    (example,) = (code for code in code_blocks if "Term)" in code)
    namespace = {"haa": haa_engine, "__name__": __name__}
    exec(example, namespace)
    darker = namespace["Darker"]
    photo = tiny.create_photo()
    (result,) = protect_photos([photo], preset(terms=[darker()], posting=False), Models(detector=models.detector))
    assert (result.photo.pixels <= photo.pixels).all()
    assert result.largest_change_levels == 8
    assert preset(darker_weight=0.5).active_terms[-1] == darker(0.5)


@pytest.mark.parametrize(
    ("evaluate", "error_type", "details"),
    [
        (lambda batch: batch.views.mean(), InvalidTermError, {"actual": ()}),
        (lambda batch: 1.0, InvalidTermError, {"actual": "float"}),
        (lambda batch: batch.clean_views.mean((1, 2, 3)), InvalidTermError, {}),
        (lambda batch: batch.decoded.mean((1, 2, 3)), UndeclaredModelError, {}),
        (lambda batch: batch.latents().mean((1, 2, 3)), UndeclaredModelError, {}),
    ],
    ids=["scalar", "not a tensor", "no gradient", "undeclared denoiser", "undeclared encoder"],
)
@pytest.mark.parametrize("other_term", ["pixel_identity", "denoising"])
def test_invalid_term_raises_with_term_name(models, evaluate, error_type, details, other_term):
    @dataclass(frozen=True)
    class Faulty(Term):
        def __call__(self, batch):
            return evaluate(batch)

    with pytest.raises(InvalidTermError) as raised:
        protect_photos([tiny.create_photo()], preset(steps=1, terms=[term(other_term), Faulty()]), models)
    assert type(raised.value) is error_type
    assert raised.value.details == {"term": "faulty", **details}


def test_reading_decoded_against_declaration_raises(models):
    @dataclass(frozen=True)
    class Misdeclared(Term):
        reads_decoded = False
        needs = Needs(denoiser=True)

        def __call__(self, batch):
            return batch.decoded.mean((1, 2, 3))

    with pytest.raises(UndeclaredModelError, match="reads_decoded"):
        protect_photos([tiny.create_photo()], preset(steps=1, terms=[Misdeclared()]), models)
