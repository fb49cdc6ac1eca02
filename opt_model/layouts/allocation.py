"""A layout's formulas as terms: the bytes that it takes in each memory, and the rules that it must meet."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from math import inf
from typing import NamedTuple

from opt_model.algebra import Expr, Model, Term, maximum, round_up, select
from opt_model.algebra.expr import span_of
from opt_model.algebra.formula import MAX_VALUE_BITS, Formula, condition, whole_term
from opt_model.errors import InputError
from opt_model.hardware import Chip
from opt_model.layouts.layout import MEMORIES, Buffer, Layout, Limit, naming

MAX_NODES = 20_000
ALIGNMENT_BYTES = {"l0a": 512, "l0b": 512, "l0c": 64, "l1": 32, "ub": 32}  # each memory's address granularity


class Rule(NamedTuple):
    """A constraint, and whether it belongs to the chip or to the implementation."""

    name: str
    kind: str
    text: str  # the rule in words; for a capacity, the name of what fills up
    holds: Term
    used: Term | None = None
    capacity: Term = 0


class Slots(NamedTuple):
    buffer: Buffer
    slots: Term
    size: Term
    shares: Term  # whether its group is sharing


@dataclass(frozen=True)
class Allocation:
    buffers: tuple[Slots, ...]
    memories: Mapping[str, tuple[Term, Term]]  # bytes used, and capacity
    rules: tuple[Rule, ...]

    def constrain(self, model: Model) -> None:
        model.buffers.update(self.memories)
        for rule in self.rules:
            if rule.used is None:
                model.require(rule.name, rule.holds, rule.text)
            else:
                model.fits(rule.name, rule.text, rule.used, rule.capacity)


class Scope:
    """The names that a layout's formulas may use. An error says which file and entry it is in."""

    def __init__(self, layout: Layout, chip: Chip, given: Mapping[str, Term]) -> None:
        self.layout = layout
        self.names: dict[str, Term] = {f"{memory}_bytes": getattr(chip, f"{memory}_bytes") for memory in MEMORIES}
        self.names |= {"cores": chip.cores, "vectors": chip.vectors_per_core, "direct": int(chip.l0c_to_ub_rate != 0)}
        for name, value in given.items():
            self.add(name, value)

    def add(self, name: str, value: Term) -> None:
        if name in self.names:
            raise InputError(f"{self.layout.source}: {name} already has a meaning; choose another name")
        self.names[name] = value

    def define(self, **sections: Iterable[tuple[str, Formula]]) -> None:
        """The named formulas of each section. They may use one another, in any order."""
        waiting = [(f"[{section}] {name}", name, each) for section in sections for name, each in sections[section]]
        while waiting:
            undefined = {name for _, name, _ in waiting} - self.names.keys()
            ready = [entry for entry in waiting if undefined.isdisjoint(entry[2].names)]
            if not ready:
                raise InputError(f"{self.layout.source}, {waiting[0][0]}: its definition goes round in a circle")
            waiting = [entry for entry in waiting if not undefined.isdisjoint(entry[2].names)]
            for place, name, formula in ready:
                self.add(name, self.term(place, formula))

    def term(self, place: str, formula: Formula) -> Term:
        with naming(self.layout.source, place):
            return _within_limit(whole_term(formula, self.names))

    def flag(self, place: str, formula: Formula) -> Term:
        with naming(self.layout.source, place):
            return _within_limit(condition(formula, self.names))


def _within_limit(term: Term) -> Term:
    if isinstance(term, Expr) and len(term.graph.nodes) > MAX_NODES:
        raise InputError(f"the formulas are over the limit of {MAX_NODES:,} operations in all")
    return term


def allocate(scope: Scope, more_rules: Iterable[Rule] = ()) -> Allocation:
    layout = scope.layout
    sharing = {group: scope.flag(f"[share] {group}", formula) for group, formula in layout.shares}
    buffers, signs = [], []
    for buffer in layout.buffers:
        place = f"buffer {buffer.name!r}"
        count, size = scope.term(place, buffer.count), scope.term(place, buffer.size)
        for what, formula, value in (("count", buffer.count, count), ("size", buffer.size, size)):
            if span_of(value)[1] < 0 and not formula.names:
                raise InputError(f"{layout.source}, {place}: its {what} is negative")
            if span_of(value)[0] < 0:
                text = f"the {what} of {place} must not be negative"
                signs.append(Rule(f"negative_{what}", "implementation", text, value >= 0))
        slot_bytes = round_up(maximum(0, size), ALIGNMENT_BYTES[buffer.memory] if layout.aligned else 1)
        shares = sharing.get(buffer.group, int(bool(buffer.group)))
        buffers.append(Slots(buffer, maximum(0, count), slot_bytes, shares))
    memories = {memory: (used_bytes(buffers, memory), scope.names[f"{memory}_bytes"]) for memory in MEMORIES}
    if any(2**MAX_VALUE_BITS <= span_of(used)[1] < inf for used, _ in memories.values()):
        raise InputError(f"{layout.source}: its buffers can pass 2**{MAX_VALUE_BITS} bytes")
    capacities = [
        Rule(f"{memory}_capacity", "chip", memory.upper(), used <= capacity, used, capacity)
        for memory, (used, capacity) in memories.items()
    ]
    limits = [_limit_rule(scope, limit) for limit in layout.limits]
    return Allocation(tuple(buffers), memories, (*capacities, *limits, *signs, *more_rules))


def used_bytes(buffers: Iterable[Slots], memory: str) -> Term:
    """A group that shares takes the room of its largest member."""
    groups: dict[str, list[Slots]] = {}
    for each in buffers:
        if each.buffer.memory == memory:
            groups.setdefault(each.buffer.group, []).append(each)
    total: Term = 0
    for members in groups.values():
        totals = [each.slots * each.size for each in members]
        total += sum(totals) if members[0].shares == 0 else select(members[0].shares, maximum(*totals), sum(totals))
    return total


def _limit_rule(scope: Scope, limit: Limit) -> Rule:
    place, text = f"limit {limit.name!r}", f"{limit.reason} ({limit.kind} limit)"
    if limit.capacity is None:
        return Rule(limit.name, limit.kind, text, scope.flag(place, limit.formula))
    used, capacity = scope.term(place, limit.formula), scope.term(place, limit.capacity)
    return Rule(limit.name, limit.kind, text, used <= capacity, used, capacity)
