import random
from dataclasses import asdict, replace

import numpy as np
import pytest

from opt_model import Attention, load_chip, solve
from opt_model.algebra import evaluate
from opt_model.attention.problem import LAYOUTS
from tests.attention.cases import MASKS, small_problem

CHIP = load_chip("950PR")
# The constants that calibration moves are stated here, so that a new fit changes no expected plan.
STEADY = CHIP.with_parameters(
    {"handover_cycles": 300, "load_start_cycles": 280, "softmax_passes": 6, "row_block_cycles": 400}
    | {"l2_efficiency": 0.9, "core_l2_gain": 1.2, "cube_start_cycles": 4, "barrier_cycles": 2500}
    | {"kv_hbm_efficiency": 0.83, "core_hbm_rate": 70, "l2_usable": 0.75, "row_overhead_bytes": 54, "drain_stall": 0.25}
)


def shrunken(rng):
    chip = load_chip(rng.choice(["950PR", "910B"]), cores=rng.choice([1, 2, 3]))
    sizes = {"ub_bytes": rng.choice([12, 16, 24]), "l1_bytes": rng.choice([20, 32]), "l0c_bytes": 16, "l2_bytes": 32}
    return chip.with_parameters({name: 1024 * size for name, size in sizes.items()})


def enumerated(problem, chip):
    """The least cost over every point of the domain."""
    (model,) = problem.models(chip, {})
    leaves = [variable.leaf for variable in model.variables]
    grids = np.ix_(*(np.arange(leaf.span[0], leaf.span[1] + 1) for leaf in leaves))
    point = {leaf.name: grid for leaf, grid in zip(leaves, grids, strict=True)}
    cost, *flags = evaluate([model.cost, *(each.holds for each in model.constraints)], point)
    for flag in flags:
        cost = np.where(flag, cost, 2**62)
    return int(cost.min()) if cost.min() < 2**62 else None


@pytest.mark.parametrize("storage", [{}, {"page_size": 32}, {"page_size": "auto"}, {"kv_dtype": "int8"}], ids=str)
@pytest.mark.parametrize("mask", MASKS)
def test_enumeration_gives_the_same_cycles(mask, storage):
    rng = random.Random(f"{mask}{storage}")
    solved = 0
    for _ in range(5):
        problem, chip = small_problem(rng, mask, 40, **storage), shrunken(rng)
        result = solve(problem, chip)
        assert result.cycles == enumerated(problem, chip)
        if result.plan:
            solved += 1
            assert solve(problem, chip, fix=asdict(result.plan)).cycles == result.cycles
            assert result.cycles >= problem.floor_cycles(chip)
    assert solved


def realistic(rng, **given):
    head_dim, v_dim = rng.choice(
        [(64, 64), (72, 72), (80, 80), (128, 128), (192, 128), (256, 256), (320, 320), (576, 512)]
    )
    queries = rng.choice([1, 3, 100, 144, 1000, 4096])
    fields = {
        "v_dim": v_dim,
        "shared_kv": head_dim == 576,
        "batch": rng.choice([1, 3, 32]),
        "heads": rng.choice([4, 12, 64]),
        "kv_heads": rng.choice([1, 4]),
        "seq_q": queries,
        "seq_kv": rng.choice([queries, 200, 5000]),
    }
    return Attention(head_dim, **fields | rng.choice([{}, {"causal": True}, {"window": (300, 0)}]) | given)


@pytest.mark.parametrize("seed", range(20))
def test_auto_is_never_slower_than_a_shipped_layout(seed):
    problem = realistic(random.Random(seed))
    best, *others = (solve(replace(problem, buffer_layout=name), CHIP) for name in LAYOUTS)
    assert best.status == "optimal" and best.latency_us >= best.floor_us
    assert best.cycles <= min(other.cycles for other in others if other.plan)


@pytest.mark.parametrize("seed", range(10))
def test_a_paged_call_is_never_faster_and_auto_picks_the_best_page(seed):
    rng = random.Random(seed)
    problem, chip = realistic(rng), load_chip(rng.choice(["950PR", "910B"]))
    plain, free = solve(problem, chip), solve(replace(problem, page_size="auto"), chip)
    assert plain.cycles <= free.cycles == solve(replace(problem, page_size=free.plan.page_size), chip).cycles
    for page in (16, 48, 128, 1024):
        paged = solve(replace(problem, page_size=page), chip)
        assert paged.cycles >= free.cycles
        assert page % paged.plan.block_n == 0 or paged.plan.block_n % page == 0
        assert paged.cycles == solve(replace(problem, page_size="auto"), chip, fix={"page_size": page}).cycles


def test_small_pages_cost_time_and_a_block_must_respect_them():
    problem, block = Attention(128), {"block_m": 128, "block_n": 128}
    assert solve(replace(problem, page_size=16), STEADY, fix=block).cycles > solve(problem, STEADY, fix=block).cycles
    assert [each.name for each in solve(replace(problem, page_size=48), fix=block).conflict] == ["page_alignment"]


def test_stating_the_plain_case_changes_nothing():
    plain = Attention(128, kv_heads=8, seq_q=7, seq_kv=900, batch=3)
    stated = replace(plain, kv_dtype="bf16", page_size=None, window=(-1, -1), seq_q=[7] * 3, seq_kv=[900] * 3)
    assert solve(stated).cycles == solve(plain).cycles
    assert plain.unmeasured() == stated.unmeasured() == []


@pytest.mark.parametrize("chip", ["950PR", "910B"])
def test_a_quantised_cache_loads_less_and_gives_vector_more_work(chip):
    wide = Attention(128, kv_heads=8, batch=64, seq_q=1, seq_kv=4096)
    narrow, block = replace(wide, kv_dtype="int8"), {"block_m": 16, "block_n": 128, "split_kv": 1}
    before, after = solve(wide, chip, fix=block), solve(narrow, chip, fix=block)
    assert after.counts["kv_bytes"] * 2 == before.counts["kv_bytes"] == 64 * 8 * 4096 * 256 * 2
    assert after.pipes["vector"] > before.pipes["vector"] and after.pipes["mte3"] > before.pipes["mte3"]
    assert solve(narrow, chip, fix=asdict(before.plan)).buffers["ub"].used > before.buffers["ub"].used
    assert narrow.unmeasured() == ["a quantised KV cache"]


@pytest.mark.parametrize("causal", [False, True])
def test_the_notes_block_wins_a_long_prefill_under_its_shared_layout(causal):
    plan = solve(Attention(256, seq_q=8192, kv_heads=8, causal=causal, buffer_layout="published-shared"), STEADY).plan
    assert (plan.block_m, plan.block_n) == (128, 128)


def test_it_is_ubs_capacity_that_makes_auto_share_or_split():
    problem = Attention(256, seq_q=8192)
    plan = solve(problem, STEADY).plan
    assert plan.block_m >= 128 and (plan.share_results == "yes" or plan.v_split > 1)

    apart = {"block_m": 128, "block_n": 128, "share_results": "no", "v_split": 1, "score_buffers": 2, "pv_buffers": 2}
    assert [each.name for each in solve(problem, STEADY, fix=apart).conflict] == ["ub_capacity"]
    roomy = solve(problem, STEADY.with_parameters({"ub_bytes": 4 * CHIP.ub_bytes})).plan
    assert roomy.block_m >= 128 and (roomy.share_results, roomy.v_split) == ("no", 1)


@pytest.mark.parametrize(
    "ring", ["score_buffers", "pv_buffers", "staging_buffers", "q_buffers", "kv_buffers", "p_buffers"]
)
def test_fewer_buffers_cost_time(ring):
    problem = Attention(128, seq_q=8192, page_size=16 if ring == "kv_buffers" else None)
    chip = STEADY.with_parameters({"ub_bytes": 1 << 20, "softmax_passes": 12 if ring == "staging_buffers" else 6})
    deep = asdict(solve(problem, chip, fix={"block_m": 128, "block_n": 128, "share_results": "no"}).plan)
    least = 2 if ring in ("kv_buffers", "p_buffers") else 1
    assert solve(problem, chip, fix=deep | {ring: least}).cycles > solve(problem, chip, fix=deep).cycles


def test_split_kv_is_for_calls_with_too_few_row_blocks():
    lone = Attention(128, heads=8, kv_heads=1, seq_q=1, seq_kv=65536)
    split, whole = solve(lone, STEADY), solve(lone, STEADY, fix={"split_kv": 1, "merge_heads": "yes"})
    assert split.plan.split_kv > 1 and split.pipes["reduction"] > 0 and whole.cycles > 3 * split.cycles
    assert solve(replace(lone, batch=64), STEADY).plan.split_kv == 1


def test_one_long_sequence_is_not_hidden_in_the_mean_of_a_ragged_batch():
    pins = {"split_kv": 1, "block_m": 16, "block_n": 128}
    alone = Attention(128, heads=1, seq_q=1, seq_kv=100_000)
    ragged = Attention(128, heads=1, seq_q=1, seq_kv=[100_000] + [50] * 200)
    assert solve(ragged, fix=pins).pipes["cube"] == solve(alone, fix=pins).pipes["cube"]
    assert solve(ragged).plan.split_kv > 1


def test_the_order_of_a_ragged_batch_and_its_empty_slots_change_nothing():
    first = Attention(80, seq_q=[300, 1, 77], seq_kv=[300, 5000, 900], causal=True)
    second = Attention(80, seq_q=[77, 0, 300, 1], seq_kv=[900, 64, 300, 5000], causal=True)
    assert solve(first).cycles == solve(second).cycles


def test_a_head_dim_is_padded_to_whole_fractals():
    padded, exact = (
        solve(Attention(dim), fix={"block_m": 128, "block_n": 128, "v_split": 1, "l0c_buffers": 4}) for dim in (72, 80)
    )
    assert all(padded.pipes[name] == exact.pipes[name] for name in ("cube", "mte1", "fixpipe"))
    assert padded.counts["kv_bytes"] * 80 == exact.counts["kv_bytes"] * 72


def test_the_cubes_time_is_the_notes_2048_cycles_a_block():
    chip = CHIP.with_parameters({"cube_start_cycles": 0})
    result = solve(Attention(256, buffer_layout="published-shared"), chip, fix={"block_m": 128, "block_n": 128})
    assert result.pipes["cube"] * chip.cores == 2048 * result.counts["blocks"]


def test_keys_that_outgrow_l2_come_from_hbm_again():
    problem, block = Attention(128, heads=1, seq_q=32768), {"block_m": 128, "block_n": 128}
    kept, evicted = (solve(problem, CHIP.with_parameters({"l2_bytes": size}), fix=block) for size in (1 << 30, 1 << 20))
    assert kept.counts["hbm_bytes"] == 3 * 32768 * 128 * 2
    assert evicted.counts["hbm_bytes"] > evicted.counts["waves"] * 2 * 32768 * 128 * 2


def test_the_vendors_mla_kernel_reads_hbm_for_each_row_block_of_a_decode():
    problem = Attention(576, v_dim=512, shared_kv=True, heads=128, seq_q=1, seq_kv=2048, buffer_layout="vendor-mla")
    for queries, passes in ((1, 2), (2, 1)):
        counts = solve(replace(problem, seq_q=queries), fix={"block_m": 96, "split_kv": 1}).counts
        assert counts["hbm_bytes"] - counts["q_bytes"] == passes * 2048 * 576 * 2
