"""What the answers are compared with: every point of a model, and the plain product."""

from math import prod

import numpy as np

from opt_model import Grouped
from opt_model.algebra import evaluate
from opt_model.matmul.replay import replay


def points_in(models):
    return sum(prod(v.leaf.span[1] - v.leaf.span[0] + 1 for v in model.variables) for model in models)


def enumerated(model, constraints, terms):
    """The value of each term at every point that satisfies `constraints`."""
    axes = np.ix_(*(np.arange(v.leaf.span[0], v.leaf.span[1] + 1) for v in model.variables))
    leaves = {v.leaf.name: axis for v, axis in zip(model.variables, axes, strict=True)}
    values = evaluate([*terms, *(constraint.holds for constraint in constraints)], leaves)
    legal = np.ones([axis.size for axis in axes], bool)
    for holds in values[len(terms) :]:
        legal &= holds == 1
    return [np.broadcast_to(value, legal.shape)[legal] for value in values[: len(terms)]]


def least_cost(model):
    (costs,) = enumerated(model, model.constraints, [model.cost])
    return int(costs.min()) if costs.size else None


def least(costs):
    return min((cost for cost in costs if cost is not None), default=None)


def dense_product(problem, inputs):
    a, b = inputs.a, inputs.b
    if problem.dtype.startswith("mx"):
        a = a * inputs.a_scales.repeat(32, axis=2)[..., : problem.k]
    if group := 32 if problem.b_dtype.startswith("mx") else problem.group_size:
        b = b * inputs.b_scales.repeat(group, axis=1)[:, : problem.k]
    bias = inputs.bias if problem.bias else np.zeros((len(b), problem.n))
    if isinstance(problem, Grouped):
        tokens = np.split(a[0], np.cumsum(problem.rows)[:-1])
        return np.concatenate([x @ weight + add for x, weight, add in zip(tokens, b, bias, strict=True)])[None]
    return a @ b + bias[0]


def check_replay(result):
    """Replay a result's plan and hold it to everything that the result reports. Returns the replay."""
    problem, chip, plan = result.problem, result.chip, result.plan
    run, case = replay(problem, chip, plan), f"{problem} {plan} on {chip.cores} cores of a {chip.family}"
    assert np.array_equal(run.output, dense_product(problem, run.inputs)), case
    assert (run.writes == 1).all(), case
    for memory, buffer in result.buffers.items():
        assert run.buffers[memory] <= buffer.used <= buffer.capacity, f"{memory}: {case}"

    has_scales = run.inputs.b_scales is not None
    is_bound = {
        "read_bytes": plan.tail != "none" or (plan.branch == "stream_k" and has_scales),
        "partial_bytes": True,  # edge tiles are charged as whole ones
        "fold_bytes": has_scales,  # which may already lie as the fold needs them
    }
    for name in run.counts.keys() - {"hbm_read_bytes"}:
        counted, charged = run.counts[name], result.counts.get(name, 0)
        # With a side of one element or one fractal, two layouts can coincide.
        coincides = name == "fold_bytes" and (problem.b_format == "nz" or problem.k == 1)
        assert counted <= charged if is_bound.get(name) or coincides else counted == charged, f"{name}: {case}"
    if chip.l2_bytes * chip.l2_usable >= 1 << 18:  # all of a small problem stays
        # A line at either end of an empty expert's weights is read along with its neighbour's.
        shared_bytes = 4 * chip.line_bytes * getattr(problem, "rows", ()).count(0)
        assert 0 <= run.counts["hbm_read_bytes"] - result.counts["hbm_read_bytes"] <= shared_bytes, case

    for core in run.cores:
        cube = core.cube_cycles + core.cube_instructions * round(chip.cube_start_cycles)
        assert cube <= result.pipes["cube"], case
        mte1 = core.l0a_bits / 8 / chip.l1_to_l0a_rate + core.l0b_bits / 8 / chip.l1_to_l0b_rate
        assert mte1 <= result.pipes["mte1"], case
    return run
