"""A model: decisions, named constraints, a cost to minimise, and the quantities that a result reports."""

from collections.abc import Mapping, Sequence
from copy import copy
from typing import NamedTuple

from opt_model.algebra.evaluate import evaluate
from opt_model.algebra.expr import Expr, Graph, Term
from opt_model.algebra.functions import equal

Pins = Mapping[str, int | str]
Point = Mapping[str, int]  # a value for each variable, by name


class UpTo(int):
    """A pin that leaves its field free up to this value, so that one model serves many tiles."""


class Variable(NamedTuple):
    leaf: Expr
    weight: float  # the prover halves the largest width times weight; weights up to 1 are a guess that it revises
    large_first: bool  # among equal costs, the plan takes the larger value


class Field(NamedTuple):
    """One entry of a plan. With labels, the term is an index into them."""

    term: Term
    labels: tuple[str, ...] = ()


class Constraint(NamedTuple):
    name: str
    holds: Term  # a flag
    rule: str  # the rule in words; for a capacity, the name of what fills up
    used: Term | None = None  # bytes, for a capacity
    capacity: Term = 0


class Model:
    """One branch of a problem, under the user's pins.

    Variables are searched in the order of their creation. Every plan field must be declared, by `decide`,
    `choose` or `derive`, because that is where its pin takes hold.
    """

    def __init__(self, name: str, pins: Pins | None = None, graph: Graph | None = None) -> None:
        self.name = name
        self.pins = pins or {}
        self.graph = graph or Graph()
        self.variables: list[Variable] = []
        self.fields: dict[str, Field] = {}
        self.constraints: list[Constraint] = []
        self.cost: Term = 0
        self.pipes: dict[str, Term] = {}  # cycles
        self.buffers: dict[str, tuple[Term, Term]] = {}  # bytes used, and capacity
        self.counts: dict[str, Term] = {}  # tiles, waves and bytes moved: what a replay can confirm

    def decide(
        self,
        name: str,
        least: int,
        most: int,
        *,
        step: int = 1,
        weight: float = 1,
        large_first: bool = True,
        pin_may_exceed: bool = False,
    ) -> Term:
        """A multiple of `step` from `least` to `most`. With `pin_may_exceed`, `most` only ends the search."""
        value: Term
        if isinstance(limit := self.pins.get(name), UpTo) and pin_may_exceed:
            most = int(limit)
        if self._is_pinned(name):
            value = pin = int(self.pins[name])
            self.require(f"{name}_alignment", pin % step == 0, f"{name} must be a multiple of {step}, not {pin}")
            if pin % step == 0:
                self.require(f"{name}_range", pin >= least, f"{name} must be at least {least}, not {pin}")
            self.require(f"{name}_range", pin_may_exceed or pin <= most, f"{name} must be at most {most}, not {pin}")
        else:
            first = -(-least // step)
            value = self._variable(name, first, max(first, most // step), weight, large_first) * step
        self.fields[name] = Field(value)
        return value

    def choose(self, name: str, labels: Sequence[str], *, weight: float = 1) -> Term:
        """The index of one of `labels`. Among equal costs, the plan takes the earliest."""
        pin = self.pins.get(name)
        index = labels.index(pin) if pin in labels else self._variable(name, 0, len(labels) - 1, weight, False)
        return self.derive(name, index, labels)

    def derive(self, name: str, value: Term | str, labels: Sequence[str] = ()) -> Term:
        """A plan field that follows from the decisions. Text stands for a label that never changes."""
        term, labels = (0, (value,)) if isinstance(value, str) else (value, labels)
        self.fields[name] = Field(term, tuple(labels))
        if self._is_pinned(name):
            pin = self.pins[name]
            wanted = (labels.index(pin) if pin in labels else -1) if labels else int(pin)
            rule = f"{name} is fixed at {pin}"
            if not isinstance(term, Expr):
                rule += f", but {self.name} has {name} = {labels[term] if labels else term}"
            elif not labels and not term.span[0] <= wanted <= term.span[1]:
                rule += f", but {self.name} cannot go {'below' if wanted < term.span[0] else 'above'} "
                rule += str(min(max(wanted, term.span[0]), term.span[1]))
            elif wanted < 0:
                rule += f", but {self.name} allows only {', '.join(labels)}"
            self.require(f"fixed_{name}", equal(term, wanted), rule)
        return term

    def require(self, name: str, holds: Term, rule: str) -> None:
        if holds != 1:
            self.constraints.append(Constraint(name, holds, rule))

    def fits(self, name: str, what: str, used: Term, capacity: Term) -> None:
        """A capacity in bytes. `what` completes "... is over by 512 B"."""
        if (holds := used <= capacity) != 1:
            self.constraints.append(Constraint(name, holds, what, used, capacity))

    def occupy(self, memory: str, used: Term, capacity: Term) -> None:
        """All that the plan keeps in one of the chip's memories, as the constraint `<memory>_capacity`."""
        self.buffers[memory] = (used, capacity)
        self.fits(f"{memory}_capacity", memory.upper(), used, capacity)

    def variant(self, constraints: Sequence[Constraint], cost: Term | None = None) -> "Model":
        """The same decisions under other constraints, and perhaps another cost."""
        other = copy(self)
        other.constraints = list(constraints)
        other.cost = self.cost if cost is None else cost
        return other

    @property
    def ruled_out(self) -> bool:
        """Whether a constraint fails whatever is decided."""
        return any(constraint.holds == 0 for constraint in self.constraints)

    def cost_at(self, point: Point) -> int | None:
        """The exact cost of a point, or None if it breaks a constraint."""
        cost, *flags = evaluate([self.cost, *(constraint.holds for constraint in self.constraints)], point)
        return cost if all(flags) else None

    def plan_at(self, point: Point) -> dict[str, int | str]:
        values = evaluate([field.term for field in self.fields.values()], point)
        return {
            name: field.labels[value] if field.labels else int(value)
            for (name, field), value in zip(self.fields.items(), values, strict=True)
        }

    def _is_pinned(self, name: str) -> bool:
        return name in self.pins and not isinstance(self.pins[name], UpTo)

    def _variable(self, name: str, lo: int, hi: int, weight: float, large_first: bool) -> Term:
        if lo == hi:
            return lo
        leaf = self.graph.leaf(name, (lo, hi))
        self.variables.append(Variable(leaf, weight, large_first))
        return leaf
