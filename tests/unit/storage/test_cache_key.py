import hashlib
from dataclasses import dataclass
from enum import Enum
from pathlib import Path

import pytest

from haa_engine.storage.cache_key import compute_cache_key


class Precision(Enum):
    HALF = "fp16"


@dataclass
class Settings:
    steps: int = 1


def test_cache_key_is_sha256_of_canonical_json():
    expected = hashlib.sha256(b'["control",1,{"a":[1,0.5,null],"b":"\\u00e9"}]').hexdigest()
    assert compute_cache_key("control", 1, b="é", a=(1.0, 0.5, None)) == expected


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (8, 8.0),
        ((1, 2), [1, 2]),
        ({"a": 1, "b": 2}, {"b": 2, "a": 1}),
        ({"b", "a"}, ["a", "b"]),
        (Path("a"), "a"),
        (Precision.HALF, "fp16"),
    ],
)
def test_cache_key_equates_equivalent_values(first, second):
    assert compute_cache_key("test", 1, value=first) == compute_cache_key("test", 1, value=second)


def test_cache_key_distinguishes_namespace_version_name_and_value():
    keys = [compute_cache_key("other", 1, a=1), compute_cache_key("test", 2, a=1), compute_cache_key("test", 1, b=1)]
    keys += [compute_cache_key("test", 1, a=value) for value in (1, "1", True, 1.5, [1], None, float("inf"))]
    assert len(set(keys)) == len(keys)


@pytest.mark.parametrize("value", [Settings(), object(), [b"bytes"], {1: "a"}], ids=lambda value: type(value).__name__)
def test_cache_key_rejects_value_without_canonical_form(value):
    with pytest.raises(TypeError):
        compute_cache_key("test", 1, value=value)
