"""What the solver, the certificate and the reports need from an operator's problem type."""

from collections.abc import Mapping
from dataclasses import asdict, fields
from importlib import import_module
from typing import Any, ClassVar, Literal, Protocol, Self, get_args, get_origin

from opt_model.algebra import Model, Pins
from opt_model.errors import InputError, one_of, unknown, whole
from opt_model.hardware import Chip

_OPERATORS = {
    "matmul": ("opt_model.matmul.problem", "Matmul"),
    "grouped": ("opt_model.matmul.problem", "Grouped"),
    "attention": ("opt_model.attention.problem", "Attention"),
    "fit": ("opt_model.layouts.fit", "Fit"),
}


class Advice(Protocol):
    """What would work instead of pins that cannot hold."""

    def to_dict(self) -> dict[str, Any]: ...

    def lines(self) -> list[str]: ...


class Problem:
    """The base of each operator's frozen dataclass."""

    __dataclass_fields__: ClassVar[dict[str, Any]]
    operator: ClassVar[str]
    plan_type: ClassVar[type[Any]]  # a dataclass whose fields are `int`, a `Literal` of labels, or `str`
    tile_fields: ClassVar[tuple[str, ...]]  # the plan fields in which the entries of a `top` list differ

    def models(self, chip: Chip, pins: Pins, target: str | None = None) -> list[Model]:
        """One model for each branch, in the order that breaks ties. Together they hold every plan."""
        raise NotImplementedError

    def floor_cycles(self, chip: Chip) -> int:
        """What no plan can beat at the chip's peak rates."""
        raise NotImplementedError

    def describe(self) -> list[str]:
        """A title, then lines that show each operand as it is stored."""
        raise NotImplementedError

    def unmeasured(self) -> list[str]:
        """The features of this problem whose cost no published measurement backs."""
        return []

    def claim(self, cost: int) -> str:
        """What a proof of this optimum shows, in words."""
        return f"the cost of {cost:,} is optimal"

    def advice(self, chip: Chip, pins: Pins) -> Advice | None:
        """Asked for only when the pins leave no legal plan."""
        return None

    def checked_pins(self, fix: Mapping[str, object]) -> dict[str, int | str]:
        """The user's pins, with each name and value checked against the plan's fields."""
        types = {field.name: field.type for field in fields(self.plan_type)}
        pins: dict[str, int | str] = {}
        for name, value in fix.items():
            if name not in types:
                raise unknown("plan field", name, types)
            if get_origin(types[name]) is Literal:
                pins[name] = one_of(name, value, get_args(types[name]))
            else:
                pins[name] = str(value) if types[name] is str else whole(name, value)
        return pins

    def to_dict(self) -> dict[str, Any]:
        """The constructor's arguments, as JSON values."""
        return {name: list(value) if isinstance(value, tuple) else value for name, value in asdict(self).items()}

    def to_record(self) -> dict[str, Any]:
        """What a certificate stores: enough for `from_record` to rebuild the problem on another machine."""
        return self.to_dict()

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> Self:
        """The inverse of `to_record`. The record may be a stranger's, so this opens no file that it names."""
        try:
            return cls(**record)
        except TypeError as error:
            raise InputError(f"not a {cls.operator} problem: {error}") from None

    def _set(self, **values: object) -> None:
        """Store checked values while the frozen dataclass is being built."""
        for name, value in values.items():
            object.__setattr__(self, name, value)


def problem_type(operator: str) -> type[Problem]:
    module, name = _OPERATORS[one_of("operator", operator, _OPERATORS)]
    found: type[Problem] = getattr(import_module(module), name)
    return found
