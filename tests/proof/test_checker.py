"""The checker on its own: it accepts true proofs, and nothing false, on models that use every operation."""

import random
import subprocess
import sys

import msgspec
import pytest

from opt_model.errors import InputError
from opt_model.proof import schema
from opt_model.proof.certificate import stored, tree_letters
from opt_model.proof.checker import Rejected, check
from opt_model.proof.prover import Prover
from tests.algebra.random_models import RandomModel


def claim(model, tree, cycles, point, plan=None):
    branch = schema.Branch(model, tree)
    return schema.Certificate(1, "", {}, {}, {}, None, "", cycles, plan or point, point and 0, point, [branch])


def full_tree(case):
    """Halves every box down to single points, with no help from the prover."""
    letters, level = [], [[(values[0], values[-1]) for values in case.ranges.values()]]
    while level:
        following = []
        for box in level:
            i = next((i for i, (lo, hi) in enumerate(box) if lo < hi), None)
            letters.append("." if i is None else "abc"[i])
            if i is not None:
                lo, hi = box[i]
                halves = (lo, (lo + hi) // 2), ((lo + hi) // 2 + 1, hi)
                following += [[*box[:i], half, *box[i + 1 :]] for half in halves]
        level = following
    return "".join(letters)


@pytest.mark.parametrize("scale", [1, 2**70])
@pytest.mark.parametrize("seed", range(100))
def test_true_claims_pass_and_false_ones_fail_under_any_tree(seed, scale):
    case = RandomModel(seed, scale)
    cost, point = case.best()
    model, prover = stored(case.model), Prover([case.model])
    prover.close()
    trees = [full_tree(case), tree_letters(prover.trees[0], prover.cutoff)]
    for tree in trees:
        assert check(claim(model, tree, cost, point)) == tree.count(".")
    if cost is None:
        return
    points = [dict(zip("xyz", values, strict=True)) for values in case.points()]
    worse = [(c, other) for other in points if (c := case.model.cost_at(other)) is not None and c > cost]
    runner_up = sorted(worse, key=lambda entry: entry[0])[:1]
    for false_cost, false_point in [(None, None), *runner_up]:
        for tree in [*trees, ".", "a..", "ab...", "c.b..", "abc...."]:
            with pytest.raises(Rejected):
                check(claim(model, tree, false_cost, false_point))


def tiny(nodes, cost=1, variables=(("x", 1, 4),), constraints=()):
    fields = {"x": schema.PlanField(0, [])}
    return schema.StoredModel("tiny", list(variables), nodes, list(constraints), cost, fields)


@pytest.mark.parametrize("seed", range(20))
def test_each_rule_is_sound_on_signed_ranges(seed):
    """The root alone must never prove a cost that some point beats, whichever end of a range that takes."""
    rng = random.Random(seed)
    exact = {
        "add": lambda a, b: a + b,
        "sub": lambda a, b: a - b,
        "mul": lambda a, b: a * b,
        "floor_div": lambda a, b: a // b,
        "ceil_div": lambda a, b: -(-a // b),
        "min": min,
        "max": max,
        "le": lambda a, b: int(a <= b),
    }
    for op, function in exact.items():
        xs = range(lo := rng.randint(-9, 5), lo + rng.randint(2, 9))
        ys = range(lo := rng.randint(1 if "div" in op else -9, 5), lo + rng.randint(2, 6))
        variables = [("x", xs[0], xs[-1]), ("y", ys[0], ys[-1])]
        for sign in (1, -1):
            model = tiny([[op, 0, 1], ["const", sign], ["mul", 2, 3]], 4, variables)
            costs = {sign * function(x, y): {"x": x, "y": y} for x in xs for y in ys}
            best, *others = sorted(costs)
            assert check(claim(model, ".", best, costs[best], {"x": costs[best]["x"]})) == 1
            for cost in others[:1]:
                with pytest.raises(Rejected, match="better plan"):
                    check(claim(model, ".", cost, costs[cost], {"x": costs[cost]["x"]}))


@pytest.mark.parametrize(
    ("model", "tree", "cause"),
    [
        (tiny([["add", 0, 1]]), ".", "malformed"),
        (tiny([["add", 0, -1]]), ".", "malformed"),
        (tiny([["pow", 0, 0]]), ".", "malformed"),
        (tiny([[]]), ".", "malformed"),
        (tiny([["const", "1"]]), ".", "malformed"),
        (tiny([["sub", 0, 0], ["floor_div", 0, 1]]), ".", "not positive"),
        (tiny([["select", 0, 0, 0]]), ".", "not a flag"),
        (tiny([["const", 1], ["lookup", 0, 1, 1]]), ".", "outside its table"),
        (tiny([["lookup", 0, 0, 0, 0, 0, 0]]), ".", "not constant"),
        (tiny([], cost=5), ".", "does not have"),
        (tiny([], cost=-1), ".", "does not have"),
        (tiny([], 0, [("x", 4, 1)]), ".", "empty"),
        (tiny([], 0, [("x", 2, 4)]), ".", "outside the model's domain"),
        (tiny([["const", 0]], 0, constraints=[schema.Constraint("never", 1)]), ".", "breaks the constraint"),
        (tiny([], 0), "", "cut short"),
        (tiny([], 0), "a.", "cut short"),
        (tiny([], 0), "a...", "cut short"),
        (tiny([], 0), "b..", "lacks"),
        (tiny([], 0), "aa.a...", "one value left"),
    ],
)
def test_a_malformed_proof_is_rejected_with_its_cause(model, tree, cause):
    with pytest.raises(Rejected, match=cause):
        check(claim(model, tree, 1, {"x": 1}))


def test_values_past_int64_are_exact():
    """x * 2^62 wraps to zero or below in int64, which would close no box, or the wrong ones."""
    model = tiny([["const", -(2**62)], ["mul", 0, 1]], 2)
    assert check(claim(model, "a..", -(2**64), {"x": 4})) == 2
    with pytest.raises(Rejected):
        check(claim(model, "a..", -3 * 2**62, {"x": 3}))


@pytest.mark.parametrize(
    ("model", "tree"),
    [
        (tiny([["mul", i, i] for i in range(60)]), "."),
        (tiny([], 0, [(f"v{i}", 0, 1) for i in range(53)]), "."),
        (tiny([], 0, [(f"v{i}", 0, 2**60) for i in range(9)]), "."),
        (tiny([["max", 0, 0]] * 20_000), "a" * 10**6 + "." * (10**6 + 1)),
    ],
    ids=["huge values", "many variables", "huge domain", "too much work"],
)
def test_a_proof_past_a_limit_is_refused(model, tree):
    with pytest.raises(InputError, match="limit"):
        check(claim(model, tree, 1, {"x": 1}))


@pytest.mark.parametrize("text", ["[" * 2_000_000, '{"format":1,"x":' + "[" * 100_000, "[]", "", '{"format": 1}'])
def test_text_that_is_no_certificate_is_refused(text):
    with pytest.raises(InputError):
        schema.parse(text)


def test_a_later_format_is_refused_by_name():
    with pytest.raises(InputError, match="format 2"):
        schema.parse(msgspec.json.encode({"format": 2}).decode())


def test_the_checker_stands_apart():
    script = "import sys, opt_model.proof.checker; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert not [name for name in loaded if name.startswith(("ortools", "opt_model.algebra", "opt_model.proof.prover"))]
