"""Pins, conflicts, `top`, time limits and floors."""

import random
from dataclasses import asdict

import pytest

from opt_model import Grouped, InputError, Matmul, load_chip, solve
from tests.matmul.cases import KINDS, evaluated, legal_case, own_chip
from tests.matmul.oracles import enumerated, points_in

LLM_SHAPES = [
    Matmul(1000, 3000, 5120),
    Matmul(16, 7168, 4096, trans_b=True, b_dtype="int4", group_size=128),
    Matmul(64, 64, 65536, dtype="fp32"),
    Matmul(1, 128, 512, batch_a=256, batch_b=256),
    Matmul(2048, 2048, 2048, batch_b=2, dtype="int8", bias=True),
    Matmul(16384, 16384, 8192, warm="a"),
    Grouped(4096, 7168, [37, 0, 212, 5, 600]),
]


@pytest.mark.parametrize("family", ["950", "910B"])
@pytest.mark.parametrize("problem", LLM_SHAPES, ids=lambda problem: problem.describe()[0])
def test_a_whole_plan_pinned_gives_the_same_result(problem, family):
    best = solve(problem, family)
    again = evaluated(problem, family, best.plan)
    assert (best.status, best.gap) == ("optimal", 0)
    assert (again.plan, again.cycles, again.pipes, again.buffers) == (best.plan, best.cycles, best.pipes, best.buffers)
    assert best.latency_us >= best.floor_us > 0
    assert best.cycles >= best.pipes[best.bound] == max(best.pipes.values()) or best.bound == "reduce"


@pytest.mark.parametrize("kind", KINDS)
def test_no_pin_beats_the_free_optimum(kind):
    """Pins may also lie beyond the end of the search, so this shows that it ends late enough."""
    for seed in range(3):
        problem, chip, plan = legal_case(kind, seed)
        rng, best = random.Random(seed), solve(problem, chip)
        some = dict(rng.sample(sorted(plan.items()), 4))
        partly = solve(problem, chip, fix=some)
        assert best.cycles <= partly.cycles <= evaluated(problem, chip, plan).cycles, (problem, some)
        assert some.items() <= asdict(partly.plan).items()
        beyond = {"base_m": 128, "base_n": 128, "base_k": 256, "l1_k": 256, "band": 9, "batch_l1": 16}
        for name in rng.sample(sorted(beyond), 2):
            pinned = solve(problem, chip, fix={name: beyond[name]})
            assert pinned.status == "infeasible" or pinned.cycles >= best.cycles, (problem, name)


@pytest.mark.parametrize("kind", KINDS)
def test_no_plan_is_below_the_floor_or_its_own_slowest_pipeline(kind):
    for seed in range(5):
        problem, chip, plan = legal_case(kind, seed)
        result = evaluated(problem, chip.with_parameters({"launch_us": 0, "ddr_rate": 0.1}), plan)
        overlapped = [cycles for pipe, cycles in result.pipes.items() if pipe != "reduce"]
        assert result.cycles >= max(problem.floor_cycles(result.chip), *overlapped), (problem, plan)


def test_the_floor_is_the_longer_of_the_cube_and_hbm_at_their_peaks():
    chip = own_chip(clock_mhz=1000, ddr_rate=10, ddr_unit_gbps=10, l2_bytes=1 << 30)  # 100 B per cycle
    assert Matmul(4096, 4096, 4096).floor_cycles(chip) == 4096**3 // (4096 * 4)
    assert Matmul(4096, 4096, 4096, dtype="int8").floor_cycles(chip) == 4096**3 // (8192 * 4)
    assert Matmul(1, 4000, 1000).floor_cycles(chip) == 4001 * 1000 * 2 // 100
    assert Matmul(1, 4000, 1000, b_dtype="int4").floor_cycles(chip) == (2000 + 2) * 1000 // 100


def test_every_conflict_is_minimal_or_lists_rules_that_fail_alone():
    seen = {"alone": 0, "together": 0}
    for seed in range(90):
        rng = random.Random(seed)
        problem, chip, plan = legal_case(rng.choice(list(KINDS)), seed, longest=64)
        pins = dict(rng.sample(sorted(plan.items()), 7)) | {"branch": plan["branch"], "fold": plan["fold"]}
        name = rng.choice(("base_m", "base_n", "base_k", "cores_used", "batch_l0", "tail_m"))
        pins |= {name: 2 * plan[name]} | rng.choice(({}, {"tail": "split"}, {"tail": "retile"}))
        (model,) = problem.models(chip, pins)
        if points_in([model]) > 100_000 or (result := solve(problem, chip, fix=pins)).status != "infeasible":
            continue
        conflict = [each for each in model.constraints if each.name in {v.name for v in result.conflict}]
        alone = [each for each in model.constraints if not can_hold(model, [each])]
        seen["alone" if alone else "together"] += 1
        assert len(conflict) == len(result.conflict) > 0 and not can_hold(model, conflict), (problem, pins)
        if alone:
            assert [each.name for each in alone] == [each.name for each in conflict]
        else:
            assert all(can_hold(model, [x for x in conflict if x is not each]) for each in conflict), (problem, pins)
    assert min(seen.values()) >= 3, seen


def can_hold(model, constraints):
    return enumerated(model, constraints, [0])[0].size > 0


def test_a_fixed_tile_is_told_every_capacity_that_it_breaks():
    pins = {"base_m": 384, "base_n": 384, "base_k": 64, "l0_buffers": 2, "l0c_buffers": 1}
    result = solve(Matmul(4096, 4096, 4096), own_chip(), fix=pins)
    assert [each.message for each in result.conflict] == [
        "L0A is over by 32,768 B",
        "L0B is over by 32,768 B",
        "L0C is over by 327,680 B",
    ]
    assert result.to_dict()["buffers"]["l0a"] == {"used": 98304, "capacity": 65536}


def test_top_starts_with_the_optimum_keeps_the_pins_and_stops_when_the_tiles_run_out():
    problem, chip = Matmul(48, 32, 256), own_chip()
    result = solve(problem, chip, fix={"l1_buffers": 2}, top=10)
    assert len(result.top) == 3 * 2
    assert result.top[0].plan == result.plan == solve(problem, chip, fix={"l1_buffers": 2}).plan
    for entry in result.top:
        assert entry.plan.l1_buffers == 2 and evaluated(problem, chip, entry.plan).cycles == entry.cycles


def test_a_time_limit_gives_a_legal_plan_and_a_true_gap():
    problem, chip = Matmul(5000, 7000, 3000), load_chip()
    hurried, best = solve(problem, chip, time_limit=0), solve(problem, chip, time_limit=600)
    assert (hurried.status, best.status) == ("feasible", "optimal")
    assert hurried.lower_bound_cycles <= best.cycles <= hurried.cycles and hurried.gap > 0
    assert evaluated(problem, chip, hurried.plan).cycles == hurried.cycles
    with pytest.raises(InputError, match="no certificate"):
        hurried.certificate()


def test_the_largest_sizes_do_not_overflow():
    chip = own_chip()
    for problem in (Matmul(2**31 - 1, 16, 16), Matmul(16, 16, 2**31 - 1), Matmul(2**20, 2**20, 2**20)):
        result = solve(problem, chip, fix={"base_n": 16, "base_m": 256 if problem.m > 16 else 16, "l1_k": 16})
        macs = problem.m * problem.n * problem.k
        assert result.status == "optimal" and result.cycles >= result.pipes["cube"] >= macs // (4096 * 4)
        assert result.counts["written_bytes"] == problem.m * problem.n * 2
