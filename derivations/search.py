"""Concrete cases: CP-SAT looks for a point on a grid where a condition is true, and exact arithmetic confirms it.

Finding nothing proves nothing, unless the grid is the whole of every variable's range and the interval proof closes.
"""

import time
from collections.abc import Iterator, Mapping
from fractions import Fraction
from functools import reduce
from itertools import product
from math import ceil, floor, prod
from typing import NamedTuple

import sympy

from derivations.procedures import Aligned, DecidedShare, waves_of
from derivations.sheet import Variable
from derivations.symbols import Sym, as_root, exact, substituted
from opt_model.algebra import Model, Point, Term, both, equal, evaluate, implies
from opt_model.algebra.expr import span_of
from opt_model.algebra.formula import Call, Formula, Tree, condition, whole_term
from opt_model.baselines.published_tail import MAX_SIDE, STEP, Tile, best
from opt_model.errors import InputError

GRID_SECONDS = 3.0
MAX_CANDIDATES = 48  # on one grid
_GRIDS = ((64, 1), (4096, 1), (4096, 32), (2**20, 1), (2**31, 1))  # how far a variable goes, and points per unit
_ROOT_STEPS = (256, 16)  # per unit


class Outcome(NamedTuple):
    case: dict[Sym, Sym] | None = None
    finder: str = ""
    exhausted: int = 0  # the size of the whole domain, if no point of it is a case


class _Axis(NamedTuple):
    first: int
    last: int
    spacing: Fraction
    is_complete: bool


def find_case(wanted: Sym, variables: Mapping[Sym, Variable]) -> Outcome:
    """A point where `wanted` is true. `variables` has the range of each of its symbols."""
    has_roots = any(map(as_root, sympy.preorder_traversal(wanted)))
    for axes, root_steps in product(_grids(variables), _ROOT_STEPS[: 1 + has_roots]):
        try:
            outcome = _on_grid(wanted, _Lowering(axes, root_steps))
        except (InputError, ZeroDivisionError):  # its numbers outgrow the algebra, or a divisor can be zero
            continue
        if outcome.case is not None or outcome.exhausted:
            return outcome
    return Outcome()


def _grids(variables: Mapping[Sym, Variable]) -> Iterator[dict[Sym, _Axis]]:
    seen = []
    for reach, fine in _GRIDS:
        axes = {symbol: _axis(variable, reach, fine) for symbol, variable in variables.items()}
        if axes not in seen and all(axis.first <= axis.last for axis in axes.values()):
            seen.append(axes)
            yield axes


def _axis(variable: Variable, reach: int, fine: int) -> _Axis:
    least, most = (None if end is None else Fraction(str(end)) for end in (variable.least, variable.most))
    spacing = Fraction(variable.step or 1)
    if not variable.step:
        width = 64 if most is None else most - (least or 0)
        spacing /= fine * 2 ** (ceil(4 / width) - 1).bit_length() if width else (least or spacing).denominator
    first = 1 if least is None else ceil(least / spacing)
    steps = reach * (1 if variable.step else fine)
    last = max(first, 0) + steps if most is None else floor(most / spacing)
    start = max(first, min(last, 0) - steps)
    end = min(last, max(start, 0) + steps)
    return _Axis(start, end, spacing, bool(variable.step) and most is not None and (start, end) == (first, last))


def _on_grid(wanted: Sym, lowering: "_Lowering") -> Outcome:
    from opt_model.solver import cpsat, optimise  # most claims never need OR-Tools

    started, model, axes = time.process_time(), lowering.model, lowering.axes
    lowering.require(wanted)
    for _ in range(MAX_CANDIDATES):
        if time.process_time() > started + GRID_SECONDS:  # CPU time, so that a busy machine gives the same verdicts
            break
        finder, point = "CP-SAT", cpsat.minimise(model, seconds=GRID_SECONDS / 2).point
        if point is None:
            # CP-SAT's "none" is no proof. Here the rules are the cost, because a deadline waits for a legal point.
            broken = 1 - both(1, *(rule.holds for rule in model.constraints))
            found = optimise([model.variant([], broken)], time.monotonic() + GRID_SECONDS / 2)
            if found.point is None or found.cost:
                is_proof = found.closed and lowering.is_exact and all(axis.is_complete for axis in axes.values())
                return Outcome(exhausted=is_proof * prod(axis.last - axis.first + 1 for axis in axes.values()))
            finder, point = "the interval search", found.point
        case = lowering.case_at(point)
        if substituted(wanted, case) is sympy.true:
            return Outcome(case, finder)
        lowering.refine(point, case)
    return Outcome()


class _Lowering:
    """A condition as a model in the integer algebra."""

    def __init__(self, axes: Mapping[Sym, _Axis], root_steps: int) -> None:
        self.model = Model("case")
        self.is_exact = True
        self.axes = axes
        self._root_steps = root_steps
        self._terms: dict[str, Term] = {}
        self._trees: dict[Sym, Tree] = {}
        self._minima: dict[Sym, tuple[Term, set[Tile]]] = {}
        self._indices = {}
        for symbol, axis in axes.items():
            name = self._variable(axis.first, axis.last)
            self._indices[symbol] = self._terms[name]
            self._trees[symbol] = Call("*", (name, axis.spacing))

    def require(self, wanted: Sym) -> None:
        calls = sorted(wanted.atoms(Aligned), key=sympy.default_sort_key)
        for part in sympy.And.make_args(wanted.xreplace({call: self._minimum(call) for call in calls})):
            self._hold(self._tree(part))

    def case_at(self, point: Point) -> dict[Sym, Sym]:
        indices = evaluate(list(self._indices.values()), point)
        return {symbol: exact(int(i) * self.axes[symbol].spacing) for symbol, i in zip(self.axes, indices, strict=True)}

    def refine(self, point: Point, case: dict[Sym, Sym]) -> None:
        """Learn from a false case: which tile a strategy should have taken, or else just that this point is none."""
        self.is_exact, learnt = False, False
        for call, (_, rivals) in self._minima.items():
            m, n = (int(side.xreplace(case)) for side in call.args[:2])
            tile = best(waves_of(m, n, call.args[2:]), type(call).strategy).tile
            learnt |= tile not in rivals
            self._add_rival(call, tile)
        if not learnt:
            indices = list(self._indices.values())
            same = both(1, *map(equal, indices, map(int, evaluate(indices, point))))
            self.model.require("another_point", 1 - same, "the point is no case")

    def _variable(self, least: int, most: int) -> str:
        name = f"x{len(self._terms)}"
        self._terms[name] = self.model.decide(name, least, most, large_first=False)
        return name

    def _formula(self, tree: Tree) -> Formula:
        return Formula("", tree, tuple(self._terms))

    def _hold(self, tree: Tree) -> None:
        name = f"rule{len(self.model.constraints)}"
        self.model.require(name, condition(self._formula(tree), self._terms), "part of the case")

    def _whole(self, expr: Sym) -> Term:
        return whole_term(self._formula(self._tree(expr)), self._terms)

    def _tree(self, expr: Sym) -> Tree:
        if expr not in self._trees:
            self._trees[expr] = self._translated(expr)
        return self._trees[expr]

    def _translated(self, expr: Sym) -> Tree:
        if expr in (sympy.true, sympy.false):
            return Fraction(bool(expr))
        if expr.is_Rational:
            return Fraction(expr.p, expr.q)
        if expr.is_Relational:
            return Call(expr.rel_op, (self._same_sign(expr.lhs - expr.rhs), Fraction(0)))
        if root := as_root(expr):
            return Call("**", (self._root(*root[:2]), Fraction(root[2])))
        if isinstance(expr, DecidedShare):  # any share will do here; the exact check runs the procedure
            self.is_exact = False
            return self._variable(0, 1)
        if isinstance(expr, sympy.Piecewise):
            *cases, (last, _) = [tuple(map(self._tree, case)) for case in expr.args]
            return reduce(lambda rest, case: Call("if", (case[1], case[0], rest)), reversed(cases), last)
        if isinstance(expr, sympy.floor | sympy.ceiling):
            top, bottom = expr.args[0].as_numer_denom()
            quotient = Call("*", (self._tree(top), self._reciprocal(bottom)))
            return Call("floor" if isinstance(expr, sympy.floor) else "ceil", (quotient,), is_function=True)
        if expr.is_Pow and expr.exp.is_negative:
            return self._reciprocal(1 / expr)
        if isinstance(expr, sympy.ITE):
            return Call("if", tuple(map(self._tree, expr.args)))
        if isinstance(expr, sympy.Max | sympy.Min):
            common = sympy.lcm([arg.as_numer_denom()[1].as_coeff_Mul()[0] for arg in expr.args])
            sides = [self._tree(sympy.expand_mul(arg * common, deep=False)) for arg in expr.args]
            extreme = reduce(lambda a, b: Call(expr.func.__name__.lower(), (a, b), is_function=True), sides)
            return Call("/", (extreme, self._tree(common)))
        if expr.func not in _JOINS:
            raise InputError(f"{expr.func} has no form in integers")
        name, args = _JOINS[expr.func], tuple(map(self._tree, expr.args))
        return reduce(lambda a, b: Call(name, (a, b)), args) if args[1:] else Call(name, args)

    def _reciprocal(self, divisor: Sym) -> Tree:
        """The algebra refuses a divisor that can be zero. Near zero this is wrong, and the exact check tells."""
        tree = self._tree(divisor)
        if divisor.is_positive:
            return Call("/", (Fraction(1), tree))
        self.is_exact = False
        return Call("/", (tree, Call("max", (Call("*", (tree, tree)), Fraction(1, 1024)), is_function=True)))

    def _same_sign(self, expr: Sym) -> Tree:
        """Something with the sign of `expr` and small numbers."""
        top, bottom = expr.as_numer_denom()
        if not bottom.is_positive:
            self.is_exact = False
            top *= bottom
        return self._tree(top.as_content_primitive()[1])

    def _root(self, radicand: Sym, degree: int) -> Tree:
        """The root, rounded down to a fine step. So a candidate may be false, and a true case may be missed."""
        if (key := sympy.Tuple(radicand, degree)) not in self._trees:
            self.is_exact = False
            most = max(0, span_of(self._whole(radicand))[1])
            index = sympy.Dummy(integer=True)
            self._trees[index] = self._variable(0, (sympy.integer_nthroot(most, degree)[0] + 1) * self._root_steps)
            below, above = index / self._root_steps, (index + 1) / self._root_steps
            for gap, relation in ((radicand - below**degree, ">="), (radicand - above**degree, "<")):
                self._hold(Call(relation, (self._same_sign(gap), Fraction(0))))
            self._trees[key] = self._tree(below)
        return self._trees[key]

    def _minimum(self, call: Sym) -> Sym:
        """The time of a tile of CP-SAT's choice, which must be no worse than any rival that has been met so far."""
        self.is_exact = False
        job = waves_of(self._whole(call.args[0]), self._whole(call.args[1]), call.args[2:])
        sides = [self._terms[self._variable(1, MAX_SIDE // STEP)] * STEP for _ in "mn"]
        legal, ticks = type(call).strategy(job, *sides)
        self.model.require("legal_tile", legal, "the strategy can use the tile")
        self._minima[call] = ticks, set()
        self._add_rival(call, (job.tile_m, job.tile_n))
        name = self._trees[symbol := sympy.Dummy(positive=True)] = f"x{len(self._terms)}"
        self._terms[name] = ticks
        return symbol / job.main_ticks

    def _add_rival(self, call: Sym, tile: Tile) -> None:
        ticks, rivals = self._minima[call]
        job = waves_of(self._whole(call.args[0]), self._whole(call.args[1]), call.args[2:])
        legal, rival_ticks = type(call).strategy(job, *tile)
        self.model.require("best_tile", implies(legal, ticks <= rival_ticks) * 1, "no known tile is faster")
        rivals.add(tile)


_JOINS = {
    sympy.Add: "+",
    sympy.Mul: "*",
    sympy.Pow: "**",
    sympy.And: "and",
    sympy.Or: "or",
    sympy.Not: "not",
}
