"""A condition as rules on the signs of polynomials. Each max, min, root and rounding becomes a new variable."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import sympy

from derivations.polynomials import Poly, Signs
from derivations.symbols import Sym, as_root

_ZERO = frozenset((0,))
_SIGNS = {"<": (-1,), "<=": (-1, 0), "==": (0,), "!=": (-1, 1), ">=": (0, 1), ">": (1,)}


class Sign(NamedTuple):
    poly: Poly
    allowed: Signs


class Either(NamedTuple):
    cases: list[list["Sign | Either"]]


Rules = list[Sign | Either]


def leaves(rules: Rules) -> Iterator[Sign]:
    for rule in rules:
        if isinstance(rule, Sign):
            yield rule
        else:
            yield from (leaf for case in rule.cases for leaf in leaves(case))


def scaled(signs: Iterable[int], factor: int) -> Signs:
    return frozenset(sign * factor for sign in signs)


class Flattener:
    """Turns a condition into sign rules on polynomials. Where a formula has no value, it may have any."""

    def __init__(self) -> None:
        self.definitions: Rules = []
        self._named: dict[Sym, Sym] = {}

    def order(self, name: Sym) -> tuple[int, str]:
        return getattr(name, "dummy_index", 0), name.name

    def rules(self, condition: Sym) -> Rules:
        if isinstance(condition, sympy.And):
            return [rule for part in condition.args for rule in self.rules(part)]
        if isinstance(condition, sympy.Or):
            return [Either([self.rules(part) for part in condition.args])]
        if condition.is_Relational:
            return self._sign(self._plain(condition.lhs) - self._plain(condition.rhs), condition.rel_op)
        if condition in (sympy.true, sympy.false):
            return [] if condition else [Either([])]
        return self.rules(condition.to_nnf(simplify=False))

    def _sign(self, value: Sym, relation: str) -> Rules:
        top, bottom = value.as_numer_denom()
        allowed = frozenset(_SIGNS[relation])
        if bottom.is_positive:
            if relation == "!=" and top.is_integer:
                return [Either([self._sign(top, "<"), self._sign(top, ">")])]
            if relation in ("<", ">") and top.is_integer:
                return [Sign(top, allowed), Sign(top - min(allowed), allowed | _ZERO)]
            return [Sign(top, allowed)]
        signed: list[Rules] = [[Sign(bottom, frozenset((s,))), Sign(top, scaled(allowed, s))] for s in (1, -1)]
        return [Either([[Sign(bottom, _ZERO)], *signed])]

    def _plain(self, expr: Sym) -> Sym:
        """`expr` as a ratio of polynomials."""
        if expr.is_Atom:
            return expr
        if root := as_root(expr):
            return self._root(*root[:2]) ** root[2]
        if expr.is_Add or expr.is_Mul or expr.is_Pow:
            return expr.func(*map(self._plain, expr.args))
        if expr not in self._named:
            self._named[expr] = self._define(expr)
        return self._named[expr]

    def _root(self, radicand: Sym, degree: int) -> Sym:
        if (key := sympy.Tuple(radicand, degree)) not in self._named:
            inner = self._plain(radicand)
            name = self._named[key] = sympy.Dummy(positive=True) if inner.is_positive else sympy.Dummy(real=True)
            rules = self._sign(name, ">=") + self._sign(name**degree - inner, "==")
            self.definitions += rules if inner.is_positive else [Either([self._sign(inner, "<"), rules])]
        return self._named[key]

    def _define(self, expr: Sym) -> Sym:
        rounds = isinstance(expr, sympy.floor | sympy.ceiling)
        name = sympy.Dummy(integer=True) if rounds else sympy.Dummy(real=True)
        rules: Rules = []  # nothing is known of any other function
        if rounds:
            gap = (self._plain(expr.args[0]) - name) * (1 if isinstance(expr, sympy.floor) else -1)
            rules = self._sign(gap, ">=") + self._sign(gap - 1, "<")
        elif isinstance(expr, sympy.Max | sympy.Min):
            gaps = [name - self._plain(arg) for arg in expr.args]
            rules = [rule for gap in gaps for rule in self._sign(gap, ">=" if isinstance(expr, sympy.Max) else "<=")]
            rules.append(Either([self._sign(gap, "==") for gap in gaps]))
        elif isinstance(expr, sympy.Piecewise):
            cases, untaken = [], sympy.true
            for value, test in expr.args:
                cases.append(self.rules(untaken & test) + self._sign(name - self._plain(value), "=="))
                untaken &= ~test
            rules = [Either([*cases, self.rules(untaken)])]
        self.definitions += rules
        return name
