"""Each rule alone: a plan that just keeps it, and one that breaks it and nothing else.

Sizes are worked out by hand from the vendor's legality rules (docs/matmul-model.md).
"""

from typing import NamedTuple

import pytest

from opt_model import Grouped, Matmul, solve
from tests.matmul.cases import own_chip

KIB = 1024
BIG = Matmul(4096, 4096, 4096)
BATCHES = Matmul(32, 32, 64, batch_a=16, batch_b=16)
CORE = {"base_k": 64, "l1_k": 64, "l1_buffers": 2, "l0_buffers": 2, "l0c_buffers": 1, "output": "direct"}
ASW = CORE | {"branch": "asw", "base_m": 256, "base_n": 256, "resident": "none", "tail": "none"}
STREAM_K = CORE | {"branch": "stream_k", "base_m": 256, "base_n": 256, "split_k": 2}
ITER = CORE | {"branch": "iter_batch", "base_m": 32, "base_n": 32, "batch_l1": 4, "batch_l0": 2}
MERGE = CORE | {"branch": "merge_batch", "batch_l0": 4}
TAIL = {"branch": "asw", "base_m": 64, "base_n": 64, "cores_used": 4, "tail_m": 32, "tail_n": 32}
FIVE_TILES = Matmul(320, 64, 64)


class Capacity(NamedTuple):
    memory: str
    problem: object
    pins: dict
    needed_bytes: int
    family: str = "950"


CAPACITIES = {
    "L0A holds m x k, twice": Capacity("l0a", BIG, ASW | {"base_m": 128}, 2 * 128 * 64 * 2),
    "L0A with one buffer": Capacity("l0a", BIG, ASW | {"l0_buffers": 1}, 256 * 64 * 2),
    "L0B holds n x k": Capacity("l0b", BIG, ASW | {"base_n": 80}, 2 * 80 * 64 * 2),
    "L0B in 4 bits": Capacity("l0b", Matmul(512, 512, 512, dtype="mxfp4"), ASW, 2 * 256 * 64 // 2),
    "L0B holds widened weights": Capacity("l0b", Matmul(512, 512, 512, b_dtype="int4"), ASW, 2 * 256 * 64 * 2),
    "L0C holds fp32": Capacity("l0c", BIG, ASW, 256 * KIB),
    "L0C with two buffers": Capacity("l0c", BIG, ASW | {"base_m": 48, "l0c_buffers": 2}, 2 * 48 * 256 * 4),
    "int32 takes 32 rows on the 910B": Capacity(
        "l0c", Matmul(512, 512, 512, dtype="int8"), ASW | {"base_m": 48}, 64 * 256 * 4, "910B"
    ),
    "L1 holds both operands": Capacity("l1", BIG, ASW | {"l1_k": 128, "l1_buffers": 4}, 4 * 512 * 128 * 2),
    "L1 holds the bias": Capacity("l1", Matmul(512, 512, 512, bias=True), ASW, 2 * 512 * 64 * 2 + 8 * 256),
    "L1 holds MX scales": Capacity("l1", Matmul(512, 512, 512, dtype="mxfp8"), ASW, 2 * 512 * (64 + 2)),
    "L1 holds all of a resident A": Capacity(
        "l1", Matmul(300, 4096, 200), ASW | {"resident": "a"}, (304 * 208 + 2 * 256 * 64) * 2
    ),
    "the bias table holds 8 n": Capacity("bias_table", Matmul(512, 512, 512, bias=True), ASW, 8 * 256),
    "UB holds half of a tile": Capacity("ub", BIG, ASW | {"output": "ub"}, 128 * 256 * 2),
    "UB widens weights": Capacity("ub", Matmul(512, 512, 512, b_dtype="int8"), ASW, 2 * 128 * 64 * (1 + 2)),
    "UB adds partial rows": Capacity("ub", Matmul(256, 256, 4096), STREAM_K, 2 * 2 * 256 * 4),
    "stream_k's L1": Capacity("l1", Matmul(256, 256, 4096), STREAM_K, 2 * 512 * 64 * 2),
    "whole batches in L1": Capacity("l1", BATCHES, ITER, 2 * 4 * 64 * 64 * 2),
    "several batches in L0A": Capacity("l0a", BATCHES, ITER, 2 * 2 * 32 * 64 * 2),
    "several batches in L0B": Capacity("l0b", BATCHES, ITER, 2 * 2 * 32 * 64 * 2),
    "several batches in L0C": Capacity("l0c", BATCHES, ITER, 2 * 32 * 32 * 4),
    "merged batches fill L0C squared": Capacity("l0c", BATCHES, MERGE, (4 * 32) * (4 * 32) * 4),
    "merged batches in L1": Capacity("l1", BATCHES, MERGE, 2 * 4 * 64 * 64 * 2),
}


@pytest.mark.parametrize("name", CAPACITIES)
def test_a_buffer_may_be_exactly_full_and_no_fuller(name):
    memory, problem, pins, needed_bytes, family = CAPACITIES[name]
    assert solve(problem, own_chip(family, **{f"{memory}_bytes": needed_bytes}), fix=pins).status == "optimal"
    result = solve(problem, own_chip(family, **{f"{memory}_bytes": needed_bytes - 1}), fix=pins)
    assert [(each.name, each.over_bytes) for each in result.conflict] == [(f"{memory}_capacity", 1)]
    assert (result.status, result.plan, result.cycles) == ("infeasible", None, None)


def matmul(**storage):
    return Matmul(512, 512, 512, **storage)


def batches(a=16, b=16, **storage):
    return Matmul(32, 32, 64, batch_a=a, batch_b=b, **storage)


# The constraint, then what keeps it and what breaks it. The second inherits whatever it leaves out.
RULES = [
    ("base_m_alignment", (BIG, {"base_m": 48}), {"base_m": 40}),
    ("base_n_alignment", (BIG, {"base_n": 48}), {"base_n": 40}),
    ("base_k_alignment", (BIG, {"base_k": 48}), {"base_k": 40}),
    ("l1_k_alignment", (BIG, {"l1_k": 48}), {"l1_k": 40}),
    ("base_k_alignment", (matmul(dtype="fp32", trans_b=True), {"base_k": 8}), matmul(dtype="fp32")),
    (
        "base_k_alignment",
        (matmul(dtype="fp32", trans_b=True), {"base_k": 8}),
        matmul(dtype="fp32", trans_a=1, trans_b=1),
    ),
    ("base_k_alignment", (matmul(dtype="int8", trans_b=True), {"base_k": 32}), {"base_k": 16}),
    ("base_k_alignment", (matmul(dtype="fp8"), {"base_k": 32}), matmul(dtype="mxfp8")),
    ("tail_m_alignment", (FIVE_TILES, TAIL), {"tail_m": 40}),
    ("tail_n_alignment", (FIVE_TILES, TAIL), {"tail_n": 40}),
    ("l1_k_covers_base_k", (BIG, {"base_k": 64, "l1_k": 64}), {"l1_k": 48}),
    ("l1_k_range", (BATCHES, {"branch": "iter_batch", "l1_k": 64}), {"l1_k": 48}),
    ("l1_buffers_range", (BIG, {"l1_buffers": 4}), {"l1_buffers": 5}),
    ("l0_buffers_range", (BIG, {"l0_buffers": 2}), {"l0_buffers": 3}),
    ("l0c_buffers_range", (BIG, {"l0c_buffers": 2}), {"l0c_buffers": 3}),
    ("cores_used_range", (BIG, {"branch": "asw", "cores_used": 4}), {"cores_used": 5}),
    ("a_tile_for_each_core", (Matmul(48, 16, 64), {"branch": "asw", "cores_used": 3}), {"cores_used": 4}),
    ("resident_is_shared", (batches(a=1), {"branch": "asw", "fold": "none", "resident": "a"}), {"resident": "b"}),
    ("resident_is_shared", (batches(b=1), {"branch": "asw", "fold": "none", "resident": "b"}), {"resident": "a"}),
    ("resident_is_shared", (Grouped(64, 64, [0, 32]), {"resident": "b"}), Grouped(64, 64, [1, 32])),
    ("fold_needs_broadcast", (batches(b=1), {"fold": "m"}), {"fold": "n"}),
    ("fold_needs_broadcast", (batches(a=1), {"fold": "n"}), BATCHES),
    ("tail_within_tile", (FIVE_TILES, TAIL | {"tail_m": 64}), {"tail_m": 80}),
    ("tail_within_tile", (FIVE_TILES, TAIL | {"tail_n": 64}), {"tail_n": 80}),
    ("tail_after_full_waves", (FIVE_TILES, TAIL), {"cores_used": 2}),
    ("tail_after_full_waves", (Matmul(320, 16, 64), TAIL | {"tail_m": 64}), Matmul(256, 16, 64)),
    ("tail_fits_one_wave", (FIVE_TILES, TAIL), {"tail_m": 16}),
    ("fixed_tail", (FIVE_TILES, TAIL | {"tail": "split"}), {"tail": "retile"}),
    ("fixed_split_k", (BIG, {"branch": "asw", "split_k": 1}), {"split_k": 2}),
    ("a_core_for_each_slice", (Matmul(512, 256, 4096), STREAM_K), {"split_k": 3}),
    ("split_k_range", (Matmul(16, 16, 4096), {"branch": "stream_k", "split_k": 4}), {"split_k": 1}),
    ("stream_k_needs_depth", (Matmul(16, 16, 17), {"branch": "stream_k"}), Matmul(16, 16, 16)),
    ("stream_k_not_grouped", (Grouped(16, 256, [0, 16]), {"branch": "stream_k"}), Grouped(16, 256, [16, 16])),
    ("needs_batches", (batches(2, 2), {"branch": "iter_batch"}), batches(1, 1)),
    ("needs_plain_weights", (BATCHES, {"branch": "iter_batch"}), batches(b_format="nz")),
    ("needs_plain_weights", (BATCHES, {"branch": "merge_batch"}), batches(b_dtype="int8")),
    ("batch_l0_within_l1", (BATCHES, ITER | {"batch_l0": 4}), {"batch_l1": 3}),
    ("whole_batches_in_l0", (BATCHES, ITER), {"base_m": 16}),
    ("whole_batches_in_l0", (BATCHES, ITER), {"base_n": 16}),
    ("whole_batches_in_l0", (BATCHES, ITER), {"base_k": 48}),
    ("merge_needs_equal_batches", (BATCHES, MERGE | {"fold": "none"}), batches(b=1)),
    ("merge_without_bias", (BATCHES, MERGE), batches(bias=True)),
    ("batches_to_merge", (BATCHES, MERGE | {"cores_used": 4}), {"batch_l0": 5}),
]


def broken(result):
    return [each.name for each in result.conflict]


@pytest.mark.parametrize(("name", "kept", "change"), RULES, ids=[rule[0] for rule in RULES])
def test_a_rule_alone_decides_whether_there_is_a_plan(name, kept, change):
    problem, pins = kept
    assert solve(problem, own_chip(), fix=pins).status == "optimal"
    problem, pins = (problem, pins | change) if isinstance(change, dict) else (change, pins)
    assert broken(solve(problem, own_chip(), fix=pins)) == [name]


@pytest.mark.parametrize(
    ("name", "pins", "changes"),
    [("ub_path", {"output": "ub"}, {"l0c_to_ub_rate": 0}), ("stream_k_needs_cores", STREAM_K, {"cores": 1})],
)
def test_a_rule_about_the_chip(name, pins, changes):
    assert solve(Matmul(256, 256, 4096), own_chip(), fix=pins).status == "optimal"
    assert broken(solve(Matmul(256, 256, 4096), own_chip(**changes), fix=pins)) == [name]


def test_a_partial_tile_fits_a_slot_of_256_by_256():
    problem, chip = Matmul(256, 256, 4096), own_chip(l0a_bytes=128 * KIB, l0c_bytes=512 * KIB)
    assert solve(problem, chip, fix=STREAM_K).status == "optimal"
    (violation,) = solve(problem, chip, fix=STREAM_K | {"base_m": 272}).conflict
    assert (violation.name, violation.over_bytes) == ("workspace_slot", 16 * 256 * 4)


def test_a_side_may_exceed_256():
    result = solve(Matmul(64, 4096, 4096), own_chip(), fix={"base_n": 1024})
    assert result.status == "optimal" and result.buffers["l0b"].used <= 64 * KIB


def test_only_a_pinned_band_may_be_taller_than_the_grid():
    problem, chip = Matmul(512, 4096, 4096), own_chip(l2_bytes=1 << 22)
    assert solve(problem, chip, fix=ASW).plan.band <= 2
    assert solve(problem, chip, fix=ASW | {"band": 9}).cycles == solve(problem, chip, fix=ASW | {"band": 2}).cycles
