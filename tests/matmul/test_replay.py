"""Plans, run as real loop nests, against what the model reports for them."""

import ast
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import opt_model.matmul.replay.running
from opt_model import Grouped, InputError, Matmul
from opt_model.matmul.replay import Inputs, replay
from opt_model.matmul.replay.memory import Tensor
from opt_model.matmul.replay.order import tail_of, waves_of
from tests.matmul.cases import KINDS, PAIRS, evaluated, legal_case, own_chip
from tests.matmul.oracles import check_replay, dense_product

CHIP = own_chip()
STEPS = {"base_k": 64, "l1_k": 128, "l1_buffers": 3, "l0_buffers": 2, "l0c_buffers": 2, "output": "direct"}
TILED = STEPS | {"base_m": 32, "base_n": 48, "branch": "asw", "resident": "none", "tail": "none", "cores_used": 4}
SPLIT_K = STEPS | {"base_m": 32, "base_n": 48, "branch": "stream_k", "split_k": 2}
BATCHED = STEPS | {"cores_used": 2, "fold": "none"}
ITER = BATCHED | {"branch": "iter_batch", "base_m": 32, "base_n": 48, "batch_l1": 3}

# Each fills its buffers at least once, and has no piece that the model rounds up.
FULL = {
    "plain": (Matmul(96, 96, 256), TILED),
    "bias": (Matmul(96, 96, 256, bias=True), TILED),
    "through UB": (Matmul(96, 96, 256, out_dtype="fp32"), TILED | {"output": "ub"}),
    "fp32": (Matmul(96, 96, 256, dtype="fp32", trans_a=True), TILED),
    "int8": (Matmul(96, 96, 256, dtype="int8", trans_b=True), TILED | {"base_m": 48}),
    "mxfp4": (Matmul(96, 96, 256, dtype="mxfp4"), TILED),
    "W8A16": (Matmul(96, 96, 256, b_dtype="int8"), TILED),
    "W4A16": (Matmul(96, 96, 256, b_dtype="int4", trans_b=True), TILED),
    "W4A8": (Matmul(96, 96, 256, dtype="int8", b_dtype="int4", group_size=32), TILED),
    "MX W4A8": (Matmul(96, 96, 256, dtype="mxfp8", b_dtype="mxfp4"), TILED | {"output": "ub"}),
    "NZ": (Matmul(96, 96, 256, b_format="nz"), TILED),
    "resident A": (Matmul(90, 96, 250), TILED | {"resident": "a"}),
    "resident B": (Matmul(96, 90, 250, batch_a=2), TILED | {"resident": "b", "fold": "none"}),
    "fold M": (Matmul(30, 96, 256, batch_a=3, trans_a=True), TILED | {"fold": "m"}),
    "fold N": (Matmul(96, 30, 256, batch_b=3), TILED | {"fold": "n"}),
    "split": (Matmul(96, 96, 256), TILED | {"tail": "split", "tail_m": 16, "tail_n": 48}),
    "K grid": (Matmul(32, 96, 256), SPLIT_K),
    "K split of the last wave": (Matmul(96, 96, 256, bias=True), SPLIT_K),
    "iter_batch": (Matmul(32, 48, 64, batch_a=8, batch_b=8), ITER | {"l1_k": 64, "batch_l0": 2, "output": "ub"}),
    "iter_batch in tiles": (Matmul(64, 96, 128, batch_b=8), ITER),
    "merge_batch": (Matmul(5, 20, 256, batch_a=8, batch_b=8), BATCHED | {"branch": "merge_batch", "batch_l0": 4}),
    "grouped": (Grouped(96, 256, [32, 0, 64, 32]), TILED),
}


def planned(name, chip=CHIP):
    problem, pins = FULL[name]
    return evaluated(problem, chip, pins)


@pytest.mark.parametrize("kind", KINDS)
def test_any_legal_plan_computes_the_product_within_what_the_model_charges(kind):
    for seed in range(30):
        check_replay(evaluated(*legal_case(kind, seed)))


@pytest.mark.parametrize(("dtype", "b_dtype"), PAIRS["950"])
def test_every_dtype_pair_replays_in_every_storage_order(dtype, b_dtype):
    for seed, kind in enumerate(("asw", "stream_k", "grouped", "resident_b")):
        orders = {"trans_a": seed % 2, "trans_b": seed // 2}
        check_replay(evaluated(*legal_case(kind, seed, dtype=dtype, b_dtype=b_dtype, **orders)))


@pytest.mark.parametrize("family", ["950", "910B"])
@pytest.mark.parametrize("name", FULL)
def test_a_plan_that_fills_its_buffers_holds_and_moves_exactly_what_is_reported(name, family):
    problem, pins = FULL[name]
    chip = own_chip(family, cube_k_fp8=32, cube_k_fp4=64, l0c_to_ub_rate=128)
    result = evaluated(problem, chip, pins)
    run = check_replay(result)
    assert {memory: run.buffers[memory] for memory in result.buffers} == {
        memory: buffer.used for memory, buffer in result.buffers.items()
    }
    assert run.counts == {name: result.counts.get(name, 0) for name in run.counts}
    busiest = max(core.cube_cycles + core.cube_instructions * round(chip.cube_start_cycles) for core in run.cores)
    assert busiest == result.pipes["cube"] or name == "grouped"


def test_a_block_that_straddles_scale_groups_has_room_for_both():
    steps = TILED | {"base_m": 16, "base_n": 16, "cores_used": 1}
    widened = Matmul(16, 16, 96, b_dtype="int4", group_size=32)
    check_replay(evaluated(widened, CHIP, steps | {"l1_k": 48, "base_k": 32}))
    check_replay(evaluated(Matmul(16, 16, 192, dtype="int8", group_size=96), CHIP, steps | {"l1_k": 64}))


def test_a_k_slice_that_starts_inside_a_group_pays_for_its_scales():
    problem = Matmul(16, 16, 64, b_dtype="int4", group_size=64)
    check_replay(evaluated(problem, CHIP, {"branch": "stream_k", "split_k": 2}))


@pytest.mark.parametrize("storage", [{"b_dtype": "int4"}, {"dtype": "mxfp4", "trans_b": True}])
def test_four_bit_operands_with_odd_sides_replay_within_the_charge(storage):
    result = evaluated(Matmul(35, 51, 77, batch_a=3, batch_b=3, **storage), CHIP, TILED)
    run = replay(result.problem, CHIP, result.plan)
    assert np.array_equal(run.output, dense_product(result.problem, run.inputs))
    assert 0 <= result.counts["read_bytes"] - run.counts["read_bytes"] <= result.counts["tiles"]


def test_a_tile_larger_than_the_matrix_is_reserved_in_full_and_its_work_clipped():
    pins = TILED | {"base_m": 128, "base_n": 128, "cores_used": 1}
    result = evaluated(Matmul(20, 10, 30), CHIP, pins)
    run = check_replay(result)
    assert (result.buffers["l0c"].used, run.buffers["l0c"]) == (2 * 128 * 128 * 4, 2 * 32 * 16 * 4)
    assert run.cores[0].cube_cycles == 2 * 1 * 2 == result.pipes["cube"] - round(CHIP.cube_start_cycles)


def corners(tiles):
    return [(tile.rows.start // 16, tile.columns.start // 16) for tile in tiles]


def test_bands_are_visited_column_by_column_and_the_last_wave_is_the_last_in_row_order():
    plan = replace(planned("plain").plan, base_m=16, base_n=16, band=2, cores_used=5)
    waves = waves_of(plan, [range(64)], range(48), grouped=False)
    assert [corners(wave) for wave in waves] == [
        [(0, 0), (1, 0), (0, 1), (1, 1), (0, 2)],
        [(1, 2), (2, 0), (3, 0), (2, 1), (2, 2)],
        [(3, 1), (3, 2)],
    ]


def test_retile_joins_what_split_cuts_tile_by_tile():
    plan = replace(planned("plain").plan, base_m=48, base_n=48, tail_m=32, tail_n=32, cores_used=6)
    last = waves_of(plan, [range(144)], range(96), grouped=False)[0][1:]
    assert len(tail_of(replace(plan, tail="split"), last, range(96))) == 5 * 2 * 2
    assert len(tail_of(replace(plan, tail="retile"), last, range(96))) == 2 * 2 + 3 * 3


def test_nz_stores_whole_strips_of_32_bytes():
    weight = np.arange(32 * 48.0).reshape(32, 48)  # [K, N]
    stored = Tensor(weight.T[None], bits=16, k_contiguous=False, nz=True).cells
    assert np.array_equal(stored.reshape(3, 2, 16, 16)[2, 1], weight[16:32, 32:48])  # (n1, k1, k0, n0)


def test_the_callers_own_inputs_are_multiplied():
    random = np.random.default_rng(0)
    a, b = random.normal(size=(1, 96, 256)), random.normal(size=(1, 256, 96))
    result = planned("split")
    assert np.allclose(replay(result.problem, CHIP, result.plan, Inputs(a, b)).output, a @ b)
    with pytest.raises(InputError, match=r"shape of b must be \(1, 256, 96\)"):
        replay(result.problem, CHIP, result.plan, Inputs(a, a))


@pytest.mark.parametrize("memory", ["l0a", "l0b", "l0c", "l1", "ub"])
def test_the_replay_overflows_one_byte_below_the_reported_use(memory):
    result = planned("through UB")
    used = result.buffers[memory].used
    assert replay(result.problem, own_chip(**{f"{memory}_bytes": used}), result.plan).buffers[memory] == used
    with pytest.raises(InputError, match=f"overflows {memory.upper()} by at least 1 B"):
        replay(result.problem, own_chip(**{f"{memory}_bytes": used - 1}), result.plan)


@pytest.mark.parametrize(
    ("name", "changes", "message"),
    [
        ("plain", {"base_m": 24}, "multiple of 16"),
        ("mxfp4", {"base_k": 32}, "multiple of 64"),
        ("plain", {"band": 0}, "band must be at least 1"),
        ("plain", {"cores_used": 5}, "cores_used"),
        ("plain", {"fold": "m"}, "no such broadcast"),
        ("split", {"tail_n": 16}, "12 pieces for 4 cores"),
        ("K grid", {"split_k": 3}, "6 pieces for 4 cores"),
        ("resident B", {"resident": "a"}, "not every tile uses the same"),
        ("grouped", {"branch": "stream_k"}, "grouped launch"),
        ("iter_batch in tiles", {"branch": "merge_batch"}, "merges batches"),
    ],
)
def test_a_plan_that_cannot_run_is_refused(name, changes, message):
    result = planned(name)
    with pytest.raises(InputError, match=message):
        replay(result.problem, CHIP, replace(result.plan, **changes))


def test_a_large_problem_or_a_missing_plan_is_refused_at_once():
    with pytest.raises(InputError, match="limit of 8,388,608"):
        replay(Matmul(8192, 8192, 8192), CHIP, planned("plain").plan)
    with pytest.raises(InputError, match="and its plan"):
        replay(Matmul(16, 16, 16), CHIP, None)


def test_the_replay_takes_no_formula_from_the_model():
    allowed = {"dtypes", "errors", "hardware", "matmul.plan", "matmul.problem"}
    for path in Path(opt_model.matmul.replay.running.__file__).parent.glob("*.py"):
        nodes = list(ast.walk(ast.parse(path.read_text())))
        imported = {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
        ours = {name.removeprefix("opt_model.") for name in imported if name.startswith("opt_model")}
        assert {name for name in ours if not name.startswith("matmul.replay")} <= allowed, path
        assert not {node.attr for node in nodes if isinstance(node, ast.Attribute)} & {"gemm", "models"}, path
