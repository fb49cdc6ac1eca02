import math
import operator
import random
from fractions import Fraction

import pytest

from opt_model import InputError
from opt_model.algebra import Graph, evaluate
from opt_model.algebra.formula import Function, Target, condition, parse, whole_term

BINARY = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv, "//": operator.floordiv}
BINARY |= {
    "%": operator.mod,
    "<": operator.lt,
    "<=": operator.le,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
}
CALLS = {"min": min, "max": max, "up": lambda a, b: math.ceil(a / b) * b, "cdiv": lambda a, b: math.ceil(a / b)}


def random_formula(rng, point, depth):
    """Its text, and its value in Python's fractions."""
    if depth == 0 or rng.random() < 0.15:
        text = rng.choice([*point, *point, "3", "16", "0.1", "2.5"])
        return text, Fraction(point.get(text, text))
    (a, x), (b, y), (c, z) = (random_formula(rng, point, depth - 1) for _ in range(3))
    kind = rng.choice([*BINARY, *CALLS, "if", "floor", "neg", "square", "not", "and"])
    if kind in BINARY:
        return f"({a} {kind} {b})", Fraction(BINARY[kind](x, y))
    if kind in CALLS:
        return f"{kind}({a}, {b})", Fraction(CALLS[kind](x, y))
    text, value = {
        "if": (f"({a} if {b} else {c})", x if y else z),
        "floor": (f"floor({a})", math.floor(x)),
        "neg": (f"(-{a})", -x),
        "square": (f"({a} ** 2)", x**2),
        "not": (f"(not {a})", not x),
        "and": (f"({a} < {b} < {c} or {b} and {c})", x < y < z or bool(y and z)),
    }[kind]
    return text, Fraction(value)


def test_the_integer_reading_is_exact_until_it_rounds_up_at_the_end():
    rng, compared = random.Random(0), 0
    for _ in range(1500):
        point, graph = {"x": rng.randint(1, 40), "y": rng.randint(-9, 9)}, Graph()
        leaves = {"x": graph.leaf("x", (1, 40)), "y": graph.leaf("y", (-9, 9))}
        try:
            text, value = random_formula(rng, point, 3)
            terms = [read(parse(text), names) for names in (point, leaves) for read in (whole_term, condition)]
        except (ZeroDivisionError, InputError):  # a divisor that is zero, or could be
            continue
        compared += 1
        assert evaluate(terms, point) == [math.ceil(value), value != 0] * 2, text
    assert compared > 600


def test_next_power_of_2():
    leaf = Graph().leaf("x", (0, 70))
    term = whole_term(parse("next_power_of_2(x)"), {"x": leaf})
    assert [evaluate([term], {"x": x})[0] for x in (0, 1, 2, 3, 32, 33, 70)] == [1, 1, 2, 4, 32, 64, 128]


def test_another_target_gets_exact_decimals_and_only_its_own_functions():
    target = Target(lambda value: value, BINARY | {"**": operator.pow}, {"half": Function(lambda a: a / 2)})
    assert parse("half(0.1 + 2e-1) * k ** -1").build(target, {"k": Fraction(3)}) == Fraction(1, 20)
    assert parse(0.1).build(target, {}) == Fraction(1, 10)
    assert parse("b + half(a) * b").names == ("b", "a")
    with pytest.raises(InputError, match="'not' cannot be used here"):
        parse("not 1").build(target, {})


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "it is empty"),
        ("2 M", "cannot read the formula"),
        ("x\0", "cannot read the formula"),
        ("x.real", "not allowed"),
        ("[x][0]", "not allowed"),
        ("'x' * 3", "not allowed"),
        ("(lambda: 1)()", "not allowed"),
        ("max(*x)", "not allowed"),
        ("max(x, key=x)", "not allowed"),
        ("x in x", "not allowed"),
        ("1j", "not allowed"),
        ("print(x)", "unknown function 'print'"),
        ("celi(x)", "did you mean 'ceil'"),
        ("up(x)", "takes 2 arguments"),
        ("X", "did you mean 'x'"),
        ("x ^ 2", r"with \*\*"),
        ("2 ** x", "plain number"),
        ("x ** 0.5", "whole number"),
        ("9 ** 9 ** 9", "plain number"),
        ("(x ** 5) ** 5", "limit of 16"),
        ("x ** 16", r"can pass 2\*\*62"),
        ("1e999999999", "limit of 30 digits"),
        ("9" * 31, "limit of 30 digits"),
        ("x" + "+x" * 200, "100 operations deep"),
        ("-" * 1900 + "x", "deep"),
        ("(" * 900 + "x" + ")" * 900, "cannot read the formula"),
        ("x" * 2001, "limit of 2,000"),
        ("1 / 0", "divisor is zero"),
        ("1 / (x - 1)", "divisor can be zero"),
        (True, "text or a number"),
        ([1], "text or a number"),
        (float("inf"), "finite"),
        (10**400, "limit of 30 digits"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_refusals_name_the_cause(text, cause):
    with pytest.raises(InputError, match=cause):
        whole_term(parse(text), {"x": Graph().leaf("x", (1, 512))})


def test_random_text_gives_a_term_or_an_input_error():
    rng, read = random.Random(1), 0
    pieces = "x x x 1 0 7.5 1e9 + - * / // % ** ( ) , < == if else and not min up ceil . [ ] : = # 行 \\ '"
    for _ in range(4000):
        text = rng.choice(["", " "]).join(rng.choices(pieces.split(), k=rng.randint(1, 7)))
        try:
            whole_term(parse(text), {"x": Graph().leaf("x", (0, 9))})
            read += 1
        except InputError as error:
            assert "\n" not in str(error)
    assert read > 50
