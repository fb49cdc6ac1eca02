import random

import numpy as np
import pytest

from opt_model import Attention, load_chip, solve
from opt_model.algebra import evaluate
from tests.attention.cases import MASKS, small_problem
from tests.attention.replay import lengths, mask_of, random_inputs, reference, replay

CHIP = load_chip("950PR", cores=4)
STORAGE = {
    "plain": {},
    "paged": {"page_size": 32},
    "any page": {"page_size": "auto"},
    "int8 cache": {"kv_dtype": "int8", "page_size": 16},
    "int4 cache": {"kv_dtype": "int4", "head_dim": 64, "v_dim": 64},
    "mxfp4 cache": {"kv_dtype": "mxfp4", "head_dim": 128, "v_dim": 64},
    "mxfp8": {"dtype": "mxfp8"},
    "fp32": {"dtype": "fp32"},
}


def check(problem, result):
    rng = np.random.default_rng(0)
    inputs = random_inputs(problem, rng)
    outputs, counts = replay(problem, result.plan, inputs, rng)
    for got, wanted in zip(outputs, reference(problem, inputs), strict=True):
        np.testing.assert_allclose(got, wanted, atol=1e-9)
    assert len(counts) == 7
    assert dict(counts) == {name: result.counts[name] for name in counts}


@pytest.mark.parametrize("storage", STORAGE)
@pytest.mark.parametrize("mask", MASKS)
def test_the_replay_gives_the_softmax_and_the_models_counts(mask, storage):
    rng = random.Random(mask + storage)
    split = 0
    for _ in range(8):
        problem = small_problem(rng, mask, **STORAGE[storage])
        pins = {
            "block_m": rng.choice([16, 32, 48, 80]),
            "block_n": rng.choice([32, 32, 64, 96] if "dtype" in STORAGE[storage] else [16, 16, 32, 64]),
            "merge_heads": rng.choice(["no", "yes"]),
            "keep_k": rng.choice(["no", "yes"]) if problem.shared_kv else "no",
        }
        result = solve(problem, CHIP, fix=pins | {"split_kv": rng.randint(2, 3)})
        split += result.plan is not None
        check(problem, result if result.plan else solve(problem, CHIP, fix=pins))
        check(problem, solve(problem, CHIP))
    assert split


@pytest.mark.parametrize("mask", MASKS)
def test_every_entry_of_the_tables_counts_the_masks_blocks(mask):
    rng = random.Random(mask)
    for _ in range(4):
        problem = small_problem(rng, mask, 900, buffer_layout="published-shared")
        (model,) = problem.models(CHIP, {"split_kv": 1})
        group = problem.heads // problem.kv_heads
        masks = [mask_of(problem, *pair).repeat(group, axis=0) for pair in lengths(problem)]
        for m in range(1, 33):
            seen = [
                each[at : at + 16 * m].any(axis=0).nonzero()[0] for each in masks for at in range(0, len(each), 16 * m)
            ]
            wanted = [problem.kv_heads * sum(len(np.unique(keys // (16 * n))) for keys in seen) for n in range(1, 33)]
            (blocks,) = evaluate([model.counts["blocks"]], {"block_m": m, "block_n": np.arange(1, 33)})
            assert np.broadcast_to(blocks, 32).tolist() == wanted


@pytest.mark.parametrize("mask", MASKS)
def test_the_floor_counts_only_the_scores_that_the_mask_leaves(mask):
    rng = random.Random(mask)
    for problem in (small_problem(rng, mask) for _ in range(40)):
        call = problem.call()
        for span in call.spans:
            visible = mask_of(problem, span.queries, span.keys)
            assert (call.scores_seen(span), call.keys_seen(span)) == (visible.sum(), visible.any(axis=0).sum())


def test_a_causal_square_visits_a_triangle_of_blocks_at_any_length():
    side = 2**20
    problem = Attention(128, heads=1, seq_q=128 * side, causal=True)
    counts = solve(problem, fix={"block_m": 128, "block_n": 128}).counts
    assert counts["blocks"] == side * (side + 1) // 2
