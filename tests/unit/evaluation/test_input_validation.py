from dataclasses import replace

import pytest

from haa_engine.evaluation.errors import ReversedSetsError, UnchangedPhotosError
from haa_engine.evaluation.input_validation import is_order_checked, pair_verified_photos
from haa_engine.images.photo import Provenance
from haa_engine.storage.history import record_protection
from haa_engine.storage.lineage import record_lineage

from support import tiny
from support.random_perturbation import perturb_randomly

pytestmark = pytest.mark.usefixtures("isolated_storage")

CLEAN = [tiny.create_photo(seed=seed, name=f"{seed}.jpg") for seed in range(2)]
PROTECTED = [replace(perturb_randomly(photo), name=f"{seed}.png") for seed, photo in enumerate(CLEAN)]


def check_order(clean, protected):
    return is_order_checked([pair.copy for pair in pair_verified_photos(clean, protected)])


@pytest.mark.parametrize(
    ("protected", "expected"), [(CLEAN, ["0.jpg", "1.jpg"]), ([PROTECTED[0], CLEAN[1]], ["1.jpg"])]
)
def test_unchanged_photos_are_named_unless_allowed(protected, expected):
    record_protection([], [photo.digest for photo in CLEAN], [])
    with pytest.raises(UnchangedPhotosError) as raised:
        pair_verified_photos(CLEAN, protected)
    assert raised.value.details["photos"] == expected
    assert len(pair_verified_photos(CLEAN, protected, allow_unchanged=True)) == 2


@pytest.mark.parametrize(
    ("record", "expected"),
    [("output", "0.png"), ("lineage", "0.png"), ("provenance", "0.png"), ("input", "0.jpg")],
)
def test_any_record_reveals_reversed_sets(record, expected):
    clean, protected = CLEAN[0], PROTECTED[0]
    if record == "output":
        record_protection([protected.digest], [], [])
    elif record == "input":
        record_protection([], [clean.digest], [])
    elif record == "lineage":
        record_lineage(protected.digest, clean.name)
    else:
        protected = replace(protected, provenance=Provenance(frozenset()))
    assert check_order([clean], [protected])
    with pytest.raises(ReversedSetsError) as raised:
        pair_verified_photos([protected], [clean])
    assert raised.value.details["photos"] == [expected]


def test_order_is_unchecked_unless_every_pair_has_record():
    assert not check_order(PROTECTED, CLEAN)
    record_protection([PROTECTED[0].digest], [CLEAN[0].digest], [])
    assert not check_order(CLEAN, PROTECTED)
