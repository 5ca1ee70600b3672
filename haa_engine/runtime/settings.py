"""Dataclass fields with help text and a valid range, from which the CLI options and node widgets are generated."""

from dataclasses import dataclass, field, fields
from typing import Any

from .errors import InvalidArgumentError


@dataclass(frozen=True)
class Setting:
    """The metadata of a user-facing parameter.

    Attributes:
        default: The default value, whose type is the parameter's type. A float parameter also accepts an int.
        help: The text of the CLI help and the widget's tooltip.
        minimum: The inclusive lower bound. The range is validated only if both bounds are set.
        maximum: The inclusive upper bound.
        release: The sort key of the widget. Workflows store widget values by position, so a setting that is added
            later needs a higher number.
    """

    default: Any
    help: str
    minimum: float | None = None
    maximum: float | None = None
    release: int = 0

    def validate(self, name: str, value: Any) -> None:
        """Check the type and range of `value`, which was passed for the parameter `name`.

        Raises:
            InvalidArgumentError: With the details `parameter` and `value`.
        """
        default_type = type(self.default)
        accepted_types = (int, float) if isinstance(self.default, float) else default_type
        if not isinstance(value, accepted_types):
            message = f"{name} must be of type {default_type.__name__}, got {value!r}."
            raise InvalidArgumentError(message, parameter=name, value=value)
        if self.minimum is not None and self.maximum is not None and not self.minimum <= value <= self.maximum:
            message = f"{name} must be between {self.minimum} and {self.maximum}, got {value}."
            raise InvalidArgumentError(message, parameter=name, value=value)


SEED = Setting(0, "Seeds every random number generator. The same seed gives the same result on a CPU.", 0, 2**53)
MICRO_BATCH = Setting(0, "Images per forward pass; 0 selects the number from the free memory.", 0, 64)


def setting_field[T](
    default: T, help: str, minimum: float | None = None, maximum: float | None = None, release: int = 0
) -> T:
    """Declare a dataclass field that carries a `Setting` with these attributes.

    The field is keyword-only if `release` > 0, so that existing positional arguments keep their meaning.
    """
    setting = Setting(default, help, minimum, maximum, release)
    return field(default=default, kw_only=release > 0, metadata={"setting": setting})


def get_settings(owner: Any) -> dict[str, Setting]:
    """Return the settings of a dataclass or dataclass instance by field name, in declaration order."""
    return {entry.name: entry.metadata["setting"] for entry in fields(owner) if "setting" in entry.metadata}


def validate_settings(owner: Any) -> None:
    """Validate every setting of a dataclass instance, raising `InvalidArgumentError` for the first invalid one."""
    for name, setting in get_settings(owner).items():
        setting.validate(name, getattr(owner, name))


def drop_none_values(values: dict[str, Any]) -> dict[str, Any]:
    """Return `values` without the entries that are None."""
    return {name: value for name, value in values.items() if value is not None}
