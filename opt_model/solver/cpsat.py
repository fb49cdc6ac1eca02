"""A model as CP-SAT constraints, and CP-SAT's answer to it.

The model is written as a text proto in one piece, which takes a tenth of the time of building it call by call.
"""

from collections.abc import Mapping
from math import inf
from typing import NamedTuple

from ortools.sat.python import cp_model_helper as sat  # `cp_model` wraps this, and imports pandas

from opt_model.algebra import Expr, Model, Point, Term
from opt_model.algebra.evaluate import spans_over
from opt_model.algebra.expr import reachable
from opt_model.algebra.intervals import Span
from opt_model.errors import InputError

_MAX_VALUE = 2**56  # CP-SAT's validator misses products that overflow, so nothing larger is handed to it
_ENDLESS = 2**62
_ANY_COST = (-inf, inf)

# A fixed search with propagation alone closes these models in milliseconds, where the defaults take seconds.
# It also returns the first optimum in the search order, so that equal costs always give the same plan.
_PARAMETERS = """
    num_workers: 1  search_branching: FIXED_SEARCH  linearization_level: 0  cp_model_presolve: false
    cp_model_probing_level: 0  symmetry_level: 0  catch_sigint_signal: false  use_sat_inprocessing: false
    new_linear_propagation: false  minimization_algorithm: NONE  binary_minimization_algorithm: NO_BINARY_MINIMIZATION
    subsumption_during_conflict_analysis: false
"""


class Answer(NamedTuple):
    point: Point | None
    complete: bool  # CP-SAT's word that the point is the best, or that there is none


class _Linear(NamedTuple):
    coefficients: dict[int, int]  # by variable number
    offset: int

    def plus(self, other: "_Linear", factor: int = 1) -> "_Linear":
        merged = dict(self.coefficients)
        for variable, coefficient in other.coefficients.items():
            merged[variable] = merged.get(variable, 0) + factor * coefficient
        return _Linear({v: c for v, c in merged.items() if c}, self.offset + factor * other.offset)

    def terms(self) -> str:
        return f"vars:{list(self.coefficients)} coeffs:{list(self.coefficients.values())}"

    def __str__(self) -> str:
        return f"{{{self.terms()} offset:{self.offset}}}"


_ZERO, _ONE = _Linear({}, 0), _Linear({}, 1)


class _Translation:
    """Sums stay linear expressions, and a node that is constant on these domains needs no variable."""

    def __init__(self, model: Model, domains: Mapping[str, Span], costs: tuple[float, float]) -> None:
        self.lines: list[str] = []
        self._variables = 0
        self._forms: dict[Term, _Linear] = {}
        leaves = [variable.leaf for variable in model.variables]
        flags = [constraint.holds for constraint in model.constraints]
        nodes = reachable([*leaves, model.cost, *flags])
        self._spans = spans_over(nodes, domains)
        if any(lo < hi and max(-lo, hi) > _MAX_VALUE for lo, hi in self._spans.values()):
            raise OverflowError
        for leaf in leaves:
            self._forms[leaf] = self._variable(self._spans[leaf], leaf.name)
        for node in self._needed(nodes, [model.cost, *flags]):
            self._forms[node] = self._translate(node)
        for flag in flags:
            self._bound(self._form(flag), 1, 1)
        cost = self._form(model.cost)
        if costs != _ANY_COST:
            self._bound(cost, int(max(costs[0], -_ENDLESS)), int(min(costs[1], _ENDLESS)))
        if cost.coefficients:
            self.lines.append(f"objective{{{cost.terms()} offset:{cost.offset}}}")
        for number, variable in enumerate(model.variables):
            half = "UPPER" if variable.large_first else "LOWER"
            self.lines.append(f"search_strategy{{variables:{number} domain_reduction_strategy:SELECT_{half}_HALF}}")

    def _needed(self, nodes: list[Expr], roots: list[Term]) -> list[Expr]:
        wanted, needed = set(roots), []
        for node in reversed(nodes):
            lo, hi = self._spans[node]
            if node in wanted and node.args and lo < hi:
                needed.append(node)
                wanted.update(self._deciding(node))
        return needed[::-1]

    def _deciding(self, node: Expr) -> tuple[Term, ...]:
        """The operands that matter. Where these domains settle a min, max or select, that is a single one."""
        if node.op in ("min", "max"):
            a, b = node.args
            for low, high in ((a, b), (b, a)):
                if self._span(low)[1] <= self._span(high)[0]:
                    return (low,) if node.op == "min" else (high,)
        elif node.op == "select" and (flag := self._span(node.args[0]))[0] == flag[1]:
            return (node.args[1 if flag[0] else 2],)
        return node.args

    def _translate(self, node: Expr) -> _Linear:
        operands = self._deciding(node)
        if len(operands) == 1:
            return self._form(operands[0])
        if node.op == "lookup":
            return self._lookup(node)
        op, (a, b, *rest) = node.op, map(self._form, operands)
        if op in ("add", "sub"):
            return a.plus(b, 1 if op == "add" else -1)
        if op == "mul" and not (a.coefficients and b.coefficients):
            return _ZERO.plus(a, b.offset) if a.coefficients else _ZERO.plus(b, a.offset)
        result = self._variable(self._spans[node])
        if op == "mul":
            self._relate("int_prod", result, self._affine(operands[0]), self._affine(operands[1]))
        elif op == "max":
            self._relate("lin_max", result, a, b)
        elif op == "min":
            self._relate("lin_max", *(_ZERO.plus(form, -1) for form in (result, a, b)))
        elif op == "le":
            (literal,) = result.coefficients
            self._bound(a.plus(b, -1), -_ENDLESS, 0, literal)
            self._bound(a.plus(b, -1), 1, _ENDLESS, ~literal)
        elif op == "select":
            (literal,) = self._alone(a, (0, 1)).coefficients
            self._bound(result.plus(b, -1), 0, 0, literal)
            self._bound(result.plus(rest[0], -1), 0, 0, ~literal)
        else:
            self._divide(node, result)
        return result

    def _lookup(self, node: Expr) -> _Linear:
        (lo, hi), result = self._span(node.args[0]), self._variable(self._spans[node])
        index = self._affine(node.args[0]).plus(_ONE, -lo)
        entries = " ".join(f"exprs{{offset:{entry}}}" for entry in node.args[1 + lo : 2 + hi])
        self.lines.append(f"constraints{{element{{linear_index{index} linear_target{result} {entries}}}}}")
        return result

    def _divide(self, node: Expr, result: _Linear) -> None:
        a, b = node.args
        dividend, divisor, (lo, hi) = self._affine(a), self._affine(b), self._spans[node]
        up = int(node.op == "ceil_div")  # ceil(a / b) = floor((a - 1) / b) + 1
        dividend, result = dividend.plus(_ONE, -up), result.plus(_ONE, -up)
        if divisor.coefficients and self._span(a)[0] >= up:
            self._relate("int_div", result, dividend, divisor)
            return
        # CP-SAT's division truncates towards zero, so the general case is stated through its remainder.
        if divisor.coefficients:
            reach = (max(-lo, hi) + 1) * self._span(b)[1]
            product = self._variable((-reach, reach))
            self._relate("int_prod", product, result, divisor)
        else:
            product = _ZERO.plus(result, divisor.offset)
        remainder = dividend.plus(product, -1)
        self._bound(remainder, 0, _ENDLESS)
        self._bound(remainder.plus(divisor, -1), -_ENDLESS, -1)

    def _span(self, term: Term) -> Span:
        return self._spans[term] if isinstance(term, Expr) else (term, term)

    def _form(self, term: Term) -> _Linear:
        lo, hi = self._span(term)
        form = _Linear({}, int(lo)) if lo == hi else self._forms[term]
        if abs(form.offset) > _ENDLESS // 4:
            raise OverflowError
        return form

    def _affine(self, term: Term) -> _Linear:
        """Products and quotients take at most one variable in each operand."""
        if len(self._form(term).coefficients) > 1:
            self._forms[term] = self._alone(self._forms[term], self._span(term))
        return self._form(term)

    def _alone(self, form: _Linear, span: Span) -> _Linear:
        variable = self._variable(span)
        self._bound(variable.plus(form, -1), 0, 0)
        return variable

    def _variable(self, span: Span, name: str = "") -> _Linear:
        label = f' name:"{name}"' if name.isidentifier() else ""
        self.lines.append(f"variables{{domain:[{span[0]},{span[1]}]{label}}}")
        self._variables += 1
        return _Linear({self._variables - 1: 1}, 0)

    def _bound(self, form: _Linear, lo: int, hi: int, only_if: int | None = None) -> None:
        if form.coefficients or not lo <= form.offset <= hi:
            condition = "" if only_if is None else f"enforcement_literal:{only_if} "
            domain = f"[{lo - form.offset},{hi - form.offset}]"
            self.lines.append(f"constraints{{{condition}linear{{{form.terms()} domain:{domain}}}}}")

    def _relate(self, kind: str, target: _Linear, a: _Linear, b: _Linear) -> None:
        self.lines.append(f"constraints{{{kind}{{target{target} exprs{a} exprs{b}}}}}")


def model_text(model: Model) -> str:
    """The whole model as a `CpModelProto` in text format."""
    try:
        return "\n".join(_Translation(model, {}, _ANY_COST).lines) + "\n"
    except OverflowError:
        raise InputError("this problem's values are too large for a CP-SAT model over its whole domain") from None


def minimise(
    model: Model,
    domains: Mapping[str, Span] | None = None,
    costs: tuple[float, float] = _ANY_COST,
    seconds: float = inf,
    conflicts: int = _ENDLESS,
) -> Answer:
    """CP-SAT's best point within `domains`, among those in the range of `costs`. Its word is not a proof."""
    try:
        text = " ".join(_Translation(model, domains or {}, costs).lines)
    except OverflowError:
        return Answer(None, complete=False)
    problem, parameters, solver = sat.CpModelProto(), sat.SatParameters(), sat.SolveWrapper()
    if not problem.parse_text_format(text):
        return Answer(None, complete=False)
    parameters.parse_text_format(_PARAMETERS)
    parameters.max_time_in_seconds, parameters.max_number_of_conflicts = seconds, conflicts
    solver.set_parameters(parameters)
    response = solver.solve(problem)  # type: ignore[no-untyped-call]
    if (status := response.status) not in (sat.OPTIMAL, sat.FEASIBLE):
        return Answer(None, complete=status == sat.INFEASIBLE)
    values = response.solution
    point = {variable.leaf.name: values[number] for number, variable in enumerate(model.variables)}
    return Answer(point, complete=status == sat.OPTIMAL)
