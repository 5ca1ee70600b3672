"""The YAML schemas of experiment and setup files, and errors that name the file, the key and the value."""

import reprlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any, Self

import yaml
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, FiniteFloat, StrictInt, ValidationError

from ..runtime.errors import HaaError, wrap_errors
from .errors import ExperimentConfigError

NONE_CHOICE = "none"  # As a method: no protection. As an attack: no fine-tuning.


class Extra(StrEnum):
    """An optional measurement, by its name in `extras`."""

    COST = "cost"
    OUTSIDE_FACE = "outside-face"
    CORRELATION = "correlation"
    GRAD_CAM = "grad-cam"
    DLIB = "dlib"
    GAIN = "gain"
    FACE_CHANGE = "face-change"
    SWAP = "swap"


def _stringify_scalar(value: Any) -> Any:
    """YAML parses a label such as 0.4 or 2026-01-01 as a number or a date."""
    return value if isinstance(value, list | dict) else str(value)


def _wrap_single_string(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _expand_term_name(value: Any) -> Any:
    return {"term": value} if isinstance(value, str) else value


Text = Annotated[str, BeforeValidator(_stringify_scalar)]
Prompts = Annotated[list[Text], BeforeValidator(_wrap_single_string), Field(min_length=1)]


class _ClosedSchema(BaseModel):
    # A misspelt key would otherwise silently run a different experiment.
    model_config = ConfigDict(extra="forbid", frozen=True)


class TermSpec(BaseModel):
    """A loss term. Its other keys are settings, which are validated against the term's own."""

    model_config = ConfigDict(extra="allow", frozen=True)

    term: str


class SamplingSpec(BaseModel):
    """The setup's `sampling`. Its other keys are validated against the settings of `Sampling`."""

    model_config = ConfigDict(extra="allow", frozen=True)

    prompts: Prompts | None = None


class RowSpec(_ClosedSchema):
    """An entry of `rows`, or `shared`, which holds the defaults of all rows."""

    name: Text | None = None
    x: FiniteFloat | None = None
    method: str | None = None
    terms: list[Annotated[TermSpec, BeforeValidator(_expand_term_name)]] | None = None
    settings: dict[str, Any] = {}
    before: list[str] = []
    edits: list[str] | None = None  # None selects the attack's default edits; [] selects no edits.
    attack: str = "dreambooth"
    recipe: dict[str, Any] = {}
    prompts: Prompts | None = None
    attacker: Text | None = None


class ExperimentSpec(_ClosedSchema):
    """An experiment file."""

    title: Text | None = None
    axis: Text = "x"
    extras: list[Extra] = []
    baselines: Annotated[list[Text], BeforeValidator(_wrap_single_string)] = []
    shared: RowSpec = RowSpec()
    rows: list[RowSpec] = Field(min_length=1)


class SetupSpec(_ClosedSchema):
    """A setup file, which adapts experiments to a model or a time limit."""

    seeds: list[StrictInt] = Field(default=[0, 1, 2], min_length=1)
    settings: dict[str, Any] = {}
    recipes: dict[str, dict[str, Any]] = {}
    sampling: SamplingSpec = SamplingSpec()
    attackers: dict[Text, Text] = {}


@dataclass(frozen=True)
class Location:
    """An entry of a YAML file. `key` is its path, such as `rows[0].settings.steps`, and empty for the root."""

    path: Path
    key: str = ""

    def join(self, *parts: str | int) -> Self:
        """Return the location of a nested entry; a string is a mapping key, and an integer a list index."""
        key = self.key
        for part in parts:
            key += f"[{part}]" if isinstance(part, int) else f".{part}"
        return type(self)(self.path, key.removeprefix("."))

    def create_error(self, value: Any, reason: str) -> ExperimentConfigError:
        """Return the error for an invalid `value` at this location."""
        return self._create_error(f"invalid value {_abbreviate(value)} for {self.key or 'the file'}. {reason}", value)

    def create_unknown_key_error(self, value: Any, known_keys: Collection[str]) -> ExperimentConfigError:
        """Return the error for a key that is not among `known_keys`."""
        choices = ", ".join(sorted(known_keys))
        return self._create_error(
            f"unknown key {self.key} (value {_abbreviate(value)}). Choose from: {choices}.", value
        )

    def create_missing_key_error(self) -> ExperimentConfigError:
        """Return the error for a required key that is absent."""
        return self._create_error(f"the required key {self.key} is missing.", None)

    @contextmanager
    def attribute_errors(self, value: Any) -> Iterator[None]:
        """Re-raise an engine or pydantic error as an error for `value` at this location."""
        try:
            yield
        except ExperimentConfigError:
            raise
        except HaaError as error:
            raise self.create_error(value, str(error)) from error
        except ValidationError as error:
            raise self.create_error(value, f"{error.errors()[0]['msg']}.") from error

    def _create_error(self, description: str, value: Any) -> ExperimentConfigError:
        return ExperimentConfigError(f"{self.path}: {description}", path=self.path, key=self.key, value=value)


def read_spec[Spec: BaseModel](path: Path, schema: type[Spec]) -> Spec:
    """Parse a YAML file and validate its structure.

    Args:
        path: The file. An empty one counts as an empty mapping.
        schema: `ExperimentSpec` or `SetupSpec`.

    Raises:
        ExperimentConfigError: The file is unreadable, is not YAML, or does not match `schema`.
    """
    with wrap_errors(f"Cannot read {path}", ExperimentConfigError):
        content = path.read_bytes()
        try:
            document = yaml.safe_load(content)
        except yaml.MarkedYAMLError as error:
            line = f" in line {error.problem_mark.line + 1}" if error.problem_mark else ""
            raise ExperimentConfigError(f"{path}: invalid YAML{line}: {error.problem}.", path=path) from error
    try:
        return schema.model_validate(document or {})
    except ValidationError as error:
        raise _convert_validation_error(error, path, schema) from error


def _convert_validation_error(error: ValidationError, path: Path, schema: type[BaseModel]) -> ExperimentConfigError:
    # An unknown key is reported first, since it is often the misspelling of a key that is missing.
    problem = min(error.errors(), key=lambda problem: problem["type"] != "extra_forbidden")
    location = Location(path).join(*problem["loc"])
    match problem["type"]:
        case "extra_forbidden":
            parent_schema = schema if len(problem["loc"]) == 1 else RowSpec
            return location.create_unknown_key_error(problem["input"], parent_schema.model_fields)
        case "missing":
            return location.create_missing_key_error()
        case "model_type" | "dict_type":  # pydantic's message would name a Python class.
            return location.create_error(problem["input"], "Input should be a mapping.")
        case _:
            return location.create_error(problem["input"], f"{problem['msg']}.")


def _abbreviate(value: Any) -> str:
    return reprlib.Repr(maxstring=80, maxother=80, maxlevel=3).repr(value)
