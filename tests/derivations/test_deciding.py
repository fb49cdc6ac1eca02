"""Proofs and counterexamples, against known theorems and against brute force in Python's fractions."""

import math
import random
from fractions import Fraction
from itertools import product

import pytest

from opt_model import InputError
from tests.derivations.claims import verdict_on

VARIABLES = {"x": {}, "y": {}, "z": {"least": -5}, "i": {"least": 1, "step": 1}, "j": {"least": 1, "step": 1}}


@pytest.mark.parametrize(
    "holds",
    [
        "(x + y) / 2 >= sqrt(x * y)",
        "x * y / (x + y) <= (x + y) / 4",
        "x * y / (x + y) <= (x + y) / 4 + 1",
        "x * y / (x + y) < min(x, y)",
        "x**2 - x * y + y**2 > 0",
        "z**4 - 2 * z + 2 > 0",
        "max(x, y) + min(x, y) == x + y",
        "abs(z) >= z",
        "cdiv(i, j) * j >= i",
        "i % j < j",
        "up(i, 16) - i <= 15",
        "sqrt(x + y) < sqrt(x) + sqrt(y)",
        "(x if x > y else y) == max(x, y)",
        "implies(i > j, i >= j + 1)",
    ],
)
def test_theorems_are_proved(holds):
    assert verdict_on(VARIABLES, holds=holds).verdict == "holds"


@pytest.mark.parametrize(
    "holds",
    [
        "(x + y) / 2 > sqrt(x * y)",  # only where x = y
        "x**2 >= x",  # only between 0 and 1
        "z**2 > 0",
        "i != 777777",
        "i * j != 391 or i == 1 or j == 1",
        "implies(x > y, x >= y + 1)",
        "sqrt(x) < 30",
        "z / z > z - 100 and z > -5",
    ],
)
def test_rare_failures_are_found(holds):
    finding = verdict_on(VARIABLES, holds=holds)
    assert finding.verdict == "wrong"
    case = {name: Fraction(value) for name, value in finding.case.items()}
    assert not eval(holds, {"sqrt": math.sqrt, "implies": lambda a, b: not a or b}, case)


@pytest.mark.parametrize(
    "holds",
    [
        "x**2 != 2",  # false, but at no point of any grid
        "i < 10**15",  # false beyond the search
        "i**3 + j**3 != (i + 7)**3 or i < 0",  # true, by Euler
        "1 / (x - 1)**2 > 0",  # it has no value at 1
        "sqrt(z) >= 0",
    ],
)
def test_what_is_not_proved_does_not_hold(holds, monkeypatch):
    monkeypatch.setattr("derivations.search.GRID_SECONDS", 0.1)
    assert verdict_on(VARIABLES, holds=holds).verdict == "unsettled"


def test_a_finite_range_is_proved_by_exhaustion():
    small = {"i": {"least": 1, "most": 40, "step": 1}, "j": {"least": 1, "most": 40, "step": 1}}
    finding = verdict_on(small, holds="i * i != 2 * j * j")
    assert finding.verdict == "holds"
    assert "1,600" in finding.reason


@pytest.mark.parametrize("assume", [("x > 2", "x < 1"), ("x == 1", "x == 2"), ("i == 0.5",), ("cores > 100",)])
def test_nothing_follows_from_contradictory_assumptions(assume):
    assert verdict_on(VARIABLES, holds="x + i < 0", assume=assume).verdict == "unsettled"


def test_a_missing_assumption_must_be_both_needed_and_enough():
    verdicts = [
        verdict_on(VARIABLES, holds=holds, only_if=only_if).verdict
        for holds, only_if in (("x**2 >= x", "x >= 1"), ("x**2 >= x", "x >= 1/2"), ("x**2 >= 0", "x >= 1"))
    ]
    assert verdicts == ["holds_only_if", "wrong", "holds"]


def test_existence():
    assert verdict_on(VARIABLES, exists="i * i == 49").case == {"i": 7}
    assert verdict_on(VARIABLES, exists="x + 1 / x < 2").verdict == "wrong"


def random_quantity(rng, depth):
    if depth == 0 or rng.random() < 0.2:
        return rng.choice(["x", "z", "i", "x", "z", "i", "1", "2", "3"])
    forms = ["({} + {})", "({} - {})", "({} * {})", "max({}, {})", "min({}, {})", "({} / x)"] * 2
    form = rng.choice([*forms, "floor({} / 2)", "({} if z > 1 else {})", "({} / (z - 1))"])
    return form.format(random_quantity(rng, depth - 1), random_quantity(rng, depth - 1))


def random_comparison(rng):
    return f"{random_quantity(rng, 2)} {rng.choice(['<', '<=', '>=', '>', '!=', '=='])} {random_quantity(rng, 2)}"


def failures(holds, points):
    code = compile(holds.replace("/", "* one /"), "claim", "eval")
    for x, z, i in points:
        try:
            if not eval(code, {"floor": math.floor, "one": Fraction(1), "x": x, "z": z, "i": i}):
                yield x, z, i
        except ZeroDivisionError:
            yield None


def check_random_claims(seeds):
    halves = [Fraction(n, 2) for n in range(-6, 9)]
    grid = list(product([Fraction(1, 8), *halves[7:], 40], [*halves, 40], [1, 2, 3, 5, 40]))
    variables = {"x": {}, "z": {"least": -3}, "i": {"least": 1, "step": 1}}
    verdicts = []
    for seed in seeds:
        rng = random.Random(seed)
        holds = " or ".join(random_comparison(rng) for _ in range(3))
        try:
            finding = verdict_on(variables, holds=holds)
        except InputError:
            continue
        verdicts.append(finding.verdict)
        if finding.verdict == "wrong":
            point = [Fraction(finding.case.get(name, 2)) for name in "xzi"]
            assert list(failures(holds, [point])), holds
        else:
            assert finding.verdict == "unsettled" or not any(failures(holds, grid)), holds
    return verdicts


def test_random_claims_agree_with_brute_force(monkeypatch):
    monkeypatch.setattr("derivations.search.GRID_SECONDS", 0.1)
    verdicts = check_random_claims(range(60))
    assert min(verdicts.count("holds"), verdicts.count("wrong")) >= 12
