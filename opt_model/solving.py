"""`solve`: from a problem and a chip to a proved result."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Real
from time import monotonic

from opt_model.algebra import Model, Point, Term, both, equal, evaluate
from opt_model.algebra.expr import span_of
from opt_model.errors import InputError, shown, whole
from opt_model.hardware import Chip, as_chip
from opt_model.problem import Problem
from opt_model.result import Buffer, Result
from opt_model.solver import Outcome, optimise
from opt_model.solver.conflicts import explain, nearest_branch

MAX_TOP = 100


def solve(
    problem: Problem,
    chip: Chip | str | None = None,
    *,
    fix: Mapping[str, object] | None = None,
    top: int | None = None,
    time_limit: float | None = None,
    target: str | None = None,
) -> Result:
    """The plan of least predicted time, with its proof.

    `fix` pins plan fields, `top` lists that many plans with different tiles, `time_limit` is in seconds, and
    `target` adds the limits of a kernel library.
    """
    if not isinstance(problem, Problem):
        raise InputError(f"solve takes a Matmul, Grouped or Attention, not {shown(problem)}")
    if time_limit is not None and not (isinstance(time_limit, Real) and time_limit >= 0):
        raise InputError(f"time_limit must be a number of seconds, not {shown(time_limit)}")
    deadline = None if time_limit is None else monotonic() + min(time_limit, 1e9)
    wanted = 1 if top is None else whole("top", top, 1, MAX_TOP)
    chip = as_chip(chip)
    pins = problem.checked_pins(fix or {})
    models = problem.models(chip, pins, target)
    blank = Result(status="infeasible", problem=problem, chip=chip, pins=pins, target=target)

    outcome = optimise(models, deadline)
    if outcome.point is None:
        buffers = _least_buffers(nearest_branch(models))
        advice = problem.advice(chip, pins)
        return replace(blank, conflict=explain(models), advice=advice, buffers=buffers, proof=outcome.proof)
    best = replace(_with_plan(blank, outcome), proof=outcome.proof)
    if top is None:
        return best
    ranked = [replace(best, proof=None)]
    while len(ranked) < wanted:
        models = [_without_tile(model, problem.tile_fields, ranked[-1].plan) for model in models]
        if (outcome := optimise(models, deadline)).point is None:
            break
        ranked.append(_with_plan(blank, outcome))
    if not best.proof:  # without time to prove the first, a later search may have beaten it
        ranked.sort(key=lambda entry: entry.cycles or 0)
        best = replace(ranked[0], status="feasible", lower_bound_cycles=best.lower_bound_cycles)
    return replace(best, top=tuple(ranked))


def with_unrestricted(result: Result, time_limit: float | None = None) -> Result:
    """A result under a target, with the best plan without that target beside it."""
    if result.target is None or result.plan is None:
        return result
    return replace(result, unrestricted=solve(result.problem, result.chip, fix=result.pins, time_limit=time_limit))


def _with_plan(blank: Result, outcome: Outcome) -> Result:
    model, point = outcome.model, outcome.point
    assert model is not None and point is not None
    used = {name: used for name, (used, _) in model.buffers.items()}
    capacities = {name: capacity for name, (_, capacity) in model.buffers.items()}
    pipes, counts, used_bytes, capacity_bytes = _tables_at(point, model.pipes, model.counts, used, capacities)
    return replace(
        blank,
        status="optimal" if outcome.closed else "feasible",
        plan=blank.problem.plan_type(**model.plan_at(point)),
        cycles=outcome.cost,
        lower_bound_cycles=outcome.lower_bound,
        pipes=pipes,
        counts=counts,
        buffers={name: Buffer(used_bytes[name], capacity_bytes[name]) for name in model.buffers},
    )


def _tables_at(point: Point, *tables: Mapping[str, Term]) -> list[dict[str, int]]:
    values = iter(evaluate([term for table in tables for term in table.values()], point))
    return [{name: int(next(values)) for name in table} for table in tables]


def _least_buffers(model: Model) -> dict[str, Buffer]:
    """What the pins alone take of each buffer, whatever else is decided."""
    return {name: Buffer(span_of(used)[0], span_of(capacity)[1]) for name, (used, capacity) in model.buffers.items()}


def _without_tile(model: Model, tile_fields: Sequence[str], plan: object) -> Model:
    other = model.variant(model.constraints)
    same = both(*(equal(model.fields[name].term, getattr(plan, name)) for name in tile_fields))
    other.require("another_tile", 1 - same, "the tile must differ from those already listed")
    return other
