import itertools
import random
from math import inf

import pytest

from opt_model import Attention, Grouped, InputError, Matmul, load_chip, solve
from opt_model.report.workload import render_kernels
from opt_model.solver import selection
from opt_model.workloads.kernels import KERNEL_FIELDS, choose_kernels
from opt_model.workloads.tile_costs import tile_cycles
from opt_model.workloads.workload import Entry, Workload

CHIP = load_chip("950PR", cores=6)


def total(table, columns):
    return sum(min((row[j] for j in columns if row[j] is not None), default=inf) for row in table)


def least(table, count):
    columns = range(len(table[0]))
    return min(total(table, some) for some in itertools.combinations(columns, min(count, len(columns))))


@pytest.mark.parametrize("heuristic", [True, False])
def test_selection_equals_brute_force(heuristic, monkeypatch):
    if not heuristic:  # the bounds and CP-SAT must then find the optimum from a poor start
        monkeypatch.setattr(selection, "_improved", lambda regrets, columns, limit: [0])
    rng = random.Random(1)
    for _ in range(25):
        width, largest = rng.randint(1, 8), rng.choice([3, 100, 10**11])
        table = [[rng.randint(1, largest) for _ in range(width)] for _ in range(rng.randint(1, 12))]
        for row in table:
            for column in rng.sample(range(width), rng.randrange(width)):
                row[column] = None
        for count, columns in enumerate(selection.best_columns(table, 3), 1):
            assert len(columns or ()) <= count
            assert total(table, columns or ()) == least(table, count)


def test_huge_costs_do_not_overflow():
    assert selection.best_columns([[10**30, 3 * 10**30], [2 * 10**30, 10**30]], 2) == [(0,), (0, 1)]


@pytest.mark.parametrize(
    ("problem", "target"),
    [
        (Matmul(700, 300, 900), None),
        (Matmul(5, 40, 9000, dtype="fp32", trans_b=True), None),
        (Matmul(2, 16, 100, batch_a=500, batch_b=500), None),
        (Matmul(90, 70, 50, batch_b=9, dtype="int8", bias=True), "catlass"),
        (Grouped(200, 256, [70, 0, 3], b_dtype="int4", group_size=64), None),
    ],
)
def test_the_cost_table_equals_a_pinned_solve_of_each_tile(problem, target):
    fields, rng = KERNEL_FIELDS["matmul"], random.Random(2)
    choices = ([16, 48, 256], [32, 128, 256], [8, 16, 32, 64], [64, 128, 1024], [1, 2], [1, 2], [1, 2])
    tiles = [tuple(map(rng.choice, choices)) for _ in range(14)]
    tiles.append(tuple(getattr(solve(problem, CHIP, target=target).plan, name) for name in fields))
    expected = [solve(problem, CHIP, fix=dict(zip(fields, tile, strict=True)), target=target).cycles for tile in tiles]
    assert tile_cycles(problem, CHIP, {}, target, fields, tiles) == expected
    assert None in expected


@pytest.mark.parametrize(
    "problems",
    [
        [Matmul(900, 800, 512), Matmul(8, 2000, 1024), Matmul(3000, 24, 64), Matmul(64, 64, 8192, dtype="fp32")],
        [Attention(64, heads=2, seq_q=700, causal=True), Attention(256, heads=8, kv_heads=1, seq_q=1, seq_kv=900)],
    ],
)
def test_kernels_equal_brute_force_over_pinned_solves(problems):
    entries = [Entry(problem, count) for problem, count in zip(problems, (1, 7, 20, 3), strict=False)]
    chosen = choose_kernels(Workload(tuple(entries)), 3, CHIP)
    pins = [dict(zip(chosen.fields, tile, strict=True)) for tile in chosen.candidates]
    table = [
        [(cycles := solve(each.problem, CHIP, fix=fix).cycles) and cycles * each.count for fix in pins]
        for each in entries
    ]
    assert [choice.total_cycles for choice in chosen.choices] == [least(table, count) for count in (1, 2, 3)]
    assert chosen.loss(chosen.choices[0]) > chosen.loss(chosen.choices[-1]) >= 0
    answer = chosen.to_dict()
    assert sum(each["cycles"] * each["count"] for each in answer["results"]) == answer["total_cycles"]
    assert all(answer["kernels"][each["kernel"]].items() <= each["plan"].items() for each in answer["results"])
    assert f"Optimal over {len(pins)} candidates" in render_kernels(chosen)


def test_a_pin_holds_for_every_kernel_and_attention_is_set_aside():
    chosen = choose_kernels([Matmul(500, 500, 64), Matmul(16, 900, 64), Attention(64)], 5, CHIP, fix={"base_n": 96})
    assert {kernel[1] for kernel in chosen.kernels} == {96}
    assert chosen.loss(chosen.choices[-1]) == 0
    assert "--operator attention" in render_kernels(chosen)


def test_one_kernel_can_run_every_dtype():
    problems = [Matmul(900, 800, 1000, dtype=dtype, trans_b=True, bias=True) for dtype in ("fp32", "int8", "mxfp4")]
    assert len(choose_kernels(problems, 1, CHIP).kernels) == 1


def test_a_shape_that_nothing_can_run_is_named():
    with pytest.raises(InputError, match="no kernel can run matmul M=64"):
        choose_kernels([Matmul(64, 64, 64)], 1, CHIP, fix={"base_m": 4096, "base_n": 4096})
