"""Symbolic proofs: showing that a condition has no solution in the real numbers.

The condition becomes rules on the signs of polynomials. Those are factored and split into cases by sign, and their
variables are eliminated one at a time (Fourier-Motzkin, with polynomial coefficients). Every step only derives
consequences, in exact arithmetic, so a contradiction in every case is a proof. The prover may give up on a true claim.
"""

from itertools import product

import sympy
from sympy.polys.rings import ring

from derivations.flattening import Either, Flattener, Rules, Sign, leaves, scaled
from derivations.polynomials import Poly, Signs, factor_list, solvable
from derivations.symbols import Sym

MAX_STEPS = 4000
MAX_TERMS = 200  # of one polynomial

Facts = dict[Poly, Signs]  # the signs that each irreducible polynomial may have

_ANY = frozenset((-1, 0, 1))
_POSITIVE, _ZERO, _NONZERO = frozenset((1,)), frozenset((0,)), frozenset((-1, 1))


class _GaveUp(Exception):
    pass


def cases_refuted(condition: Sym) -> int | None:
    """The number of cases in a proof that `condition` is never true, or None if no proof was found."""
    flat = Flattener()
    rules = flat.rules(condition) + flat.definitions
    names = sorted({name for rule in leaves(rules) for name in rule.poly.free_symbols}, key=flat.order)
    prover = _Prover(names or [sympy.Dummy()])
    try:
        return prover.cases if prover.impossible(prover.converted(rules), {}) else None
    except (_GaveUp, RecursionError):
        return None


class _Prover:
    def __init__(self, names: list[Sym]) -> None:
        self.ring, *self.variables = ring(names, sympy.ZZ)
        self.positive = [bool(name.is_positive) for name in names]
        self.cases = 0
        self._steps = 0
        self._factors: dict[Poly, tuple[int, list[tuple[Poly, int]]]] = {}

    def converted(self, rules: Rules) -> Rules:
        return [
            Sign(self.ring(rule.poly), rule.allowed)
            if isinstance(rule, Sign)
            else Either([self.converted(case) for case in rule.cases])
            for rule in rules
        ]

    def impossible(self, rules: Rules, facts: Facts) -> bool:
        self._steps += 1
        if self._steps > MAX_STEPS:
            raise _GaveUp
        facts, open_rules = dict(facts), []
        for rule in rules:
            settled = isinstance(rule, Sign) and self._record(rule, facts)
            if settled is None:
                self.cases += 1
                return True
            if not settled:
                open_rules.append(rule)
        if not open_rules:
            return self._eliminate(facts)
        if len(open_rules) < len(rules):  # what was just learnt may settle the rest
            return self.impossible(open_rules, facts)
        first, *rest = open_rules
        if isinstance(first, Either):
            return self._eliminate(facts) or all(self.impossible(case + rest, facts) for case in first.cases)
        return self._split(first.poly, open_rules, facts)

    def _split(self, poly: Poly, rules: Rules, facts: Facts) -> bool:
        """Each sign of the first factor of `poly` whose sign is open."""
        factor = next(f for f, _ in self._factored(poly)[1] if len(facts.get(f, _ANY)) > 1)
        return all(self.impossible(rules, facts | {factor: frozenset((s,))}) for s in sorted(facts.get(factor, _ANY)))

    def _factored(self, poly: Poly) -> tuple[int, list[tuple[Poly, int]]]:
        """A sign, and the irreducible factors that are not plainly positive."""
        if poly not in self._factors:
            if len(poly) > MAX_TERMS:
                raise _GaveUp
            if plain := self._plain_sign(poly):
                self._factors[poly] = plain, []
            else:
                constant, factors = factor_list(poly)
                sign = (constant > 0) - (constant < 0)
                self._factors[poly] = sign, [(f, power) for f, power in factors if not self._plain_sign(f)]
        return self._factors[poly]

    def _plain_sign(self, poly: Poly) -> int:
        """1 or -1 if every term has that sign, and otherwise 0."""
        if any(degree > 0 and not positive for degree, positive in zip(poly.degrees(), self.positive, strict=True)):
            return 0
        signs = {1 if coefficient > 0 else -1 for coefficient in poly.values()}
        return signs.pop() if len(signs) == 1 else 0

    def _signs(self, poly: Poly, facts: Facts) -> Signs:
        sign, factors = self._factored(poly)
        signs = frozenset((sign,))
        for factor, power in factors:
            signs = frozenset(a * b**power for a in signs for b in facts.get(factor, _ANY))
        return signs

    def _record(self, rule: Sign, facts: Facts) -> bool | None:
        """Add `rule` to `facts`: None for a contradiction, and False if it needs a split into cases."""
        possible = self._signs(rule.poly, facts)
        if not possible & rule.allowed:
            return None
        if possible <= rule.allowed:
            return True
        undecided = [factor for factor, _ in self._factored(rule.poly)[1] if len(facts.get(factor, _ANY)) > 1]
        for factor in undecided:
            options = facts.get(factor, _ANY)
            facts[factor] = frozenset(
                s for s in options if self._signs(rule.poly, facts | {factor: frozenset((s,))}) & rule.allowed
            )
        return self._signs(rule.poly, facts) <= rule.allowed

    def _eliminate(self, facts: Facts) -> bool:
        facts = {poly: signs for poly, signs in facts.items() if signs != _ANY}
        uses = {i: found for i in range(len(self.variables)) if (found := [p for p in facts if p.degree(i) > 0])}
        if not uses:
            return False
        for i, polys in uses.items():
            alone = [poly for poly in polys if sum(poly.degrees()) == poly.degree(i)]
            if any(poly.degree(i) > 1 for poly in alone) and not solvable(self._rules_on(i, alone, facts)[0], i):
                self.cases += 1
                return True
        equations = [(p, i) for i, polys in uses.items() for p in polys if facts[p] == _ZERO and p.degree(i) == 1]
        if equations:
            poly, i = min(equations, key=lambda e: (self._awkwardness([e[0]], e[1], facts), len(uses[e[1]])))
            return self._substitute(poly, i, uses[i], facts)
        i = min(uses, key=lambda i: (self._awkwardness(uses[i], i, facts), len(uses[i])))
        shapes = {(poly.degree(i), bool(poly.coeff_wrt(i, 1))) for poly in uses[i]}
        if self.positive[i] and shapes - {(1, True)} == {(2, False)}:
            return self._unsquare(i, uses[i], facts)
        return self._project(i, uses[i], facts)

    def _awkwardness(self, polys: list[Poly], i: int, facts: Facts) -> tuple[int, int]:
        """How many of `polys` are not linear in variable `i`, and how many have a coefficient of unknown sign."""
        linear = [poly for poly in polys if poly.degree(i) == 1]
        return len(polys) - len(linear), sum(len(self._signs(p.coeff_wrt(i, 1), facts)) > 1 for p in linear)

    def _rules_on(self, i: int, polys: list[Poly], facts: Facts) -> tuple[list[Sign], Facts]:
        """The rules about variable `i`, and the other facts."""
        rules = [Sign(poly, facts[poly]) for poly in polys] + [Sign(self.variables[i], _POSITIVE)] * self.positive[i]
        return rules, {poly: signs for poly, signs in facts.items() if poly not in polys}

    def _substitute(self, equation: Poly, i: int, polys: list[Poly], facts: Facts) -> bool:
        """Solve `slope * x + rest = 0`, and put the solution into every rule about x."""
        slope, rest = equation.coeff_wrt(i, 1), equation.coeff_wrt(i, 0)
        if len(signs := self._signs(slope, facts)) > 1:
            return self._split(slope, [], facts)
        if signs == _ZERO:
            return self.impossible([Sign(rest, _ZERO)], facts | {equation: _ANY})
        rules, others = self._rules_on(i, polys, facts)
        derived: Rules = []
        for poly, allowed in rules:
            degree, cleared = poly.degree(i), self.ring.zero
            for power in range(degree, -1, -1):
                cleared = cleared * -rest + poly.coeff_wrt(i, power) * slope ** (degree - power)
            derived.append(Sign(cleared, scaled(allowed, min(signs) ** degree)))
        return self.impossible(derived, others)

    def _unsquare(self, i: int, polys: list[Poly], facts: Facts) -> bool:
        """Let a positive x stand for its square. `a*x + b` has the sign of `a*|a|*x**2 + b*|b|`."""
        derived: Rules = []
        for poly in polys:
            lead, rest = poly.coeff_wrt(i, poly.degree(i)), poly.coeff_wrt(i, 0)
            if poly.degree(i) == 1:
                if unsure := [part for part in (lead, rest) if len(self._signs(part, facts)) > 1]:
                    return self._split(unsure[0], [], facts)
                lead, rest = (part * part * min(self._signs(part, facts)) for part in (lead, rest))
            derived.append(Sign(lead * self.variables[i] + rest, facts[poly]))
        return self.impossible(derived, self._rules_on(i, polys, facts)[1])

    def _project(self, i: int, polys: list[Poly], facts: Facts) -> bool:
        """Each lower bound on x must lie under each upper bound. Of a quadratic, its discriminant is kept."""
        rules, others = self._rules_on(i, polys, facts)
        derived: Rules = []
        bounds: dict[int, list[tuple[Poly, Poly, bool]]] = {1: [], -1: []}
        for poly, allowed in rules:
            degree = poly.degree(i)
            if degree > 2:
                continue
            lead = poly.coeff_wrt(i, degree)
            if allowed == _NONZERO:
                return self._split(poly, [], facts)
            if len(signs := self._signs(lead, facts)) > 1:
                return self._split(lead, [], facts)
            if signs == _ZERO:
                lower = poly - lead * self.variables[i] ** degree
                return self.impossible([Sign(lower, allowed)], facts | {poly: _ANY})
            sign = min(signs)
            if degree == 1:
                side = sum(allowed) * sign
                bounds[side].append((lead * sign, poly.coeff_wrt(i, 0) * sign, 0 in allowed))
            elif sign not in allowed:
                slope, rest = poly.coeff_wrt(i, 1), poly.coeff_wrt(i, 0)
                derived.append(Sign(slope**2 - 4 * lead * rest, _POSITIVE | (allowed & _ZERO)))
                if self.positive[i]:  # it has a positive root, so its coefficients change sign
                    derived.append(Either([[Sign(part, frozenset((-sign,)))] for part in (slope, rest)]))
        for (a, b, reaches), (c, d, also_reaches) in product(bounds[1], bounds[-1]):
            derived.append(Sign(b * c - d * a, _POSITIVE | _ZERO if reaches and also_reaches else _POSITIVE))
        return self.impossible(derived, others)
