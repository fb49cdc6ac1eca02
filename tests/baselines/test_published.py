"""The notes' procedures, against the figures that their own formulas give by hand."""

from fractions import Fraction
from itertools import product

import pytest

from opt_model import Attention, Matmul, compare, load_chip, solve
from opt_model.baselines import published_attention, published_bmm, published_matmul, published_tail
from opt_model.baselines.published_bmm import Grid, Job
from opt_model.baselines.published_tail import Rates, Waves


@pytest.mark.parametrize(
    ("shape", "broadcast", "branch", "grid", "microseconds", "slowest"),
    [
        ((32, 4096, 4096, 4096), "", "IterBatch", Grid(batch=32), 5084, "mmad"),
        ((64, 64, 64, 256), "", "MergeBatch", Grid(batch=32), 0.3103, "mmad"),
        ((2, 2048, 2048, 2048), "a", "ASW_Basic", Grid(n=32), 39.72, "mmad"),
        ((32, 2048, 2048, 65536), "", "IterBatch", Grid(batch=32), 20336, "mmad"),
        ((1, 64, 64, 65536), "a", "StreamK", Grid(8, 1, 2, 2), 2.482, "mte1"),
    ],
)
def test_worked_cases(shape, broadcast, branch, grid, microseconds, slowest):
    chosen = published_bmm.decide(Job(*shape), broadcast)
    assert (chosen.branch, chosen.grid) == (branch, grid)
    assert chosen.total_seconds * 1e6 == pytest.approx(microseconds, rel=2e-4)
    assert chosen.seconds[slowest] == pytest.approx(chosen.total_seconds)


def test_case_a_pipelines_and_case_b_tie():
    seconds = published_bmm.decide(Job(32, 4096, 4096, 4096)).seconds
    assert [seconds[pipe] * 1e3 for pipe in ("mte2", "mte1", "fixpipe")] == pytest.approx([0.118, 2.542, 0.0274], 3e-3)
    merged, single = (
        next(each(Job(64, 64, 64, 256))) for each in (published_bmm.merge_batch, published_bmm.iter_batch)
    )
    assert merged.total_seconds == pytest.approx(single.total_seconds)


def test_select_tiling_keeps_its_errors():
    assert published_bmm.select_tiling(4096, 4096, 4096) == (256, 256, 128)
    assert published_bmm.select_tiling(64, 64, 2048) == (64, 64, 512)
    assert published_bmm.select_tiling(48, 48, 4096) == (48, 48, 682)
    assert published_bmm.select_tiling(15, 4096, 4096) is None


@pytest.mark.parametrize(
    ("problem", "reason"),
    [
        (Matmul(1, 4096, 4096), "none of the note's generators"),
        (Matmul(256, 256, 256, batch_a=33, batch_b=33), "leaves out 1 of the batches"),
        (Matmul(48, 48, 4096, batch_a=32, batch_b=32), "base_k must be a multiple of 16"),
    ],
)
def test_compare_says_why_the_note_has_no_legal_plan(problem, reason):
    baseline = compare(solve(problem)).baselines["published"]
    assert baseline.latency_us is None
    assert reason in baseline.reason
    assert (baseline.plan is not None) == baseline.reason.startswith("illegal")


@pytest.mark.parametrize(
    ("problem", "plan"),
    [
        (Matmul(4096, 4096, 4096, batch_a=32, batch_b=32), {"base_m": 256, "base_k": 128, "cores_used": 32}),
        (Matmul(64, 64, 256, batch_a=64, batch_b=64), {"branch": "merge_batch", "batch_l0": 2}),
        (Matmul(2048, 2048, 2048, batch_b=2), {"fold": "n", "base_n": 128}),
        (Matmul(64, 64, 65536), {"branch": "stream_k", "split_k": 8, "cores_used": 32}),
        (Attention(256), {"block_m": 128, "block_n": 128, "buffer_layout": "published-shared"}),
        (Attention(256, seq_q=1, seq_kv=4096), {"block_m": 64, "block_n": 256}),
    ],
)
def test_compare_costs_the_notes_plan(problem, plan):
    result = compare(solve(problem))
    assert result.baselines["published"].plan.items() >= plan.items()
    assert result.baselines["published"].latency_us >= result.latency_us


def test_another_chip_lends_its_cores_and_buffers():
    pins = published_matmul.propose(Matmul(4096, 4096, 4096, batch_a=48, batch_b=48), load_chip("910B")).pins
    assert pins["cores_used"] == 24
    assert 4 * pins["base_m"] * pins["base_n"] <= 131072


def test_the_attention_note_and_its_host_code_disagree_from_64_to_127_rows():
    choose, host = published_attention.choose, published_attention.HOST_SWITCH_ROWS
    assert [rows for rows in range(1, 300) if choose(rows) != choose(rows, switch_rows=host)] == list(range(64, 128))
    assert choose(4096, shared_buffers=False) == (64, 256)


@pytest.mark.parametrize(
    ("rows", "columns", "side", "beyond_l2", "row", "blocks"),
    [
        (8, 8, 256, False, 1, 2),
        (6, 8, 512, False, 2, 1 + 1 / 2),  # only a tile beyond L0C reaches this row
        (7, 8, 256, False, 3, 1 + 3 / 4),
        (4, 17, 256, False, 4, 68 / 32),
        (6, 8, 256, True, 5, 1 + 0.5**0.5),
        (3, 11, 256, True, 6, 2 * (33 / 64) ** 0.5),
        (3, 12, 256, True, 7, None),
    ],
)
def test_each_row_of_the_tail_table(rows, columns, side, beyond_l2, row, blocks):
    decision = published_tail.decide(Waves(rows * side, columns * side, 1024, side, side, beyond_l2=beyond_l2))
    block_us = 1024 * 2 * side * 2 / 50e3 if beyond_l2 else 2 * side * side * 1024 / 15.1875e6
    assert decision.row == decision.matches[0] == row
    assert blocks is None or decision.microseconds == pytest.approx(blocks * block_us)


def test_strategies_on_one_block_past_two_waves():
    outcomes = published_tail.strategies(Waves(5 * 256, 13 * 256, 4096, 256, 256))
    block, load_16 = Fraction(2 * 256 * 256 * 4096 * 32, 486 * 10**12), Fraction(16 * 4096 * 2 * 32, 52 * 10**11)
    assert outcomes["A0"] == ((256, 256), 3 * block)
    assert outcomes["A1a"] == ((256, 16), 2 * block + 17 * load_16)
    assert outcomes["A1b"].seconds == 2 * block + 6 * load_16  # 8 x 4 pieces of 32 x 64
    assert outcomes["generalised B"].seconds <= outcomes["B"].seconds < outcomes["A0"].seconds


def test_a1b_counts_the_pieces_of_the_region_that_the_last_blocks_cover():
    """With 16 x 16 pieces, the count is the area of the last blocks, found here by listing them."""
    for m, n, batch, cores in product((16, 48, 80), (16, 64, 112), (1, 3), range(2, 24)):
        areas = [min(32, m - top) * min(32, n - left) for top in range(0, m, 32) for left in range(0, n, 32)] * batch
        last = areas[(len(areas) - 1) // cores * cores :]
        job = Waves(m, n, 16, 32, 32, batch=batch, rates=Rates(cores=cores))
        assert job.a1b(16, 16).legal == (sum(last) // 256 <= cores)
