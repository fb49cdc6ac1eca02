"""Enumeration, CP-SAT alone, the prover alone and `solve` agree on small problems and shrunken chips."""

import random

import pytest

from opt_model import InputError, solve
from opt_model.solver import cpsat, optimise
from tests.matmul.cases import KINDS, shrunken_chip, small_problem
from tests.matmul.oracles import check_replay, enumerated, least, least_cost, points_in

MOST_POINTS = 400_000
FEATURES = {
    "W8A16": {"dtype": "bf16", "b_dtype": "int8"},
    "W4A16": {"dtype": "fp16", "b_dtype": "int4", "group_size": 32},
    "W4A8": {"dtype": "int8", "b_dtype": "int4"},
    "MX": {"dtype": "mxfp4"},
    "NZ": {"dtype": "bf16", "b_format": "nz"},
    "warm": {"warm": "a,b"},
}


def enumerable_cases(kind, seed, **given):
    rng, pins = random.Random(f"{kind} {seed} {given}"), KINDS[kind][0]
    while True:
        chip = shrunken_chip(rng)
        try:
            problem = small_problem(rng, chip.family, kind, rng.choice((48, 64, 80)), **given)
            models = problem.models(chip, pins)
        except InputError:  # a dtype that this family lacks
            continue
        if points_in(models) <= MOST_POINTS:
            yield problem, chip, pins, models


def check_agreement(monkeypatch, kind, seed, **given):
    """Draws that have no legal plan are checked too, but do not count."""
    for problem, chip, pins, models in enumerable_cases(kind, seed, **given):
        costs = [least_cost(model) for model in models]
        for model, cost in zip(models, costs, strict=True):
            answer = cpsat.minimise(model)
            assert answer.complete, (problem, model.name)
            assert (None if answer.point is None else model.cost_at(answer.point)) == cost, (problem, model.name)
        with monkeypatch.context() as patch:
            patch.setattr(cpsat, "minimise", lambda *_, **__: cpsat.Answer(None, complete=False))
            alone = optimise(models)
        assert (alone.closed, alone.cost, alone.cpsat_cost) == (True, least(costs), None), problem
        if least(costs) is not None:
            result = solve(problem, chip, fix=pins)
            assert (result.status, result.cycles, result.gap) == ("optimal", least(costs), 0), problem
            assert all(getattr(result.plan, name) == value for name, value in pins.items())
            assert result.cycles >= problem.floor_cycles(chip)
            check_replay(result)
            return


@pytest.mark.parametrize("seed", range(18))
@pytest.mark.parametrize("kind", KINDS)
def test_all_four_agree_on_each_branch_and_tail(monkeypatch, kind, seed):
    check_agreement(monkeypatch, kind, seed)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("feature", FEATURES)
def test_all_four_agree_on_each_serving_feature(monkeypatch, feature, seed):
    check_agreement(monkeypatch, "free", seed, **FEATURES[feature])


@pytest.mark.parametrize("seed", range(8))
def test_top_lists_the_cheapest_tiles_in_order(seed):
    problem, chip, _, models = next(case for case in enumerable_cases("free", seed) if points_in(case[3]) > 20_000)
    by_tile = {}
    for model in models:
        terms = [model.cost, model.fields["base_m"].term, model.fields["base_n"].term]
        costs, rows, columns = enumerated(model, model.constraints, terms)
        for m, n in set(zip(rows.tolist(), columns.tolist(), strict=True)):
            by_tile[m, n] = least([by_tile.get((m, n)), int(costs[(rows == m) & (columns == n)].min())])
    top = solve(problem, chip, top=5).top
    assert [entry.cycles for entry in top] == sorted(by_tile.values())[:5]
    listed = {(entry.plan.base_m, entry.plan.base_n): entry.cycles for entry in top}
    assert len(listed) == len(top) and listed.items() <= by_tile.items()
