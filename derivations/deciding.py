"""Whether a statement is true for every value of its variables: proved, refuted by a case, or left open."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import sympy

from derivations.prover import cases_refuted
from derivations.scope import Scope
from derivations.search import find_case
from derivations.symbols import Sym, substituted


class Decision(NamedTuple):
    is_true: bool | None  # None if neither route settles it
    how: str
    case: Mapping[Sym, Sym] = {}  # where it is false


def decide(
    scope: Scope, goal: Sym, premises: Sequence[Sym], constants: dict[Sym, Sym], hint: Mapping[Sym, Sym] | None = None
) -> Decision:
    """`hint` is a case to try before any search."""
    fixed, premises = fixed_by(scope, [substituted(premise, constants) for premise in premises])
    mentioned = {symbol: variable for symbol, variable in scope.free(goal).items() if symbol not in fixed}
    goal = substituted(goal, constants | fixed)
    if sympy.nan in (goal, *premises):
        return Decision(None, "it has no value with these constants")
    given = sympy.And(*premises)
    if given is not sympy.true and cases_refuted(sympy.And(given, *scope.ranges(given))) is not None:
        return Decision(None, "its assumptions contradict each other")
    if goal is sympy.true:
        return Decision(True, "confirmed by exact arithmetic")
    if _is_identity(goal):
        return Decision(True, "proved by simplifying both sides to one expression")

    failure = sympy.And(given, ~goal)
    variables = mentioned if failure is sympy.true else scope.free(given, goal)
    if hint and variables.keys() <= hint.keys() and substituted(failure, dict(hint)) is sympy.true:
        return Decision(False, "exact arithmetic confirms the case", fixed | {name: hint[name] for name in variables})
    if failure is sympy.true and not variables:
        return Decision(False, "exact arithmetic settles it", fixed)
    if (cases := cases_refuted(sympy.And(failure, *scope.ranges(given, goal)))) is not None:
        ending = f"each of {cases} cases" if cases > 1 else "its only case"
        return Decision(True, f"proved symbolically: denying it leads to a contradiction in {ending}")
    found = find_case(failure, variables)
    if found.case is not None:
        return Decision(False, f"{found.finder} found a case, and exact arithmetic confirms it", fixed | found.case)
    if found.exhausted and find_case(given, variables).exhausted:
        return Decision(None, "its assumptions contradict each other")
    if found.exhausted:
        return Decision(True, f"proved by intervals, over all {found.exhausted:,} values of its variables")
    return Decision(None, "neither a proof nor a counterexample was found")


def fixed_by(scope: Scope, premises: Sequence[Sym]) -> tuple[dict[Sym, Sym], list[Sym]]:
    """The values that premises such as `M == 128` give, and the other premises at those values."""
    parts = [part for premise in premises for part in sympy.And.make_args(premise)]
    fixed = {p.lhs: p.rhs for p in parts if isinstance(p, sympy.Eq) and p.lhs in scope.variables and p.rhs.is_Rational}
    if not all(scope.admits(symbol, value) for symbol, value in fixed.items()):
        return {}, [sympy.false]
    return {symbol: fixed[symbol] for symbol in scope.variables if symbol in fixed}, [
        substituted(p, fixed) for p in parts
    ]


def _is_identity(goal: Sym) -> bool:
    if isinstance(goal, sympy.And):
        return all(map(_is_identity, goal.args))
    return isinstance(goal, sympy.Eq) and (goal.lhs - goal.rhs).as_numer_denom()[0].expand() == 0
