"""The one function that derives the key of a record or a cache entry from its inputs."""

import hashlib
import json
import os
from collections.abc import Mapping, Set
from enum import Enum


def compute_cache_key(namespace: str, version: int, /, **inputs: object) -> str:
    """Return the SHA-256, as 64 hex digits, of a canonical JSON encoding of the arguments.

    The key depends on values only: not on class names, on the order of keyword arguments or mapping keys, or on whether
    a whole number is an `int` or a `float`.

    Args:
        namespace: What the key identifies, such as "control".
        version: The format version of the keyed value. Increment it to invalidate existing entries.
        **inputs: Everything that the keyed value depends on: None, booleans, numbers, strings, paths and enums, and
            lists, tuples, sets and string-keyed mappings of those.

    Raises:
        TypeError: An input has another type. Dataclasses are rejected because two types can have equal fields.
    """
    return hashlib.sha256(_encode([namespace, version, _normalize(inputs)]).encode()).hexdigest()


def _encode(value: object) -> str:
    return json.dumps(value, sort_keys=True, separators=(",", ":"))


def _normalize(value: object) -> object:
    if isinstance(value, Enum):
        return _normalize(value.value)
    if isinstance(value, float):
        return int(value) if value.is_integer() else value
    if value is None or isinstance(value, int | str):
        return value
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, list | tuple):
        return [_normalize(item) for item in value]
    if isinstance(value, Set):
        return sorted(map(_normalize, value), key=_encode)
    if isinstance(value, Mapping) and all(isinstance(key, str) for key in value):
        return {key: _normalize(item) for key, item in value.items()}
    raise TypeError(f"A cache key cannot contain a value of type {type(value).__name__}; convert it to plain data.")
