"""The formula language of claims files, built as SymPy expressions. SymPy is never given a user's text."""

from collections.abc import Callable
from fractions import Fraction
from typing import Any, TypeAlias

import sympy

from opt_model.algebra.formula import Function
from opt_model.errors import InputError

Sym: TypeAlias = Any  # a SymPy expression or condition

MAX_NUMBER_BITS = 1024
MAX_DEGREE = 64
MAX_NODES = 5000


class Root(sympy.Function):  # type: ignore[misc]
    """`Root(x, q)` is the q-th root. SymPy's own would be split over products, which hides them from the prover."""

    @classmethod
    def eval(cls, radicand: Sym, degree: Sym) -> Sym:
        if radicand.is_number:
            return sympy.nan if radicand.is_negative else radicand ** (1 / degree)
        return None

    def _eval_power(self, power: Sym) -> Sym:
        radicand, degree = self.args
        return radicand ** (power / degree) if radicand.is_positive and (power / degree).is_Integer else None

    def _eval_is_positive(self) -> bool | None:
        return True if self.args[0].is_positive else None


def as_root(expr: Sym) -> tuple[Sym, int, int] | None:
    """The radicand, degree and power, if `expr` is a power of a root."""
    if isinstance(expr, Root):
        return expr.args[0], int(expr.args[1]), 1
    if isinstance(expr, sympy.Pow) and expr.exp.is_Rational and not expr.exp.is_Integer:
        return expr.base, expr.exp.q, expr.exp.p
    return None


def opaque_parts(expr: Sym) -> list[Sym]:
    """What is not arithmetic in `expr`, in an order that is the same on every run."""
    return sorted(expr.atoms(sympy.Function, sympy.Max, sympy.Min), key=sympy.default_sort_key)


def is_condition(expr: Sym) -> bool:
    return not isinstance(expr, sympy.Expr)


def is_undefined(expr: Sym) -> bool:
    return bool(expr.has(sympy.nan, sympy.zoo, sympy.oo, -sympy.oo, sympy.I))


def exact(value: float | Fraction) -> Sym:
    """A number as it was written: 0.1 is a tenth."""
    ratio = Fraction(str(value))
    return sympy.Rational(ratio.numerator, ratio.denominator)


def substituted(expr: Sym, values: dict[Sym, Sym]) -> Sym:
    """`expr` at `values`; NaN where it has no value."""
    try:
        result = sympy.S(expr.xreplace(values))
    except (TypeError, ValueError, ZeroDivisionError):  # SymPy refuses to compare NaN
        return sympy.nan
    return sympy.nan if is_undefined(result) else result


def bounded(expr: Sym) -> Sym:
    """`expr`, unless it has no value or is too large to work with. Chains of definitions can double at each link."""
    for count, node in enumerate(sympy.preorder_traversal(expr)):
        if count > MAX_NODES:
            raise InputError(f"written out in full, it is over the limit of {MAX_NODES:,} terms")
        if node.is_Rational and max(abs(node.p), node.q).bit_length() > MAX_NUMBER_BITS:
            raise InputError(f"it has a number over the limit of {MAX_NUMBER_BITS} bits")
        if node.is_Pow and node.exp.is_Rational and max(abs(node.exp.p), node.exp.q) > MAX_DEGREE:
            raise InputError(f"it has a power over the limit of {MAX_DEGREE}")
    if is_undefined(expr):
        raise InputError("it divides by zero or takes the root of a negative number")
    return expr


def on_numbers(build: Callable[..., Sym]) -> Callable[..., Sym]:
    def checked(*args: Sym) -> Sym:
        if any(map(is_condition, args)):
            raise InputError("a comparison stands where a number is needed")
        return bounded(build(*args))

    return checked


def _on_conditions(build: Callable[..., Sym]) -> Callable[..., Sym]:
    def checked(*args: Sym) -> Sym:
        if not all(map(is_condition, args)):
            raise InputError("a number stands where a comparison is needed")
        return bounded(build(*args))

    return checked


def _compare(relation: Any) -> Callable[..., Sym]:
    return on_numbers(lambda a, b: relation(a, b, evaluate=bool(a.is_number and b.is_number)))


def _choose(flag: Sym, yes: Sym, no: Sym) -> Sym:
    _on_conditions(lambda test: test)(flag)
    if is_condition(yes) and is_condition(no):
        return bounded((flag & yes) | (~flag & no))
    return on_numbers(lambda a, b: sympy.Piecewise((a, flag), (b, True)))(yes, no)


OPERATORS: dict[str, Callable[..., Sym]] = {
    "+": on_numbers(lambda a, b: a + b),
    "-": on_numbers(lambda a, b: a - b),
    "*": on_numbers(lambda a, b: a * b),
    "/": on_numbers(lambda a, b: a / b),
    "//": on_numbers(lambda a, b: sympy.floor(a / b)),
    "%": on_numbers(lambda a, b: a - b * sympy.floor(a / b)),
    "**": on_numbers(lambda a, power: (a if power.q == 1 else Root(a, power.q)) ** power.p),
    "neg": on_numbers(lambda a: -a),
    "<": _compare(sympy.Lt),
    "<=": _compare(sympy.Le),
    ">": _compare(sympy.Gt),
    ">=": _compare(sympy.Ge),
    "==": _compare(sympy.Eq),
    "!=": _compare(sympy.Ne),
    "and": _on_conditions(sympy.And),
    "or": _on_conditions(sympy.Or),
    "not": _on_conditions(sympy.Not),
    "if": _choose,
}


def _at(expr: Sym, *pairs: Sym) -> Sym:
    names, values = pairs[::2], pairs[1::2]
    if len(names) != len(values) or not all(name.is_Symbol for name in names) or any(map(is_condition, values)):
        raise InputError("at() takes a formula, then pairs of a variable or chip parameter and its value")
    for name, value in zip(names, values, strict=True):
        # The formula was simplified with what is known of the variable, so the value must keep to that.
        for fact in ("integer", "positive", "nonnegative"):
            if getattr(name, f"is_{fact}") and not getattr(value, f"is_{fact}"):
                raise InputError(f"{name} is {fact}, but at() gives it a value that may not be")
    return bounded(substituted(expr, dict(zip(names, values, strict=True))))


def solution(equation: Sym, unknown: Sym) -> Sym:
    """The one value of `unknown` that balances `equation`."""
    if not isinstance(equation, sympy.Eq) or not unknown.is_Symbol:
        raise InputError("solve() takes an equation and a variable, as in solve(cube == load, M)")
    gap = equation.lhs - equation.rhs
    masks = {part: sympy.Dummy(real=True) for part in opaque_parts(gap)}
    if any(part.has(unknown) for part in masks):
        raise InputError(f"cannot solve for {unknown} inside min, max, a root, a rounding or an if")
    real = sympy.Dummy(positive=True) if unknown.is_positive else sympy.Dummy(real=True)
    top, _ = sympy.fraction(sympy.factor(gap.xreplace(masks | {unknown: real})))
    factors = [factor.as_base_exp()[0] for factor in sympy.Mul.make_args(top) if factor.has(real)]
    if any(sympy.degree(factor, real) > 2 for factor in factors):
        raise InputError(f"cannot solve an equation of a degree above 2 in {unknown}")
    roots = [root for factor in factors for root in sympy.solve(factor, real, simplify=False)]
    if len(roots) != 1:
        raise InputError(f"the equation has {len(roots)} solutions for {unknown}, and solve() needs exactly one")
    root, square = sympy.factor(roots[0]), sympy.factor(roots[0] ** 2)
    if root.is_positive and any(map(as_root, root.atoms(sympy.Pow))) and not any(map(as_root, square.atoms(sympy.Pow))):
        root = Root(square, 2)
    return bounded(root.xreplace({mask: part for part, mask in masks.items()}))


FUNCTIONS: dict[str, Function] = {
    "abs": Function(on_numbers(lambda a: sympy.Max(a, -a))),
    "at": Function(_at, 3, 33),
    "cdiv": Function(on_numbers(lambda a, b: sympy.ceiling(a / b)), 2, 2),
    "ceil": Function(on_numbers(sympy.ceiling)),
    "down": Function(on_numbers(lambda a, multiple: sympy.floor(a / multiple) * multiple), 2, 2),
    "floor": Function(on_numbers(sympy.floor)),
    "implies": Function(_on_conditions(lambda premise, consequence: ~premise | consequence), 2, 2),
    "max": Function(on_numbers(sympy.Max), 2, 32),
    "min": Function(on_numbers(sympy.Min), 2, 32),
    "sqrt": Function(on_numbers(lambda a: Root(a, 2))),
    "up": Function(on_numbers(lambda a, multiple: sympy.ceiling(a / multiple) * multiple), 2, 2),
}
