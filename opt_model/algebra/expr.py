"""Expression graphs. Equal subexpressions are one node, and whatever is constant stays a plain `int`."""

from __future__ import annotations

from collections.abc import Iterable
from math import gcd, inf
from typing import Any, TypeAlias, cast

from opt_model.algebra.intervals import RULES, Span

_UNBOUNDED = cast(Span, (-inf, inf))


class Graph:
    """The nodes of one model, each after its operands.

    A symbolic graph has real-valued leaves with no range, and allows `/`. SymPy and calibration read those.
    """

    def __init__(self, symbolic: bool = False) -> None:
        self.symbolic = symbolic
        self.nodes: list[Expr] = []
        self._known: dict[tuple[str | Term, ...], Term] = {}

    def leaf(self, name: str, span: Span = _UNBOUNDED) -> Expr:
        return Expr(self, "var", (), span, name)

    def node(self, op: str, *args: Term) -> Term:
        term = self._known.get(key := (op, *args))
        if term is None:
            if self.symbolic:
                span = _UNBOUNDED
            elif len(args) == 2:  # nearly all nodes; this is the hottest line of building a model
                a, b = args
                span = RULES[op](a.span if type(a) is Expr else (a, a), b.span if type(b) is Expr else (b, b))
            else:
                span = RULES[op](*map(span_of, args))
            term = self._known[key] = span[0] if span[0] == span[1] else Expr(self, op, args, span)
        return term


class Expr:
    """A node. Arithmetic builds nodes, and a comparison builds a flag that is 0 or 1."""

    __slots__ = ("args", "graph", "index", "name", "op", "span")

    def __init__(self, graph: Graph, op: str, args: tuple[Term, ...], span: Span, name: str = "") -> None:
        self.graph = graph
        self.op = op
        self.args = args
        self.span = span
        self.name = name
        self.index = len(graph.nodes)
        graph.nodes.append(self)

    def __add__(self, other: Term) -> Term:
        return self if other == 0 else self.graph.node("add", self, other)

    __radd__ = __add__

    def __sub__(self, other: Term) -> Term:
        if other is self:
            return 0
        return self if other == 0 else self.graph.node("sub", self, other)

    def __rsub__(self, other: Term) -> Term:
        return self.graph.node("sub", other, self)

    def __neg__(self) -> Term:
        return 0 - self

    def __mul__(self, other: Term) -> Term:
        # Constant factors move outwards, where they merge and cancel against divisors.
        core, factor = _factored(self)
        if isinstance(other, Expr):
            other_core, other_factor = _factored(other)
            return self.graph.node("mul", core, other_core) * (factor * other_factor)
        factor *= other
        if factor == 0:
            return 0
        return core if factor == 1 else self.graph.node("mul", core, factor)

    __rmul__ = __mul__

    def __floordiv__(self, other: Term) -> Term:
        return divide("floor_div", self, other)

    def __rfloordiv__(self, other: Term) -> Term:
        return divide("floor_div", other, self)

    def __truediv__(self, other: Rate) -> Term:
        return self.graph.node("ratio", self, other)

    def __rtruediv__(self, other: Rate) -> Term:
        return self.graph.node("ratio", other, self)

    def __le__(self, other: Term) -> Term:
        return 1 if other is self else self.graph.node("le", self, other)

    def __ge__(self, other: Term) -> Term:
        return 1 if other is self else self.graph.node("le", other, self)

    def __lt__(self, other: Term) -> Term:
        return 1 - (self >= other)

    def __gt__(self, other: Term) -> Term:
        return 1 - (self <= other)

    def __bool__(self) -> bool:
        raise TypeError("an expression has no truth value; use select, both or either")

    def __repr__(self) -> str:
        return self.name or f"{self.op}#{self.index}"


Term: TypeAlias = Expr | int
Rate: TypeAlias = Any  # a real number, or an Expr of a symbolic graph


def span_of(term: Term) -> Span:
    return term.span if isinstance(term, Expr) else (term, term)


def _factored(expr: Expr) -> tuple[Expr, int]:
    if expr.op == "mul":
        core, factor = expr.args
        if isinstance(core, Expr) and not isinstance(factor, Expr):
            return core, factor
    return expr, 1


def divide(op: str, a: Term, b: Term) -> Term:
    """`floor_div` or `ceil_div`, with common constant factors cancelled. The divisor must be positive."""
    if isinstance(a, Expr):
        graph = a.graph
        if type(b) is int:
            core, factor = _factored(a)
            if type(factor) is int and (common := gcd(factor, b)) > 1:
                a, b = core * (factor // common), b // common
        return a if b == 1 else graph.node(op, a, b)
    if isinstance(b, Expr):
        core, factor = _factored(b)
        if factor > 1 and not b.graph.symbolic:
            a, b = divide(op, a, factor), core  # rounding twice in one direction equals rounding once
        return core.graph.node(op, a, b)
    return a // b if op == "floor_div" else -(-a // b)


def reachable(roots: Iterable[Term]) -> list[Expr]:
    """The nodes that `roots` depend on, each after its operands."""
    wanted = set(roots)
    found = []
    for node in reversed(next((root.graph.nodes for root in wanted if isinstance(root, Expr)), [])):
        if node in wanted:
            found.append(node)
            wanted.update(node.args)
    return found[::-1]
