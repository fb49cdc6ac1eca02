"""CP-SAT, the prover and the whole search against enumeration, on models that use every operation."""

import time

import pytest

from opt_model.algebra import Model, ceil_div, equal
from opt_model.errors import InputError
from opt_model.proof import prover as prover_module
from opt_model.proof.prover import Prover
from opt_model.solver import cpsat, optimise, search
from opt_model.solver.conflicts import explain
from tests.algebra.random_models import RandomModel


@pytest.mark.parametrize("seed", range(150))
def test_raw_cpsat_and_the_prover_each_find_the_enumerated_optimum(seed):
    case = RandomModel(seed)
    cost, first_point = case.best()
    answer = cpsat.minimise(case.model)
    assert answer == (first_point, True)
    prover = Prover([case.model])
    assert prover.close()
    assert (prover.best and prover.best.cost) == cost


@pytest.mark.parametrize("scale", [1, 2**70])
@pytest.mark.parametrize("seed", range(0, 90, 3))
def test_the_best_of_several_branches_wins(seed, scale):
    cases = [RandomModel(seed + i, scale) for i in range(3)]
    outcome = optimise([case.model for case in cases])
    assert outcome.closed
    assert outcome.cost == min((cost for case in cases if (cost := case.best()[0]) is not None), default=None)
    assert outcome.cost is None or outcome.model.cost_at(outcome.point) == outcome.cost == outcome.lower_bound


def waves(name="waves"):
    model = Model(name)
    side = model.decide("side", 1, 5000)
    model.cost = ceil_div(ceil_div(100_003, side), 7) * (side + 3)
    return model, min(-(-100_003 // (7 * side)) * (side + 3) for side in range(1, 5001))


def test_cpsat_gives_the_plan_and_an_earlier_branch_wins_a_tie():
    (first, best), (second, _) = waves("first"), waves("second")
    outcome = optimise([first, second])
    assert (outcome.model.name, outcome.cost, outcome.cpsat_cost, outcome.cpsat_complete) == ("first", best, best, True)


@pytest.mark.parametrize("seed", range(60))
def test_the_plan_is_the_first_optimum_even_if_cpsat_runs_out_at_first(monkeypatch, seed):
    monkeypatch.setattr(search, "_FIRST_CONFLICTS", 0)
    case = RandomModel(seed)
    outcome = optimise([case.model])
    assert (outcome.cost, outcome.point) == case.best()
    assert outcome.cpsat_cost == outcome.cost


@pytest.mark.parametrize("wrong", [cpsat.Answer({"side": 1}, True), cpsat.Answer(None, True)])
def test_a_wrong_word_from_cpsat_never_reaches_the_user(monkeypatch, wrong):
    monkeypatch.setattr(cpsat, "minimise", lambda *arguments: wrong)
    monkeypatch.setattr(Prover, "presearch", lambda self: None)
    model, best = waves()
    outcome = optimise([model])
    assert (outcome.cost, outcome.closed) == (best, True)
    assert outcome.cpsat_cost != best


def test_a_missed_deadline_gives_a_legal_point_and_a_true_bound():
    model, best = waves()
    outcome = optimise([model], deadline=time.monotonic() - 1)
    assert not outcome.closed
    assert outcome.lower_bound <= best <= outcome.cost == model.cost_at(outcome.point)


@pytest.mark.parametrize(("deadline", "limit"), [(None, "boxes"), (0, "time limit")])
def test_a_search_that_settles_nothing_stops_at_a_named_limit(monkeypatch, deadline, limit):
    monkeypatch.setattr(prover_module, "MAX_NODES", 40_000)
    monkeypatch.setattr(prover_module, "_NODES_FOR_A_FIRST_POINT", 10_000)
    monkeypatch.setattr(cpsat, "minimise", lambda *arguments: cpsat.Answer(None, False))
    model = Model("an even number that is odd")
    x, y = model.decide("x", 1, 10**9), model.decide("y", 1, 10**9)
    model.require("odd", equal(2 * x, 2 * y + 1), "never")
    with pytest.raises(InputError, match=limit):
        optimise([model], deadline)


def test_a_conflict_is_minimal_and_gives_the_least_overflow():
    model = Model("conflict")
    rows, columns = model.decide("rows", 1, 64), model.decide("columns", 1, 64)
    model.require("harmless", rows >= 2, "two rows")
    model.require("tall", rows >= 40, "forty rows")
    model.require("wide", columns >= 30, "thirty columns")
    model.occupy("ub", rows * columns, 1000)
    conflict = explain([model])
    assert [each.name for each in conflict] == ["tall", "wide", "ub_capacity"]
    assert (conflict[-1].over_bytes, conflict[-1].message) == (200, "UB is over by 200 B")
