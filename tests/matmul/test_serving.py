"""Properties of mixed operands, NZ weights, grouped launches and a warm L2."""

import random
from dataclasses import replace

import pytest

from opt_model import Grouped, Matmul, solve
from tests.matmul.cases import KINDS, evaluated, legal_case, own_chip

TILE = {"branch": "asw", "base_m": 16, "base_n": 64, "base_k": 64, "l1_k": 128, "resident": "none", "tail": "none"}


@pytest.mark.parametrize("kind", KINDS)
def test_a_warm_operand_never_makes_a_plan_slower(kind):
    for seed in range(5):
        problem, chip, plan = legal_case(kind, seed, warm="")
        cycles = {warm: evaluated(replace(problem, warm=warm), chip, plan).cycles for warm in ("", "a", "b", "a,b")}
        assert cycles["a,b"] <= min(cycles["a"], cycles["b"]), (problem, plan)
        assert max(cycles["a"], cycles["b"]) <= cycles[""], (problem, plan)


@pytest.mark.parametrize("seed", range(6))
def test_a_warm_operand_never_makes_the_optimum_slower(seed):
    rng = random.Random(seed)
    problem, chip = Matmul(*(int(16384 ** rng.uniform(0.3, 1)) for _ in "mnk")), rng.choice(("950", "910B"))
    cold, one, both = (solve(replace(problem, warm=warm), chip) for warm in ("", rng.choice("ab"), "a,b"))
    assert both.cycles <= one.cycles <= cold.cycles
    assert all(result.latency_us >= result.floor_us for result in (cold, one, both))


def test_warmth_helps_only_as_far_as_the_operand_fits():
    cold = Matmul(16, 4096, 4096)
    gains = []
    for l2_bytes in (0, 1 << 24, 1 << 26):
        chip = own_chip(l2_bytes=l2_bytes, ddr_rate=1)
        gains.append(solve(cold, chip).cycles / solve(replace(cold, warm="b"), chip).cycles)
    assert 1 == gains[0] < gains[1] < 2.1 < gains[2]


@pytest.mark.parametrize("seed", range(12))
def test_empty_groups_and_the_order_of_groups_change_nothing(seed):
    problem, chip, _ = legal_case("grouped", seed)
    rows = [*problem.rows, 0, 0, 0]
    random.Random(seed).shuffle(rows)
    first, second = solve(problem, chip), solve(replace(problem, rows=rows), chip)
    assert (first.cycles, first.plan, first.counts) == (second.cycles, second.plan, second.counts)
    assert first.floor_us == second.floor_us


@pytest.mark.parametrize("seed", range(8))
def test_one_group_is_a_plain_matmul(seed):
    problem, chip, _ = legal_case("grouped", seed)
    storage = problem.to_dict()
    rows = max(storage.pop("rows"))
    grouped, plain = solve(Grouped(rows=[0, rows], **storage), chip), solve(Matmul(rows, **storage), chip)
    assert (grouped.cycles, grouped.plan) == (plain.cycles, plain.plan)


def test_waves_run_across_groups():
    result = evaluated(Grouped(64, 256, [16, 3, 0, 9, 16, 1, 12]), own_chip(), TILE | {"cores_used": 4})
    assert (result.counts["tiles"], result.counts["waves"]) == (6, 2)


def test_256_uneven_experts_are_proved():
    rng = random.Random(0)
    result = solve(Grouped(2048, 7168, [int(rng.expovariate(1 / 60)) for _ in range(256)]))
    assert result.status == "optimal" and result.latency_us >= result.floor_us


def test_spelling_out_the_defaults_changes_nothing():
    plain, spelt = Matmul(300, 500, 700), Matmul(300, 500, 700, b_dtype="bf16", b_format="nd", warm="")
    assert solve(plain, own_chip()).to_dict() == solve(spelt, own_chip()).to_dict()
    assert "vector" not in solve(plain, own_chip()).pipes and not plain.unmeasured()


@pytest.mark.parametrize(
    ("storage", "weight_bytes"),
    [
        ({"b_dtype": "int8"}, 256 * 512),
        ({"b_dtype": "int4"}, 256 * 512 // 2),
        ({"b_dtype": "int4", "group_size": 128}, 256 * 512 // 2 + 256 * 4 * 2),
        ({"b_dtype": "mxfp4"}, 256 * 512 // 2 + 256 * 16),
    ],
)
def test_narrow_weights_are_read_at_their_own_width_and_widened_by_vector(storage, weight_bytes):
    problem = Matmul(16, 256, 512, **storage)
    direct, through_l2 = (evaluated(problem, own_chip(ub_to_l1_rate=rate), TILE) for rate in (128, 0))
    assert direct.counts["hbm_read_bytes"] == through_l2.counts["hbm_read_bytes"] == 16 * 512 * 2 + weight_bytes
    assert through_l2.counts["read_bytes"] - direct.counts["read_bytes"] == 256 * 512 * 2
    assert direct.pipes["vector"] > 0 and direct.buffers["ub"].used > 0


def test_nz_spares_the_short_rows_of_nd_and_moves_the_same_bytes():
    chip, pins = own_chip(line_bytes=128, ddr_rate=1000), TILE | {"base_n": 16, "cores_used": 1}
    nd, nz = (evaluated(Matmul(16, 256, 512, b_format=stored), chip, pins) for stored in ("nd", "nz"))
    assert nz.pipes["mte2"] < nd.pipes["mte2"]
    assert nz.counts["read_bytes"] == nd.counts["read_bytes"]


@pytest.mark.parametrize(
    "problem", [Matmul(16, 64, 64, b_dtype="int4"), Matmul(16, 64, 64, warm="a"), Grouped(64, 64, [8, 8])]
)
def test_the_accuracy_line_names_what_no_measurement_backs(problem):
    (feature,) = problem.unmeasured()
    assert feature in str(solve(problem).to_dict()["accuracy"])
