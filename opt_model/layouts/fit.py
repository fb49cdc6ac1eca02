"""Any kernel's buffers as a problem: the values of a layout's variables that maximise its quantity."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, make_dataclass
from functools import cache
from math import prod
from typing import Any, ClassVar, Self

from opt_model.algebra import Model, Pins, Term, either, equal
from opt_model.errors import InputError, shown, unknown, whole
from opt_model.hardware import Chip
from opt_model.layouts.allocation import Allocation, Scope, allocate
from opt_model.layouts.layout import Layout, layout_from_table, load_layout, naming, shipped_names
from opt_model.problem import Problem

EXAMPLES = ("linear-attention", "rms-norm")


@dataclass(frozen=True)
class Fit(Problem):
    """Its cost is minus the quantity to maximise. No time is predicted."""

    operator: ClassVar[str] = "fit"

    layout: Layout
    parameters: tuple[tuple[str, int], ...]

    @classmethod
    def of(cls, layout: str | os.PathLike[str] | Layout, parameters: Mapping[str, object] | None = None) -> Self:
        """`parameters` replace the layout's own values."""
        layout = layout if isinstance(layout, Layout) else load_layout(layout, shipped_names())
        if layout.pipeline or (layout.source in shipped_names() and layout.source not in EXAMPLES):
            raise InputError(f"{layout.source} is an attention layout, for `tileproof attention --buffer-layout`")
        values = dict(layout.parameters)
        for name, value in (parameters or {}).items():
            if name not in values:
                raise unknown("parameter", name, values) if values else InputError(f"{layout.source} has no parameters")
            values[name] = whole(name, value, 0)
        return cls(layout, tuple(values.items()))

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(variable.name for variable in self.layout.variables)

    @property
    def plan_type(self) -> type[Any]:  # type: ignore[override]
        return _plan_type(self.names)

    @property
    def tile_fields(self) -> tuple[str, ...]:  # type: ignore[override]
        return self.names

    @property
    def quantity(self) -> str:
        return self.layout.maximise.text if self.layout.maximise else " * ".join(self.names) or "1"

    def ranges(self, chip: Chip) -> dict[str, Sequence[int]]:
        """Each variable's values, ascending. A range may use the parameters and the chip."""
        scope = Scope(self.layout, chip, dict(self.parameters))
        ranges: dict[str, Sequence[int]] = {}
        for name, *formulas, powers_of_two in self.layout.variables:
            ends = [scope.term(f"[variables] {name}", formula) for formula in formulas]
            with naming(self.layout.source, f"[variables] {name}"):
                least, most, step = whole("min", ends[0], 0), whole("max", ends[1], 0), whole("step", ends[2])
                multiples = range(least + -least % step, most + 1, step)
                ranges[name] = [2**i for i in range(31) if 2**i in multiples] if powers_of_two else multiples
                if not ranges[name]:
                    kind = "power of two" if powers_of_two else f"multiple of {step}"
                    raise InputError(f"no {kind} lies between {least} and {most}")
        return ranges

    def lay_out(self, chip: Chip, values: Mapping[str, Term]) -> tuple[Allocation, Term]:
        """The buffers at these values, and the quantity."""
        scope = Scope(self.layout, chip, dict(self.parameters))
        for name in self.names:
            scope.add(name, values[name])
        scope.define(define=self.layout.definitions)
        maximise = self.layout.maximise
        quantity = scope.term("maximise", maximise) if maximise else prod(values[name] for name in self.names)
        return allocate(scope), quantity

    def models(self, chip: Chip, pins: Pins, target: str | None = None) -> list[Model]:
        model = Model("fit", pins)
        chosen: dict[str, Term] = {}
        for name, values in self.ranges(chip).items():
            step = values.step if isinstance(values, range) else values[0]
            weight = 1e6 * step / values[-1] if values[-1] else 1  # each variable is halved in its turn
            chosen[name] = value = model.decide(name, values[0], values[-1], step=step, weight=weight)
            if not isinstance(values, range):
                is_listed = either(*(equal(value, each) for each in values))
                model.require(f"{name}_power_of_two", is_listed, f"{name} must be a power of two in its range")
        allocation, quantity = self.lay_out(chip, chosen)
        allocation.constrain(model)
        model.cost = -quantity
        return [model]

    def checked_pins(self, fix: Mapping[str, object]) -> dict[str, int | str]:
        for name in fix:
            if name not in self.names:
                raise unknown("variable", name, self.names) if self.names else InputError("the layout has no variables")
        return {name: whole(name, value, 0) for name, value in fix.items()}

    def floor_cycles(self, chip: Chip) -> int:
        return 0

    def claim(self, cost: int) -> str:
        return f"no values give {self.quantity} above {-cost:,}"

    def describe(self) -> list[str]:
        return [" ".join(["fit", self.layout.name, *(f"{name}={value}" for name, value in self.parameters)])]

    def to_dict(self) -> dict[str, Any]:
        return {"layout": self.layout.source, "parameters": dict(self.parameters)}

    def to_record(self) -> dict[str, Any]:
        return self.to_dict() | {"layout": self.layout.record}

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> Self:
        if not isinstance(parameters := record.get("parameters"), dict):
            raise InputError(f"the parameters must be a table, not {shown(parameters)}")
        return cls.of(layout_from_table(record.get("layout"), "the stored layout"), parameters)


@cache
def _plan_type(names: tuple[str, ...]) -> type[Any]:
    return make_dataclass("Values", [(name, int) for name in names], frozen=True)
