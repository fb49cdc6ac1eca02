"""Each interval rule gives exactly the range of its operation, and each guard of the checker holds alone."""

import itertools
import json

import msgspec
import pytest

from opt_model import Matmul, solve
from opt_model.algebra.intervals import RULES
from opt_model.proof import checker, schema
from opt_model.proof.checker import Rejected, check
from opt_model.verifying import verify_text

SIGNED = [(-7, -2), (-3, 5), (-5, 3), (0, 4), (2, 9), (3, 3)]
DIVISORS, FLAGS = [(1, 4), (2, 3), (3, 3)], [(0, 1), (0, 0), (1, 1)]
TABLE = [4, -2, 9, 0]
OPERATIONS = {
    "add": (lambda a, b: a + b, SIGNED, SIGNED),
    "sub": (lambda a, b: a - b, SIGNED, SIGNED),
    "mul": (lambda a, b: a * b, SIGNED, SIGNED),
    "floor_div": (lambda a, b: a // b, SIGNED, DIVISORS),
    "ceil_div": (lambda a, b: -(-a // b), SIGNED, DIVISORS),
    "min": (min, SIGNED, SIGNED),
    "max": (max, SIGNED, SIGNED),
    "le": (lambda a, b: int(a <= b), SIGNED, SIGNED),
    "select": (lambda flag, yes, no: yes if flag else no, FLAGS, SIGNED, SIGNED),
    "lookup": (lambda i, *table: table[i], [(0, 3), (0, 1), (1, 2), (2, 3), (1, 1)], *([(v, v)] for v in TABLE)),
}


def boxes_of(op):
    """Each choice of the operands' ranges, with the least and the greatest result."""
    function, *choices = OPERATIONS[op]
    for box in itertools.product(*choices):
        values = [function(*point) for point in itertools.product(*(range(lo, hi + 1) for lo, hi in box))]
        yield box, min(values), max(values)


def model(variables, nodes, cost, constraints=(), fields=None):
    named = [(f"v{i}", lo, hi) for i, (lo, hi) in enumerate(variables)]
    constraints = [schema.Constraint("rule", node) for node in constraints]
    return schema.StoredModel("tiny", named, nodes, constraints, cost, fields or {})


def certificate(branches, cycles, values, plan=None, branch=0):
    point = None if values is None else {f"v{i}": value for i, value in enumerate(values)}
    branches = [schema.Branch(*each) for each in branches]
    return schema.Certificate(1, "", {}, {}, {}, None, "", cycles, plan or {}, branch, point, branches)


def proves_at_least(bound, rival, tree="."):
    """Whether the checker accepts that `rival` costs no less than a plan of cost `bound` in another branch."""
    try:
        return check(certificate([(model([(0, 0)], [["const", bound]], 1), "."), (rival, tree)], bound, [0])) > 0
    except Rejected as reason:
        assert "better plan" in str(reason)
        return False


@pytest.mark.parametrize("op", OPERATIONS)
def test_the_provers_rule_is_the_exact_range(op):
    for box, least, most in boxes_of(op):
        assert RULES[op](*box) == (least, most), box


@pytest.mark.parametrize("op", OPERATIONS)
def test_the_checkers_rule_is_the_exact_range(op):
    for box, least, most in boxes_of(op):
        result, variables = len(box), box[:1] if op == "lookup" else box
        nodes = [["const", entry] for entry, _ in box[len(variables) :]]
        nodes += [[op, *range(result)], ["const", 0], ["sub", result + 1, result]]
        for cost, bound in ((result, least), (result + 2, -most)):
            assert proves_at_least(bound, model(variables, nodes, cost)), box
            assert not proves_at_least(bound + 1, model(variables, nodes, cost)), box


@pytest.mark.parametrize("op", ["mul", "floor_div", "ceil_div"])
def test_the_checkers_signed_rule_is_exact_on_a_leaf_without_negative_values_too(op):
    for box, least, most in boxes_of(op):
        assert checker._apply(op, list(box), True, checker._INTEGERS) == (least, most), box


@pytest.mark.parametrize(
    ("op", "operands", "error"),
    [
        ("floor_div", [(1, 9), (-1, 3)], ZeroDivisionError),
        ("lookup", [(-1, 1), (5, 5), (6, 6)], IndexError),
        ("lookup", [(0, 2), (5, 5), (6, 6)], IndexError),
    ],
)
def test_a_range_that_reaches_past_what_an_operation_allows_is_refused(op, operands, error):
    with pytest.raises(error):
        RULES[op](*operands)


@pytest.mark.parametrize("tree", [".", "a.."])
def test_a_table_of_fixed_variables_never_crashes_the_checker(tree):
    rival = model([(0, 1), (4, 4), (7, 7)], [["lookup", 0, 1, 2]], 3)
    with pytest.raises(Rejected):
        check(certificate([(model([(0, 0)], [["const", 5]], 1), "."), (rival, tree)], 5, [0]))


def test_a_bad_leaf_is_found_wherever_it_falls_in_a_batch(monkeypatch):
    monkeypatch.setattr(checker, "_CELLS", 12)  # three leaves at a time
    for cheap in range(8):
        nodes = [["const", cheap], ["sub", 0, 1], ["mul", 2, 2]]
        rival, tree = model([(0, 7)], nodes, 3), "a" * 7 + "." * 8
        assert proves_at_least(0, rival, tree) and not proves_at_least(1, rival, tree)


@pytest.mark.parametrize("missing", ["point", "plan", "branch"])
def test_a_cost_needs_its_point_its_plan_and_its_branch(missing):
    whole = certificate([(model([(1, 4)], [], 0), ".")], 1, [1])
    assert check(whole) == 1
    with pytest.raises(Rejected, match="missing"):
        check(msgspec.structs.replace(whole, **{missing: None}))


def test_a_plan_cannot_leave_out_a_field_whose_label_does_not_exist():
    labelled = model([(1, 4)], [], 0, fields={"branch": schema.PlanField(0, ["only"])})
    with pytest.raises(Rejected, match="branch"):
        check(certificate([(labelled, ".")], 1, [1]))


def test_a_certificate_that_leaves_out_a_rival_branch_fails():
    record = json.loads(solve(Matmul(64, 64, 64), fix={"base_m": 16}).certificate())
    winner = record["branches"].pop(record["branch"])
    assert record["branches"]
    verdict = verify_text(json.dumps(record | {"branches": [winner], "branch": 0}))
    assert verdict.proof_holds and not verdict and "other branches" in verdict.message
