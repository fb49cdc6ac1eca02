"""Every reader of the algebra against plain Python."""

import itertools
import random
from fractions import Fraction

import numpy as np
import pytest

from opt_model.algebra import Graph, Model, evaluate, over, padding, share_of
from opt_model.algebra.boxes import LOWER, UPPER, BoxProgram
from opt_model.algebra.evaluate import spans_over
from opt_model.algebra.expr import reachable
from tests.algebra.random_models import RandomModel


@pytest.mark.parametrize("seed", range(40))
def test_exact_and_array_evaluation_match_plain_python(seed):
    case = RandomModel(seed)
    points = list(case.points())
    expected = np.array([case.values_at(point) for point in points])
    arrays = evaluate(case.terms, dict(zip("xyz", np.array(points).T, strict=True)))
    assert (expected == np.array(np.broadcast_arrays(*arrays)).T).all()
    assert evaluate(case.terms, dict(zip("xyz", points[seed % len(points)], strict=True))) == list(
        expected[seed % len(points)]
    )


@pytest.mark.parametrize("scale", [1, 2**70])
@pytest.mark.parametrize("seed", range(60))
def test_intervals_hold_every_value_and_are_exact_at_a_point(seed, scale):
    case, rng = RandomModel(seed, scale), random.Random(seed)
    leaves = [variable.leaf for variable in case.model.variables]
    boxes = [[sorted(rng.choices(values, k=2)) for values in case.ranges.values()] for _ in range(6)]
    boxes.append([[lo, lo] for lo, _ in boxes[0]])
    program = BoxProgram(leaves, [(term, end) for term in case.terms for end in (LOWER, UPPER)])
    ends = program(np.array([[lo for lo, _ in box] + [hi for _, hi in box] for box in boxes]))
    for row, box in enumerate(boxes):
        values = [case.values_at(point) for point in itertools.product(*(range(lo, hi + 1) for lo, hi in box))]
        spans = spans_over(reachable(case.terms), dict(zip("xyz", map(tuple, box), strict=True)))
        for i, (term, taken) in enumerate(zip(case.terms, zip(*values, strict=True), strict=True)):
            lo, hi = ends[2 * i][row], ends[2 * i + 1][row]
            assert (lo, hi) == spans.get(term, (term, term))
            assert lo <= min(taken) and max(taken) <= hi
            assert len(values) > 1 or lo == hi


def test_equal_subexpressions_are_one_node_and_constants_fold():
    x = Graph().leaf("x", (1, 9))
    assert x * 3 + 1 is x * 3 + 1
    assert (x * 16) // 16 is x
    assert (x <= 9) == 1
    assert x - x == 0


def test_a_flag_cannot_be_used_as_a_python_condition():
    with pytest.raises(TypeError, match="no truth value"):
        bool(Graph().leaf("x", (1, 9)) <= 4)


def test_a_divisor_that_can_be_zero_is_refused():
    with pytest.raises(ZeroDivisionError):
        10 // Graph().leaf("x", (0, 9))


@pytest.mark.parametrize("rate", [0.013, 1, 30.38, 97.5, 972.16, 2880])
def test_a_fractional_rate_never_overstates_speed_and_is_close(rate):
    exact = 10**9 / Fraction(rate)
    assert exact <= over(10**9, rate) <= exact * (1 + Fraction(1, 500))
    assert share_of(10**9, 1 / rate) == pytest.approx(float(exact), rel=1 / 500)


def test_padding_is_the_distance_to_the_next_multiple():
    assert [padding(value, 128) for value in (1, 127, 128, 129)] == [127, 1, 0, 127]


@pytest.mark.parametrize(("pin", "broken"), [(32, None), (24, "m_alignment"), (16, "m_range"), (96, "m_range")])
def test_a_pin_outside_a_decisions_values_fails_a_named_constraint(pin, broken):
    model = Model("one side", {"m": pin})
    assert model.decide("m", 32, 64, step=16) == pin
    assert [constraint.name for constraint in model.constraints] == [broken] * bool(broken)
