"""Resolving an experiment file and a setup file into the rows of a results table."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from pydantic import FiniteFloat, TypeAdapter

from ..evaluation.transforms import Edit, parse_edits, resolve_edits
from ..fine_tuning.config import RECIPES, Recipe, Sampling, recipe
from ..protection.flat_settings import get_flat_settings
from ..protection.losses.base import Term
from ..protection.losses.registry import get_term_type, term
from ..protection.method import Method
from ..protection.presets import DEFAULT_PRESET, preset
from ..runtime.settings import SEED, Setting, get_settings
from .errors import ExperimentConfigError
from .schema import NONE_CHOICE, ExperimentSpec, Extra, Location, RowSpec, SetupSpec, TermSpec, read_spec

SHIPPED_DIRECTORY = Path(__file__).with_name("shipped")
ALL_EXPERIMENTS = "all"
DEFAULT_SAMPLE_COUNT = 32  # Images per prompt, as in the paper.

_FLOAT_ADAPTER = TypeAdapter(FiniteFloat)

type _SettingsLayer = tuple[Location, Mapping[str, Any]]


@dataclass(frozen=True)
class Row:
    """One combination of protection and attack. The field names are keys in the results JSON.

    Attributes:
        name: The label. Rows with the same name form one curve in the plot.
        x: The row's coordinate on the plot's horizontal axis.
        method: The protection, or None for clean photos.
        before: Edits applied before protection.
        edits: Edits applied between protection and fine-tuning.
        recipe: The fine-tuning, or None to sample from the base model.
        sampling: The images to generate.
        attacker: A key of `Experiment.attackers`, or None for the checkpoint that the protection uses.
    """

    name: str
    x: float | None
    method: Method | None
    before: tuple[Edit, ...]
    edits: tuple[Edit, ...]
    recipe: Recipe | None
    sampling: Sampling
    attacker: str | None

    def serialize(self) -> dict[str, Any]:
        """Return this row's entry in `settings.rows` of the results JSON."""
        data = asdict(self)
        if self.method:
            data["terms"] = [loss_term.name for loss_term in self.method.terms]
            serialized_terms = self.method.serialize()["terms"]
            digests = {entry["term"]: entry["source_digest"] for entry in serialized_terms if "source_digest" in entry}
            if digests:
                data["source_digests"] = digests
        return data


@dataclass(frozen=True)
class Experiment:
    """A resolved experiment.

    Attributes:
        name: The stem of the experiment file, and of the result files.
        title: The heading of the table and the plot.
        axis: The label of `Row.x`.
        extras: The optional measurements.
        rows: In file order.
        seeds: Every row runs once per person and seed.
        attackers: Checkpoint paths or catalog names, by the names that rows use.
        baselines: The names of the rows that paired differences subtract; empty selects them automatically.
    """

    name: str
    title: str
    axis: str
    extras: tuple[Extra, ...]
    rows: list[Row]
    seeds: tuple[int, ...]
    attackers: dict[str, str]
    baselines: tuple[str, ...] = ()

    @property
    def runnable_rows(self) -> list[Row]:
        """The rows whose attacker checkpoint is known."""
        return [row for row in self.rows if row.attacker is None or row.attacker in self.attackers]

    @property
    def undefined_attackers(self) -> list[str]:
        """The attackers that rows name but the setup does not define, without duplicates."""
        names = [row.attacker for row in self.rows if row.attacker is not None and row.attacker not in self.attackers]
        return list(dict.fromkeys(names))


def list_shipped_experiments() -> list[str]:
    """Return the sorted names of the bundled experiments."""
    return sorted(path.stem for path in SHIPPED_DIRECTORY.glob("*.yaml"))


def read_experiments(names_or_paths: Sequence[str], setup_path: Path | None = None) -> list[Experiment]:
    """Apply `read_experiment` to each distinct entry. "all" stands for the bundled experiments.

    Raises:
        ExperimentConfigError: There is no entry, a file is missing or invalid, or two files have the same stem.
    """
    if not names_or_paths:
        raise ExperimentConfigError("experiments is empty; give a .yaml file or the name of a shipped experiment.")
    paths_by_stem: dict[str, Path] = {}
    for entry in names_or_paths:
        for path in map(_find_experiment_file, list_shipped_experiments() if entry == ALL_EXPERIMENTS else [entry]):
            first_path = paths_by_stem.setdefault(path.stem, path)
            if not first_path.samefile(path):
                message = f"The results of {path} would replace those of {first_path}. Rename one file."
                raise ExperimentConfigError(message, value=entry)
    return [read_experiment(str(path), setup_path) for path in paths_by_stem.values()]


def read_experiment(name_or_path: str, setup_path: Path | None = None) -> Experiment:
    """Read an experiment. A row's own values override the setup's, which override those of `shared`.

    Args:
        name_or_path: The name of a bundled experiment, or the path of a YAML file.
        setup_path: An optional setup file.

    Raises:
        ExperimentConfigError: A file is missing or invalid.
    """
    path = _find_experiment_file(name_or_path)
    spec = read_spec(path, ExperimentSpec)
    setup = read_spec(setup_path, SetupSpec) if setup_path else SetupSpec()
    setup_location = Location(setup_path or path)
    _validate_setup(setup, setup_location)
    rows = [_RowBuilder(spec, index, Location(path), setup, setup_location).build() for index in range(len(spec.rows))]
    row_names = list(dict.fromkeys(row.name for row in rows))
    for index, name in enumerate(spec.baselines):
        if name not in row_names:
            reason = f"Choose the name of a row: {', '.join(row_names)}."
            raise Location(path).join("baselines", index).create_error(name, reason)
    return Experiment(
        name=path.stem,
        title=path.stem if spec.title is None else spec.title,
        axis=spec.axis,
        extras=tuple(spec.extras),
        rows=rows,
        seeds=tuple(dict.fromkeys(setup.seeds)),
        attackers=setup.attackers,
        baselines=tuple(dict.fromkeys(spec.baselines)),
    )


def _find_experiment_file(name_or_path: str) -> Path:
    shipped_names = list_shipped_experiments()
    if name_or_path in shipped_names:
        return SHIPPED_DIRECTORY / f"{name_or_path}.yaml"
    path = Path(name_or_path).expanduser()
    if not path.is_file() or path.suffix.lower() not in (".yaml", ".yml"):
        raise ExperimentConfigError(
            f"Unknown experiment '{name_or_path}'. Give a .yaml file, or one of: {', '.join(shipped_names)}.",
            value=name_or_path,
        )
    return path


def _validate_setup(setup: SetupSpec, location: Location) -> None:
    for index, seed in enumerate(setup.seeds):
        with location.join("seeds", index).attribute_errors(seed):
            SEED.validate("seed", seed)
    for attack, overrides in setup.recipes.items():
        if attack not in RECIPES:
            raise location.join("recipes", attack).create_unknown_key_error(overrides, RECIPES)


def _merge_settings(known_settings: Mapping[str, Setting], layers: Sequence[_SettingsLayer]) -> dict[str, Any]:
    """Merge `layers`, of which later ones take precedence, and validate the values that remain."""
    entries = {name: (location.join(name), value) for location, layer in layers for name, value in layer.items()}
    merged = {}
    for name, (location, value) in entries.items():
        if name not in known_settings:
            raise location.create_unknown_key_error(value, known_settings)
        with location.attribute_errors(value):
            merged[name] = _parse_setting(name, value, known_settings[name])
    return merged


def _parse_setting(name: str, value: Any, setting: Setting) -> Any:
    # null keeps the default of the preset or recipe. A term converts and validates its own lists of model names.
    if value is None or isinstance(setting.default, tuple):
        return value
    if isinstance(setting.default, float):
        value = _FLOAT_ADAPTER.validate_python(value)  # YAML 1.1 parses 1e-4 as a string.
    setting.validate(name, value)
    return value


def _build_term(spec: TermSpec, location: Location) -> Term:
    with location.attribute_errors(spec.term):
        known_settings = get_settings(get_term_type(spec.term))
    settings = _merge_settings(known_settings, [(location, spec.model_extra or {})])
    with location.attribute_errors(spec.model_dump()):
        return term(spec.term, **settings)


class _RowBuilder:
    """Resolves one entry of `rows` against `shared` and the setup, tracking where each value came from."""

    def __init__(
        self, spec: ExperimentSpec, row_index: int, location: Location, setup: SetupSpec, setup_location: Location
    ) -> None:
        self._row = spec.rows[row_index]
        self._row_location = location.join("rows", row_index)
        self._shared = spec.shared
        self._shared_location = location.join("shared")
        self._setup = setup
        self._setup_location = setup_location
        overrides = {name: getattr(self._row, name) for name in self._row.model_fields_set}
        self._merged: RowSpec = spec.shared.model_copy(update=overrides)

    def build(self) -> Row:
        method_name = self._get_method_name()
        attack_recipe = self._build_recipe()
        return Row(
            name=method_name if self._merged.name is None else self._merged.name,
            x=self._merged.x,
            method=self._build_method(method_name),
            before=self._build_edits_before(),
            edits=self._build_edits_after(),
            recipe=attack_recipe,
            sampling=self._build_sampling(attack_recipe),
            attacker=self._merged.attacker,
        )

    def _locate(self, key: str) -> Location:
        is_inherited = key in self._shared.model_fields_set and key not in self._row.model_fields_set
        return (self._shared_location if is_inherited else self._row_location).join(key)

    def _get_method_name(self) -> str:
        if self._merged.method is not None:
            return self._merged.method
        return DEFAULT_PRESET if "terms" in self._merged.model_fields_set else NONE_CHOICE

    def _build_method(self, method_name: str) -> Method | None:
        layers = [
            (self._shared_location.join("settings"), self._shared.settings),
            (self._setup_location.join("settings"), self._setup.settings),
            (self._row_location.join("settings"), self._row.settings),
        ]
        settings = _merge_settings(get_flat_settings(), layers)
        if method_name == NONE_CHOICE:
            return None
        with self._locate("method").attribute_errors(method_name):
            preset(method_name)
        terms = None
        if self._merged.terms is not None:
            location = self._locate("terms")
            terms = [_build_term(spec, location.join(index)) for index, spec in enumerate(self._merged.terms)]
        # What can still fail is a combination of values, such as min_timestep > max_timestep.
        with self._locate("settings").attribute_errors(settings):
            return preset(method_name, terms=terms, **settings)

    def _build_recipe(self) -> Recipe | None:
        attack = self._merged.attack
        layers = [
            (self._shared_location.join("recipe"), self._shared.recipe),
            (self._setup_location.join("recipes", attack), self._setup.recipes.get(attack, {})),
            (self._row_location.join("recipe"), self._row.recipe),
        ]
        settings = _merge_settings(get_settings(Recipe), layers)
        if attack == NONE_CHOICE:
            return None
        if attack not in RECIPES:  # Also excludes the face swap, which trains nothing.
            choices = ", ".join([*RECIPES, NONE_CHOICE])
            raise self._locate("attack").create_error(attack, f"Choose a fine-tuning attack from: {choices}.")
        with self._locate("recipe").attribute_errors(settings):
            return recipe(attack, **settings)

    def _build_sampling(self, attack_recipe: Recipe | None) -> Sampling:
        spec = self._setup.sampling
        location = self._setup_location.join("sampling")
        settings = _merge_settings(get_settings(Sampling), [(location, spec.model_extra or {})])
        prompts = self._merged.prompts or spec.prompts or list(Sampling.prompts[:1])
        if attack_recipe:
            is_from_setup = spec.prompts and not self._merged.prompts
            prompts_location = location.join("prompts") if is_from_setup else self._locate("prompts")
            with prompts_location.attribute_errors(prompts):
                attack_recipe.validate_prompts(*prompts)
        with location.attribute_errors(settings):
            return Sampling(tuple(prompts), **({"samples": DEFAULT_SAMPLE_COUNT} | settings))

    def _build_edits_before(self) -> tuple[Edit, ...]:
        with self._locate("before").attribute_errors(self._merged.before):
            return tuple(Edit.parse(text) for text in self._merged.before)

    def _build_edits_after(self) -> tuple[Edit, ...]:
        texts = self._merged.edits
        with self._locate("edits").attribute_errors(texts):
            edits = None if texts is None else (parse_edits(texts) or [])
            return tuple(resolve_edits(self._merged.attack, edits))
