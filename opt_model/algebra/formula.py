"""Users' formulas. The text is parsed and checked against a short grammar; Python never runs it.

`parse` gives a `Formula`, and `Formula.build` makes a value from it with the constructors of a `Target`.
`whole_term` and `condition` read a formula into this package's integer algebra.
"""

import ast
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from decimal import Decimal, InvalidOperation
from fractions import Fraction
from functools import reduce
from math import gcd, inf
from typing import Any, Generic, NamedTuple, TypeVar

from opt_model.algebra.expr import Expr, Term, span_of
from opt_model.algebra.functions import both, ceil_div, either, equal, maximum, minimum, select
from opt_model.errors import InputError, shown, unknown

MAX_LENGTH = 2000
MAX_DEPTH = 100
MAX_DIGITS = 30  # of a number, and of the power of ten that scales it
MAX_POWER = 16  # the exponents of nested powers, multiplied together
MAX_VALUE_BITS = 62  # of any value on the way to an integer result

T = TypeVar("T")

_OPERATORS: dict[type, str] = {
    **{ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.FloorDiv: "//", ast.Mod: "%", ast.Pow: "**"},
    **{ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=", ast.Eq: "==", ast.NotEq: "!="},
    **{ast.And: "and", ast.Or: "or", ast.Not: "not", ast.USub: "neg"},
}


class Function(NamedTuple):
    build: Callable[..., Any]
    least: int = 1  # arguments
    most: int = 1


@dataclass(frozen=True)
class Target(Generic[T]):
    """How the parts of a formula are built.

    `operators` has `+ - * / // % ** < <= > >= == != and or` of two operands, `neg` and `not` of one, and `if` of
    (condition, yes, no). A formula that uses one that is left out is refused.
    """

    number: Callable[[Fraction], T]
    operators: Mapping[str, Callable[..., T]]
    functions: Mapping[str, Function]


class Call(NamedTuple):
    """An operator or a function with its operands. The leaves of a tree are names and exact numbers."""

    name: str
    args: tuple["Tree", ...]
    is_function: bool = False


Tree = Call | str | Fraction


@dataclass(frozen=True)
class Formula:
    text: str
    tree: Tree
    names: tuple[str, ...]  # in order of appearance, without functions

    def build(self, target: Target[T], names: Mapping[str, T]) -> T:
        built: dict[int, T] = {}  # a chain of comparisons shares its inner operands

        def visit(tree: Tree) -> T:
            if isinstance(tree, Fraction):
                return target.number(tree)
            if isinstance(tree, str):
                if tree not in names:
                    raise unknown("name", tree, names)
                return names[tree]
            if id(tree) not in built:
                built[id(tree)] = _constructor(target, tree)(*map(visit, tree.args))
            return built[id(tree)]

        return visit(self.tree)


def _constructor(target: Target[T], call: Call) -> Callable[..., T]:
    if not call.is_function:
        if call.name not in target.operators:
            raise InputError(f"{call.name!r} cannot be used here")
        return target.operators[call.name]
    if call.name not in target.functions:
        raise unknown("function", call.name, target.functions)
    build, least, most = target.functions[call.name]
    if not least <= len(call.args) <= most:
        wanted = f"{least} argument{'s' * (least != 1)}" if least == most else f"{least} to {most} arguments"
        raise InputError(f"{call.name}() takes {wanted}, not {len(call.args)}")
    return build


def parse(source: object) -> Formula:
    """A formula from text, or from a number as TOML gives it."""
    if isinstance(source, bool) or not isinstance(source, str | int | float):
        raise InputError(f"a formula must be text or a number, not {shown(source)}")
    if not isinstance(source, str) and not abs(source) < 10**MAX_DIGITS:
        raise InputError(f"a number must be finite and within the limit of {MAX_DIGITS} digits, not {shown(source)}")
    text = " ".join(str(source).split())
    if len(text) > MAX_LENGTH:
        raise InputError(f"a formula of {len(text):,} characters is over the limit of {MAX_LENGTH:,}")
    try:
        with warnings.catch_warnings(action="ignore"):
            body = ast.parse(text, mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        cause = error.msg if isinstance(error, SyntaxError) else "it is nested too deeply or is not text"
        raise InputError(f"cannot read the formula {shown(text)}: {cause if text else 'it is empty'}") from None
    reader = _Reader(text)
    return Formula(text, reader.read(body, 0, Fraction(1)), tuple(reader.names))


class _Reader:
    """Turns Python's syntax tree into ours, and refuses whatever is not arithmetic."""

    def __init__(self, text: str) -> None:
        self.source = text.encode()
        self.names: dict[str, None] = {}

    def read(self, node: ast.expr, depth: int, power: Fraction) -> Tree:
        if depth > MAX_DEPTH:
            raise InputError(f"the formula is more than {MAX_DEPTH} operations deep; name a part of it")

        def each(*nodes: ast.expr) -> tuple[Tree, ...]:
            return tuple(self.read(inner, depth + 1, power) for inner in nodes)

        def joined(operator: str, parts: tuple[Tree, ...]) -> Tree:
            half = len(parts) // 2
            return (
                Call(operator, (joined(operator, parts[:half]), joined(operator, parts[half:]))) if half else parts[0]
            )

        match node:
            case ast.Constant(value=int() | float() as value) if not isinstance(value, bool):
                return self.number(node, value)
            case ast.Name(id=name):
                self.names[name] = None
                return name
            case ast.BinOp(op=ast.Pow()):
                exponent = self.exponent(*each(node.right))
                if power * max(abs(exponent.numerator), exponent.denominator) > MAX_POWER:
                    raise InputError(f"the power in {self.quote(node)} is over the limit of {MAX_POWER}")
                return Call("**", (self.read(node.left, depth + 1, power * max(1, abs(exponent))), exponent))
            case ast.BinOp(op=ast.BitXor()):
                raise InputError(f"write a power with **, not ^, in {self.quote(node)}")
            case ast.BinOp() if type(node.op) in _OPERATORS:
                return Call(_OPERATORS[type(node.op)], each(node.left, node.right))
            case ast.UnaryOp(op=ast.UAdd()):
                return each(node.operand)[0]
            case ast.UnaryOp() if type(node.op) in _OPERATORS:
                return Call(_OPERATORS[type(node.op)], each(node.operand))
            case ast.BoolOp():
                return joined(_OPERATORS[type(node.op)], each(*node.values))
            case ast.Compare() if all(type(op) in _OPERATORS for op in node.ops):
                sides = each(node.left, *node.comparators)
                return joined(
                    "and", tuple(Call(_OPERATORS[type(op)], sides[i : i + 2]) for i, op in enumerate(node.ops))
                )
            case ast.IfExp():
                return Call("if", each(node.test, node.body, node.orelse))
            case ast.Call(func=ast.Name(id=name), keywords=[]):
                return Call(name, each(*node.args), is_function=True)
        raise InputError(f"{self.quote(node)} is not allowed in a formula, which holds numbers, names and arithmetic")

    def number(self, node: ast.expr, value: float) -> Fraction:
        """Read from the text, so that 0.1 is exactly a tenth."""
        try:
            exact = Decimal(value if isinstance(value, int) else self.segment(node))
            if len(exact.as_tuple().digits) <= MAX_DIGITS and abs(exact.adjusted()) <= MAX_DIGITS:
                return Fraction(exact)
        except InvalidOperation:
            pass
        raise InputError(f"the number {self.quote(node)} is over the limit of {MAX_DIGITS} digits")

    def exponent(self, tree: Tree) -> Fraction:
        match tree:
            case Fraction():
                return tree
            case Call("neg", (inner,), False):
                return -self.exponent(inner)
            case Call("/", (top, Fraction() as bottom), False) if bottom:
                return self.exponent(top) / bottom
        raise InputError("an exponent must be a plain number, such as 2, -1 or (1/2)")

    def segment(self, node: ast.expr) -> str:
        return self.source[node.col_offset : node.end_col_offset].decode()

    def quote(self, node: ast.expr) -> str:
        return shown(self.segment(node))


class _Ratio(NamedTuple):
    """An exact quotient of two terms. The denominator is positive."""

    top: Term
    bottom: Term = 1


def _ratio(top: Term, bottom: Term = 1) -> _Ratio:
    if not isinstance(bottom, Expr) and bottom > 1:
        factor = top.args[1] if isinstance(top, Expr) and top.op == "mul" else top
        if isinstance(factor, int):
            common = gcd(factor, bottom)
            top, bottom = top // common, bottom // common
    if 2**MAX_VALUE_BITS <= max(map(abs, (*span_of(top), *span_of(bottom)))) < inf:  # a symbol has no range
        raise InputError(f"a value in the formula can pass 2**{MAX_VALUE_BITS}")
    return _Ratio(top, bottom)


def _aligned(a: _Ratio, b: _Ratio) -> tuple[Term, Term, Term]:
    """Both numerators over one denominator."""
    if a.bottom == b.bottom:
        return a.top, b.top, a.bottom
    return _ratio(a.top * b.bottom).top, _ratio(b.top * a.bottom).top, a.bottom * b.bottom


def _on_tops(combine: Callable[[Term, Term], Term]) -> Callable[[_Ratio, _Ratio], _Ratio]:
    def build(a: _Ratio, b: _Ratio) -> _Ratio:
        left, right, bottom = _aligned(a, b)
        return _ratio(combine(left, right), bottom)

    return build


def _test(compare: Callable[[Term, Term], Term]) -> Callable[[_Ratio, _Ratio], _Ratio]:
    return lambda a, b: _Ratio(compare(*_aligned(a, b)[:2]) * 1)


def _truth(a: _Ratio) -> Term:
    lo, hi = span_of(a.top)
    return a.top if lo >= 0 and hi <= 1 else 1 - equal(a.top, 0)


def _times(a: _Ratio, b: _Ratio) -> _Ratio:
    return _ratio(a.top * b.top, a.bottom * b.bottom)


def _divided(a: _Ratio, b: _Ratio) -> _Ratio:
    lo, hi = span_of(b.top)
    if lo <= 0 <= hi:
        raise InputError("a divisor is zero" if lo == hi else "a divisor can be zero; write it as max(1, ...)")
    sign = 1 if lo > 0 else -1
    return _times(a, _Ratio(sign * b.bottom, sign * b.top))


def _power(base: _Ratio, exponent: _Ratio) -> _Ratio:
    if exponent.bottom != 1 or not isinstance(exponent.top, int):
        raise InputError("an exponent must be a whole number here")
    product = reduce(_times, [base] * abs(exponent.top), _Ratio(1))
    return product if exponent.top >= 0 else _divided(_Ratio(1), product)


def _floor(a: _Ratio) -> _Ratio:
    return _Ratio(a.top // a.bottom)


def _ceil(a: _Ratio) -> _Ratio:
    return _Ratio(ceil_div(a.top, a.bottom))


def _down(a: _Ratio, multiple: _Ratio) -> _Ratio:
    return _times(_floor(_divided(a, multiple)), multiple)


def _next_power_of_two(a: _Ratio) -> _Ratio:
    value = _ceil(a).top
    lo, hi = (max(end - 1, 0).bit_length() for end in span_of(value))
    return _ratio(sum(((value > 2**bits) * 2**bits for bits in range(lo, hi)), 2**lo))


_minus = _on_tops(lambda a, b: a - b)
_INTEGERS = Target[_Ratio](
    number=lambda value: _ratio(value.numerator, value.denominator),
    operators={
        "+": _on_tops(lambda a, b: a + b),
        "-": _minus,
        "*": _times,
        "/": _divided,
        "//": lambda a, b: _floor(_divided(a, b)),
        "%": lambda a, b: _minus(a, _down(a, b)),
        "**": _power,
        "<": _test(lambda a, b: a < b),
        "<=": _test(lambda a, b: a <= b),
        ">": _test(lambda a, b: a > b),
        ">=": _test(lambda a, b: a >= b),
        "==": _test(equal),
        "!=": _test(lambda a, b: 1 - equal(a, b)),
        "and": lambda a, b: _Ratio(both(_truth(a), _truth(b))),
        "or": lambda a, b: _Ratio(either(_truth(a), _truth(b))),
        "not": lambda a: _Ratio(1 - _truth(a)),
        "neg": lambda a: _Ratio(-a.top, a.bottom),
        "if": lambda flag, yes, no: _on_tops(lambda a, b: select(_truth(flag), a, b))(yes, no),
    },
    functions={
        "ceil": Function(_ceil),
        "floor": Function(_floor),
        "cdiv": Function(lambda a, b: _ceil(_divided(a, b)), 2, 2),
        "up": Function(lambda a, multiple: _times(_ceil(_divided(a, multiple)), multiple), 2, 2),
        "down": Function(_down, 2, 2),
        "next_power_of_2": Function(_next_power_of_two),
        "min": Function(lambda *terms: reduce(_on_tops(minimum), terms), 2, 32),
        "max": Function(lambda *terms: reduce(_on_tops(maximum), terms), 2, 32),
    },
)


def _read(formula: Formula, names: Mapping[str, Term]) -> _Ratio:
    for name in formula.names:
        if name not in names:
            raise unknown("name", name, names)
    return formula.build(_INTEGERS, {name: _ratio(names[name]) for name in formula.names})


def whole_term(formula: Formula, names: Mapping[str, Term]) -> Term:
    """The formula's value as a term. `/` is exact, and a fraction left at the end is rounded up."""
    return _ceil(_read(formula, names)).top


def condition(formula: Formula, names: Mapping[str, Term]) -> Term:
    """The formula as a flag: 1 where its value is not zero."""
    return _truth(_read(formula, names))
